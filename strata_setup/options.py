"""What the user asked for, checked and in one spelling."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike

from strata_setup.errors import BadInput

FORMATS = ("sh", "dotenv", "systemd", "powershell", "json", "yaml")
TABLE_MODES = ("auto", "list", "folder", "single")
ARCH = r"gfx[0-9]{1,2}[0-9a-f]{2}"
StrPath = str | PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `configure`, named as its flags. Paths are those of the running machine."""

    root: StrPath | None = None
    engine: StrPath | None = None
    config: StrPath | None = None
    gpu: str | None = None  # "1,0" or "all"
    arch: Sequence[str] = ()
    rocm_path: StrPath | None = None
    hipblaslt_version: str | None = None
    rocblas_version: str | None = None
    tables: Sequence[StrPath] = ()
    state_dir: StrPath | None = None
    format: str | None = None
    output: StrPath | None = None
    table_mode: str | None = None  # "auto", unless the last write asked for "single"

    def __post_init__(self) -> None:
        if isinstance(self.arch, str) or isinstance(self.tables, str):
            raise BadInput("arch and tables take a list, not one string")
        _expect("--gpu", self.gpu, r"all|[0-9]{1,4}( *, *[0-9]{1,4})*", "HIP numbers such as 1,0, or all")
        for arch in self.arch:
            _expect("--arch", arch, ARCH, "an architecture such as gfx1100")
        version = r"[0-9]{3,9}|[0-9]{1,3}\.[0-9]{1,3}\.[0-9]{1,2}"
        _expect("--hipblaslt-version", self.hipblaslt_version, version, "1.2.2 or 100202")
        whole = "all four parts, as in 5.6.0.8d1ae90e, or 5.2.0. where the last is empty"
        _expect("--rocblas-version", self.rocblas_version, r"([0-9]+\.){3}[\w.+-]{0,80}", whole)
        _expect("--format", self.format, "|".join(FORMATS), "one of " + ", ".join(FORMATS))
        _expect("--table-mode", self.table_mode, "|".join(TABLE_MODES), "one of " + ", ".join(TABLE_MODES))
        if self.gpu and self.arch:
            raise BadInput("--gpu names cards, but --arch looks at no card", "give one of the two")


def _expect(flag: str, value: str | None, pattern: str, expected: str) -> None:
    if value is not None and not re.fullmatch(pattern, value, re.ASCII):
        raise BadInput(f"{flag} is {value!r}, expected {expected}")

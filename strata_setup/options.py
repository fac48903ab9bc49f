"""What the user asked for, checked and in one spelling."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike

from strata_setup.errors import WRITE, BadInput, Command, Fix

FORMATS = ("sh", "dotenv", "systemd", "powershell", "json", "yaml")
TABLE_MODES = ("auto", "list", "folder", "single")
ARCH = r"gfx[0-9]{1,2}[0-9a-f]{2}"
SYSTEM_STATE = "var/lib/strata-setup"  # below the root
PATH_OPTIONS = ("engine", "config", "rocm_path", "state_dir", "output")
StrPath = str | PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `configure`, named as its flags. Paths are those of the running machine."""

    root: StrPath | None = None
    engine: StrPath | None = None
    config: StrPath | None = None
    gpu: str | int | Sequence[int] | None = None  # "1,0" or "all"; held as text
    arch: Sequence[str] = ()
    rocm_path: StrPath | None = None
    hipblaslt_version: str | int | None = None  # held as text
    rocblas_version: str | None = None
    tables: Sequence[StrPath] = ()
    state_dir: StrPath | None = None
    format: str | None = None
    output: StrPath | None = None
    table_mode: str | None = None  # None: as at the last write, else "auto"
    off: bool = False  # run the engine with no table, until `on`
    on: bool = False

    def __post_init__(self) -> None:
        for name in ("gpu", "hipblaslt_version"):  # the JSON prints these as numbers
            value = getattr(self, name)
            if isinstance(value, (int, list, tuple)):
                numbers = [value] if isinstance(value, int) else value
                object.__setattr__(self, name, ",".join(map(str, numbers)))
        if not all(isinstance(value, (list, tuple, set)) for value in (self.arch, self.tables)):
            raise BadInput("arch and tables take a list")
        for path in (self.root, *(getattr(self, name) for name in PATH_OPTIONS), *self.tables):
            if not isinstance(path, (str, PathLike, type(None))):
                raise BadInput(f"{path!r} is not a path")
        _expect("--gpu", self.gpu, r"all|[0-9]{1,4}( *, *[0-9]{1,4})*", "HIP numbers such as 1,0, or all")
        for arch in self.arch:
            _expect("--arch", arch, ARCH, "an architecture such as gfx1100")
        version = r"[0-9]{3,9}|[0-9]{1,3}\.[0-9]{1,3}\.[0-9]{1,2}"
        _expect("--hipblaslt-version", self.hipblaslt_version, version, "1.2.2 or 100202")
        whole = "all four parts, as in 5.6.0.8d1ae90e, or 5.2.0. where the last is empty"
        _expect("--rocblas-version", self.rocblas_version, r"([0-9]+\.){3}[\w.+-]{0,80}", whole)
        _expect("--format", self.format, "|".join(FORMATS), "one of " + ", ".join(FORMATS))
        _expect("--table-mode", self.table_mode, "|".join(TABLE_MODES), "one of " + ", ".join(TABLE_MODES))
        if self.off and self.on:
            raise BadInput("--off and --on do not go together")
        if self.gpu and self.arch:
            raise BadInput("--gpu names cards, but --arch looks at no card", "give one of the two")


def completed(fix: Fix, options: Options, *, has_card: bool) -> Fix:
    """Add to a command the flags that make it mean the same host as this run, and work when pasted."""
    if not isinstance(fix, Command):
        return fix
    if fix.needs_card and not has_card:
        return f"on the machine with the card, and without --root or --arch, run `{fix._replace(remark='')}`"
    return with_flags(fix, options)


def with_flags(fix: Command, options: Options) -> Command:
    values = {name: value for name, value in vars(options).items() if name not in ("off", "on")}
    if fix.words == WRITE.words and (options.off or options.on):
        fix = fix.plus("--off" if options.off else "--on")
    if fix.writes and options.root and not options.state_dir:
        values["state_dir"] = os.path.join(options.root, SYSTEM_STATE)
    return fix.plus(*_flags(values, fix.words))


def _flags(values: dict[str, object], present: Sequence[str]) -> Iterator[object]:
    for name, value in values.items():
        flag = "--" + name.replace("_", "-")
        if value is not None and flag not in present:
            for item in value if isinstance(value, (list, tuple, set)) else [value]:
                yield from (flag, item)


def _expect(flag: str, value: object, pattern: str, expected: str) -> None:
    if value is not None and not (isinstance(value, str) and re.fullmatch(pattern, value, re.ASCII)):
        raise BadInput(f"{flag} is {value!r}, expected {expected}")

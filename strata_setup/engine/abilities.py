"""What an engine can do with tables. No manifest says, so we look for strings in its executable."""

from collections.abc import Sequence
from typing import NamedTuple

from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath

_CHUNK = 1 << 18


class Abilities(NamedTuple):
    hipblaslt: bool
    rocblas: bool
    switch: bool

    def lacks_loader(self, library: str) -> bool:
        """Only the other library's string shows that this engine words its messages as we expect."""
        if library == "rocblas":
            return self.hipblaslt and not self.rocblas
        return self.rocblas and not (self.hipblaslt or self.switch)


_MARKS = ("hipBLASLt tuning enabled (", "rocBLAS tuning enabled (", "STRATA_HIPBLASLT_TABLE")
# These seldom matter, and an engine that lacks one must be read to its end: see `mentions`.
READS_V2 = "STRATA_HIPBLASLT_TUNING_V2"
FP16_BY_DEFAULT = "STRATA_HIP_PROMPT_F16=0 keeps the old route"


def read_abilities(host: Host, exe: HostPath) -> Abilities | None:
    """None where there is no executable to read."""
    found = host.observe(f"abilities {exe}", lambda: _scan(exe, _MARKS))
    return Abilities(*found) if found else None


def mentions(host: Host, exe: HostPath, mark: str) -> bool | None:
    found = host.observe(f"mentions {exe} {mark}", lambda: _scan(exe, [mark]))
    return found[0] if found else None


def _scan(exe: HostPath, marks: Sequence[str]) -> list[bool] | None:
    wanted, window = set(marks), b""
    try:
        with exe.open() as file:
            while wanted and (chunk := file.read(_CHUNK)):
                window = window[-64:] + chunk
                wanted = {mark for mark in wanted if mark.encode() not in window}
    except OSError:
        return None
    return [mark not in wanted for mark in marks] if window else None

"""What an engine can do with tables. No manifest says, so we look for strings in its executable."""

from typing import NamedTuple

from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath

_CHUNK = 1 << 20


class Abilities(NamedTuple):
    hipblaslt: bool
    rocblas: bool
    switch: bool
    v2: bool
    fp16_by_default: bool

    def lacks_loader(self, library: str) -> bool:
        """Only the other library's string shows that this engine words its messages as we expect."""
        if library == "rocblas":
            return self.hipblaslt and not self.rocblas
        return self.rocblas and not (self.hipblaslt or self.switch)


_MARKS = (
    b"hipBLASLt tuning enabled (",
    b"rocBLAS tuning enabled (",
    b"STRATA_HIPBLASLT_TABLE",
    b"STRATA_HIPBLASLT_TUNING_V2",
    b"STRATA_HIP_PROMPT_F16=0 keeps the old route",
)


def read_abilities(host: Host, exe: HostPath) -> Abilities | None:
    """None where there is no executable to read."""
    found = host.observe(f"abilities {exe}", lambda: _scan(exe))
    return Abilities(*found) if found else None


def _scan(exe: HostPath) -> list[bool] | None:
    wanted, window = set(_MARKS), b""
    try:
        with exe.open() as file:
            while wanted and (chunk := file.read(_CHUNK)):
                window = window[-64:] + chunk
                wanted = {mark for mark in wanted if mark not in window}
    except OSError:
        return None
    return [mark not in wanted for mark in _MARKS] if window else None

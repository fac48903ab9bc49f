"""A tuning run gives a tuner a job, and gets measurements back."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from strata_setup.blas import Blas
from strata_setup.catalog.table import Case, Measurement, Row, Shape
from strata_setup.errors import SetupError

WORKSPACE = 32 << 20  # the engine's
HEADROOM = 256 << 20  # of VRAM, for the libraries' own code and buffers, and for a desktop
NOISE_GAIN = 1.01  # less is noise: the default is often one of the candidates, and would beat itself


class Job(NamedTuple):
    library: Blas
    arch: str
    version: str  # as a table's header has it
    cases: tuple[Case, ...]
    env: Mapping[str, str]  # the engine's, with its library order, and with the card as HIP device 0
    libraries: Mapping[str, str]  # the files that the engine loads, of "amdhip64", "hipblaslt" and "rocblas"
    min_gain: float = 1.05
    verify: tuple[Row, ...] = ()  # try just these solutions for their cases, instead of searching
    in_use: tuple[Row, ...] = ()  # today's rows, which run too, so that a short search loses no fast one
    budget: float = 0  # seconds for which the built-in tuner may widen its search after the first pass
    known: tuple[Measurement, ...] = ()  # of other cases, from an earlier run: they are only widened
    # How often a prompt chunk computes each case through the table: 0 if the engine has a kernel of its own
    # for it. A case that is left out counts as an average one.
    calls: Mapping[Case, float] = {}
    # Where a row has one of these ids, the engine runs a kernel of its own, which is so many times as fast.
    fast_paths: Mapping[Shape, Mapping[int, float]] = {}

    def bonus(self, case: Case, solution: int) -> float:
        """Return by what factor a solution is worth more to the engine than its time shows, mostly 1."""
        return self.fast_paths.get(case.shape, {}).get(solution, 1.0)

    def confirm(self, arch: str, version: str) -> None:
        """Stop unless the tuner runs on the card and the library that the table is meant for."""
        if arch != self.arch:
            raise WrongTarget(
                f"the tuner ran on a {arch} card, expected {self.arch}",
                "compare HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES with `strata-setup detect`",
            )
        if version != self.version:
            raise WrongTarget(
                f"the tuner loaded {self.library} {version}, but the engine loads {self.version}",
                "rebuild the tuner against the engine's ROCm, or use --tuner builtin",
            )


class WrongTarget(SetupError):
    """The tuner ran on another card or library than the table is meant for."""


# Yields each case as soon as it is measured, and again whenever it knows better: the last one counts.
# Raises `SetupError` when it cannot go on.
Tuner = Callable[[Job], Iterator[Measurement]]

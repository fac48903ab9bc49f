"""What the user asked of a tuning run."""

from collections.abc import Sequence
from typing import NamedTuple

from strata_setup.catalog.table import Case
from strata_setup.errors import BadInput

BUDGET, MIN_GAIN = 120, 1.05
_DAY = 24 * 3600


class Request(NamedTuple):
    """The options of `tune-missing`."""

    tuner: str | None = None
    dry_run: bool = False
    write_env: bool = False
    force: bool = False
    verify: bool = False
    from_log: str | None = None
    shapes: str | None = None
    cases: Sequence[Case] = ()
    tokens: Sequence[int] = ()
    min_gain: float = MIN_GAIN
    budget: float = BUDGET

    def validate(self) -> None:
        if not 1 <= self.min_gain <= 100:
            raise BadInput(f"--min-gain is {self.min_gain}, expected a ratio of 1 or more, such as 1.05")
        if not 0 <= self.budget <= _DAY:
            raise BadInput(f"--budget is {self.budget:g}, expected 0 to {_DAY} seconds")
        if self.verify and (self.from_log or self.shapes or self.write_env or self.force or self.cases):
            raise BadInput("--verify only measures the table in use; it takes no option that makes a new one")

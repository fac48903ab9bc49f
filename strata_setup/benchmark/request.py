"""What the user asks of `bench`."""

from collections.abc import Sequence
from typing import NamedTuple

from strata_setup.benchmark.arms import ARMS, tuned_cards
from strata_setup.benchmark.client import Health, address_of
from strata_setup.blas import HIPBLASLT, ROCBLAS
from strata_setup.errors import BadInput
from strata_setup.planner.plan import TargetPlan
from strata_setup.planner.trust import RUNS
from strata_setup.state.results import Series

LEAST_TOKENS = 128  # the engine reads up to 64 without the batched products that a table serves
_SIZES = {HIPBLASLT: (4096, 16384), ROCBLAS: (500, 800)}  # at which each library's tables gain most
_MOST_TOKENS, _MOST_SIZES, _MOST_RUNS = 1 << 20, 16, 100


class BenchRequest(NamedTuple):
    """The options of `bench`, named as its flags."""

    tokens: Sequence[int] = ()  # none: those that suit the card's library
    runs: int | None = None
    dry_run: bool = False
    url: str | None = None
    arm: str | None = None

    @property
    def samples(self) -> int:
        """The number of samples to take of each kind of request."""
        return self.runs or RUNS

    def validate(self) -> None:
        """Raise `BadInput` unless the options make sense. A program may have passed anything."""
        if not isinstance(self.tokens, (list, tuple)) or len(self.tokens) > _MOST_SIZES:
            raise BadInput(f"--tokens takes a list of at most {_MOST_SIZES} sizes")
        if not all(_is_within(size, LEAST_TOKENS, _MOST_TOKENS) for size in self.tokens):
            expected = f"sizes from {LEAST_TOKENS} to {_MOST_TOKENS}"
            raise BadInput(f"--tokens takes {expected}; the shortest prompts use no table")
        if self.runs is not None and not _is_within(self.runs, 1, _MOST_RUNS):
            raise BadInput(f"--runs is {self.runs!r}, expected a number from 1 to {_MOST_RUNS}")
        if self.arm not in (None, *ARMS):
            raise BadInput(f"--arm is {self.arm!r}, expected plain or table")
        if (self.url is None) != (self.arm is None):
            raise BadInput("--url and --arm go together", "give both, or neither to have the server started")
        if self.url is not None:
            address_of(str(self.url))

    def with_sizes_for(self, target: TargetPlan) -> "BenchRequest":
        """Return this request with its sizes in order, or with those that suit the target's libraries."""
        libraries = {card.planned.blas for card in tuned_cards(target)} or {HIPBLASLT}
        sizes = self.tokens or [size for blas in libraries for size in _SIZES[blas]]
        return self._replace(tokens=sorted(set(sizes)))

    def can_repeat(self, series: Series, server: Health) -> bool:
        """Tell whether an earlier arm had the same model, and what this request asks for."""
        is_same_server = (series.model, series.context) == (server.model, server.max_context)
        has_same_sizes = not self.tokens or set(self.tokens) == set(series.script.asked)
        return is_same_server and has_same_sizes and self.runs in (None, series.script.runs)


def _is_within(number: object, least: int, most: int) -> bool:
    return type(number) is int and least <= number <= most

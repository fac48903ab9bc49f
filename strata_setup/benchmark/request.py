"""What the user asks of `bench`."""

from collections.abc import Sequence
from typing import NamedTuple

from strata_setup.benchmark import sampling
from strata_setup.benchmark.arms import ARMS, tuned_cards
from strata_setup.benchmark.client import Health, address_of
from strata_setup.benchmark.measure import LEAST_TOKENS, Order
from strata_setup.blas import HIPBLASLT, ROCBLAS
from strata_setup.errors import BadInput
from strata_setup.planner.config_plan import ConfigPlan
from strata_setup.state.benchmarks import Series

_SIZES = {HIPBLASLT: (4096, 16384), ROCBLAS: (500, 800)}  # at which each library's tables gain most
_MOST_TOKENS, _MOST_SIZES, _MOST_RUNS = 1 << 20, 16, 100


class BenchRequest(NamedTuple):
    tokens: Sequence[int] = ()  # none: those that suit the card's library
    runs: int | None = None
    dry_run: bool = False
    url: str | None = None
    arm: str | None = None

    def validate(self) -> None:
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

    def order_for(self, plan: ConfigPlan) -> Order:
        libraries = {card.blas for card in tuned_cards(plan)} or {HIPBLASLT}
        sizes = self.tokens or [size for blas in libraries for size in _SIZES[blas]]
        return Order(sorted(set(sizes)), self.runs or sampling.RUNS)

    def can_repeat(self, series: Series, server: Health) -> bool:
        """Whether an earlier arm had the same model, and what this request asks for."""
        is_same_server = (series.model, series.context) == (server.model, server.max_context)
        has_same_sizes = not self.tokens or set(self.tokens) == set(series.script.asked)
        return is_same_server and has_same_sizes and self.runs in (None, series.script.runs)


def _is_within(number: object, least: int, most: int) -> bool:
    return type(number) is int and least <= number <= most

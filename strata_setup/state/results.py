"""What `bench` and `optimize` have measured, and the finished cases of a tuning run that has not ended."""

from typing import Annotated, Literal

from msgspec import Meta

from strata_setup.catalog.table import Measurement
from strata_setup.state.folder import Stored

SpeedVerdict = Literal["faster", "slower", "same", "unclear"]
TrialVerdict = Literal["faster", "same", "slower", "unclear", "failed", "wrong"]
Arm = Literal["plain", "table"]
Positive = Annotated[float, Meta(gt=0)]
Count = Annotated[int, Meta(gt=0)]


class Conditions(Stored, frozen=True):
    """What a result holds for. It lapses when one of these changes."""

    tables: dict[str, str]  # the digest of each architecture's table
    libraries: dict[str, str | None]  # the version and build of each library in use
    engine: str | None  # the build of its executable
    cards: list[str]


class Speed(Stored, frozen=True):
    """A speed in tokens a second, with its samples."""

    median: float
    samples: list[float]
    requests: int | None = None  # where these are more than the samples, each sample is the median of several


class Comparison(Stored, frozen=True):
    """One kind of request, without and with the table."""

    plain: Speed
    table: Speed
    gain: float
    verdict: SpeedVerdict
    tokens: int | None = None  # of the prompt; None for decoding


class Benchmark(Stored, frozen=True):
    """A result of `bench`."""

    conditions: Conditions
    measured: str  # when
    prompt: list[Comparison]
    decode: Comparison | None
    proof: list[str] = []  # the lines of the table arm's log that show its tables loaded
    engine_version: str | None = None
    model: str | None = None
    context: int | None = None
    archs: list[str] = []  # whose tables those lines show; the engine may have left other cards unused

    @property
    def rows(self) -> list[Comparison]:
        return [*self.prompt, self.decode] if self.decode else self.prompt

    @property
    def is_evidence(self) -> bool:
        """Whether it says anything of the table that can be trusted."""
        return self.shows_a_loss or any(row.verdict != "unclear" for row in self.prompt)

    @property
    def shows_a_loss(self) -> bool:
        """Whether the table made something slower, and nothing faster."""
        verdicts = {row.verdict for row in self.rows}
        return "slower" in verdicts and "faster" not in verdicts


class Workload(Stored, frozen=True):
    """One kind of request."""

    tokens: Count | None  # of the prompt; None: it measures decoding
    words: Count  # that make a prompt of that size


class Script(Stored, frozen=True):
    """All that it takes to send another server the same requests."""

    seed: int
    runs: Count
    asked: list[Count]  # the sizes of prompt, before they were fitted to the context
    workloads: list[Workload]


class Series(Stored, frozen=True):
    """One arm's measurement."""

    script: Script
    speeds: list[list[Positive]]  # of each request that counts, for each of the script's workloads
    model: str | None = None
    context: int | None = None
    engine_version: str | None = None
    expert_slots: int | None = None
    discarded: int = 0  # requests, for a pause of the driver
    drafter: list[str] | None = None  # the flags and parts with which the engine drafts tokens; None: unknown

    def __post_init__(self) -> None:
        counts = list(map(len, self.speeds))
        if len(counts) != len(self.script.workloads) or any(0 < count < self.script.runs for count in counts):
            raise ValueError("its speeds do not match its script")


class ArmResult(Stored, frozen=True):
    """One arm's speeds, and what proves which arm it was. With `--url`, it is kept for the other."""

    conditions: Conditions
    measured: str
    series: Series
    doubt: str | None  # why its log does not prove which arm it was
    proof: list[str] = []
    archs: list[str] = []


class Platform(Stored, frozen=True):
    """What a speed switch's gain holds for."""

    engine: str | None  # the build of its executable
    cards: list[str]


class Winners(Stored, frozen=True):
    """The switches that `optimize` has written into a run config."""

    platform: Platform
    env: dict[str, str]


class TrialStart(Stored, frozen=True):
    """One start of the server by `optimize`."""

    trials: list[str]  # that it had on top of the first settings
    result: ArmResult | None = None
    failure: str | None = None  # why there is none
    recalled: bool = False  # the model repeated a code from a long prompt
    phrases: list[str] = []  # of its log, that tell of switches
    is_recheck: bool = False  # of the winner or the first settings, before the write

    def __post_init__(self) -> None:
        if not (self.result or (self.failure and self.trials)):
            raise ValueError("it has neither a result nor a failure")


class Search(Stored, frozen=True):
    """What `optimize` remembers of a run config."""

    platform: Platform
    dropped: list[str]  # the trials that did not win
    terms: str  # a digest of what a later run must share with this one, to go on from its starts
    starts: list[TrialStart] = []  # of a search that has not ended


class Benchmarks(Stored, frozen=True):
    """All of `bench.json`."""

    results: dict[str, Benchmark] = {}  # the latest for each run config or env file, by its key in the ledger
    arms: dict[str, dict[Arm, ArmResult]] = {}  # by the same key
    beaten: dict[str, Conditions] = {}  # of planned tables that did worse than the settings of the day
    searches: dict[str, Search] = {}


class Terms(Stored, frozen=True):
    """What a later run must share with this one to go on from it."""

    identity: str | None
    min_gain: float


class Checkpoint(Stored, frozen=True):
    """The finished cases of one table."""

    terms: Terms
    measurements: list[Measurement]

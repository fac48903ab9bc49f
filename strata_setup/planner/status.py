"""The one status of a card. The screen, the JSON, the exit codes and the API only look it up."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal, NamedTuple

from strata_setup.engine.model import Cause, Doubt

Status = Literal[
    "tuned", "ready", "outdated", "uncertain", "slower", "untuned", "unknown", "off", "fine", "no-table"
]
GOOD: tuple[Status, ...] = ("tuned", "ready", "off", "fine", "no-table")  # nothing is left to do
State = Literal["matched", "missing", "off", "unserved", "unknown", "not-needed"]  # once the plan is written
Evidence = Literal["predicted", "loaded", "measured"]
Fails = Literal["never", "if-strict", "always"]  # "always" is for `check` and `tune-missing`
RunsToday = Literal["this", "another", "none"]
LogSign = Literal["silent", "confirms", "contradicts", "shows-another"]
BenchSign = Literal["none", "measured", "slower"]

# A build root lacks an executable and kernel files, and must pass `--strict` all the same.
_BUILD_ROOT_DOUBTS = (None, Doubt.NO_EXECUTABLE, Doubt.NO_KERNEL_FILES)
# That a table loads says nothing of what a long prompt will meet.
_DOUBTS_BEYOND_THE_LOG = (Doubt.SHAPES, Doubt.DIES, Doubt.INDEX, Doubt.NAMES, Doubt.OVERLAY)


class Reason(Enum):
    """Why a card is `untuned`, `unknown` or `fine`, beyond the engine's own `Cause`."""

    NO_TABLE = auto()  # none fits
    NOT_GIVEN = auto()  # one fits, but the engine cannot be given it, or cannot use it
    NOT_WRITTEN = auto()  # a write gives it one
    NOT_USED = auto()  # the config does not run the engine on this card
    NO_START = auto()  # the engine lacks a library
    DIES = auto()  # rocBLAS has no kernels for the card
    ELSEWHERE = auto()  # the engine is not on this machine
    LOG = auto()  # the last start did not run the table
    FOUND_NOTHING = auto()  # tuning found nothing faster
    MEASURED_SLOWER = auto()
    GAINS_LITTLE = auto()  # owners of such cards report next to no gain with this library


class Signs(NamedTuple):
    """All that a card's status follows from. The defaults are those of a tuned card."""

    cause: Cause | None = None  # of its running no table once the plan is written
    doubt: Doubt | None = None  # on that prediction
    runs_today: RunsToday = "this"  # table, by the model
    has_table: bool = True  # one fits, whether the engine can be given it or not
    switched_off: bool = False
    found_nothing: bool = False
    gains_little: bool = False  # by its owners' reports
    can_be_rebuilt: bool = False  # with the loader for tables that the engine lacks
    is_used: bool = True  # the config runs the engine on such a card
    starts_today: bool = True  # the loader finds the engine's libraries
    starts: bool = True  # and does once the plan is written
    dies: bool = False  # on a long prompt
    by_env_file: bool = False
    is_elsewhere: bool = False  # the engine is not on this machine
    log: LogSign = "silent"  # of a current start
    bench: BenchSign = "none"


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """A card's status, and the keys that follow from it."""

    status: Status
    state: State
    reason: Reason | None = None
    active: bool = False  # started now, the engine would run the table's kernels
    evidence: Evidence | None = None
    doubt: Doubt | None = None
    fails: Fails = "never"  # whether it makes a command exit 4


def decide_status(signs: Signs) -> Verdict:
    """Decide a card's status. A measurement beats the log, and the log beats the model."""
    state = _state(signs)
    doubt = signs.doubt if state == "matched" else None
    is_broken = state in ("missing", "unknown", "unserved") or not signs.starts or signs.dies
    doubt_fails: Fails = "always" if is_broken else "never" if doubt in _BUILD_ROOT_DOUBTS else "if-strict"

    def untuned(reason: Reason, fails: Fails) -> Verdict:
        fails = "always" if is_broken else fails
        return Verdict(status="untuned", state=state, reason=reason, doubt=doubt, fails=fails)

    def running(status: Status, evidence: Evidence, doubt: Doubt | None = None) -> Verdict:
        is_failing = status == "slower" or doubt not in _BUILD_ROOT_DOUBTS
        fails: Fails = "always" if is_broken else "if-strict" if is_failing else "never"
        status = "uncertain" if doubt else status
        return Verdict(status=status, state=state, active=True, evidence=evidence, doubt=doubt, fails=fails)

    if state == "unknown":
        reason = Reason.ELSEWHERE if signs.is_elsewhere else None
        return Verdict(status="unknown", state=state, reason=reason, fails="always")
    if state in ("missing", "unserved"):
        return untuned(Reason.NO_TABLE if state == "missing" else Reason.NOT_GIVEN, "always")
    if not signs.starts or (signs.dies and state != "matched"):
        return untuned(Reason.DIES if signs.starts else Reason.NO_START, "always")
    if state == "off":
        return Verdict(status="off", state=state)
    if state == "not-needed" and signs.cause is Cause.NO_LOADER:
        return Verdict(status="no-table", state=state)
    if state == "not-needed":
        reason = Reason.MEASURED_SLOWER if signs.bench == "slower" else Reason.GAINS_LITTLE
        return Verdict(
            status="fine", state=state, reason=Reason.FOUND_NOTHING if signs.found_nothing else reason
        )
    if not signs.is_used:
        return untuned(Reason.NOT_USED, "if-strict")
    if signs.log == "shows-another":
        return running("tuned", "loaded", doubt)
    if signs.runs_today == "none" or not signs.starts_today:
        return untuned(Reason.NOT_WRITTEN, doubt_fails)
    if signs.log == "contradicts":
        return untuned(Reason.LOG if signs.runs_today == "this" else Reason.NOT_WRITTEN, "if-strict")
    if signs.runs_today == "another":
        return Verdict(status="outdated", state=state, doubt=doubt, fails="always" if is_broken else "never")
    if signs.bench != "none":
        return running("slower" if signs.bench == "slower" else "tuned", "measured")
    if signs.log == "confirms":
        return running("tuned", "loaded", doubt if doubt in _DOUBTS_BEYOND_THE_LOG else None)
    return running("ready" if signs.by_env_file else "tuned", "predicted", doubt)


def _state(signs: Signs) -> State:
    if signs.is_elsewhere:
        return "unknown"
    if signs.log == "shows-another" or (signs.bench == "slower" and signs.runs_today == "this"):
        return "matched"
    if signs.cause is Cause.NO_LOADER:
        return "unserved" if signs.can_be_rebuilt and not signs.switched_off else "not-needed"
    if not signs.cause:  # even against the user's wish, where something beats their "off"
        return "matched"
    if signs.switched_off:
        return "off"
    if signs.cause in (Cause.NO_VERSION, Cause.NEWER):
        return "unknown"
    if signs.has_table or signs.cause in (Cause.NOT_BUILT, Cause.NO_KERNELS):
        return "unserved"
    is_fine = signs.found_nothing or signs.bench == "slower" or signs.gains_little
    return "not-needed" if is_fine else "missing"

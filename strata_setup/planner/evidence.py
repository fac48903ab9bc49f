"""What a verdict rests on, and what it leaves in doubt."""

from typing import Literal, NamedTuple

from strata_setup.engine.log import Enabled, Start
from strata_setup.engine.model import Prediction
from strata_setup.facts.logs import Log
from strata_setup.host import chips, visibility
from strata_setup.host.versions import build_identity
from strata_setup.planner.config_plan import ConfigPlan
from strata_setup.planner.verdicts import Verdict
from strata_setup.state.benchmarks import Benchmark, Conditions
from strata_setup.state.ledger import key

Level = Literal["predicted", "loaded", "measured"]
Doubt = Literal["engine", "list", "sibling", "shapes", "kernels", "start", "dies", "log"]
DOUBTS: dict[Doubt, str] = {
    "engine": "we cannot tell what this engine does with tables",
    "list": "only some engines read a list of tables",
    "sibling": "only some engines load a table that was made for another card",
    "shapes": "this engine computes other shapes than we know",
    "kernels": "the library's kernel files were not found",
    "start": "the engine may not start",
    "dies": "rocBLAS, which computes all that no table covers, has no kernels for it",
    "log": "the last start in the log did not run it",
}


class Evidence(NamedTuple):
    level: Level | None = None  # None: no table is active
    doubt: Doubt | None = None
    contradicted: bool = False  # by the last start
    benchmark: Benchmark | None = None


def evidence_for(plan: ConfigPlan, verdict: Verdict, log: Log | None) -> Evidence:
    doubt = _doubt(plan, verdict) if verdict.state == "matched" else None
    if not verdict.active:
        return Evidence(doubt=doubt)
    start = log.start if log and not log.outdated else None
    is_confirmed = bool(start and confirms(start, plan, verdict.today))
    if start and not is_confirmed and tells_of(start, plan, verdict.arch):
        return Evidence("predicted", "log", contradicted=True)
    if (benchmark := current_benchmark(plan)) and verdict.arch in benchmark.archs:
        return Evidence("measured", benchmark=benchmark)
    if is_confirmed:  # that the table loads says nothing of what a long prompt will meet
        return Evidence("loaded", doubt if doubt in ("shapes", "dies") else None)
    return Evidence("predicted", doubt)


def expected_line(plan: ConfigPlan, card: Prediction) -> Enabled | None:
    """The "tuning enabled" line that the model expects for a card."""
    if not (card.loads and card.file and card.file.table):
        return None
    version = plan.facts.today.order.libraries[card.blas].version
    return Enabled(card.blas, card.arch, version or "", len(card.file.table.rows))


def confirms(start: Start, plan: ConfigPlan, card: Prediction) -> bool:
    lines = {line for line in start.enabled if (line.arch, line.blas) == (card.arch, card.blas)}
    # Of two like cards, one may load the table while the other fails to.
    is_refused = len(plan.wishes.affected) == 1 and any(each.blas is card.blas for each in start.refused)
    is_idle = card.blas in start.idle_in_earnest or start.kernels_fail
    went_wrong = is_refused or is_idle or start.stopped or start.library_errors
    return lines == {expected_line(plan, card)} and all(map(start.is_on_route, lines)) and not went_wrong


def tells_of(start: Start, plan: ConfigPlan, arch: str) -> bool:
    """Whether a start was on this card. Where its config names no card, the engine may leave some unused."""
    named = start.archs
    cards = plan.facts.cards
    is_required = len(cards.named) > 1 and any(card.arch == arch for card in cards.used)
    return arch in named or is_required or not named & set(plan.wishes.affected)


def conditions_of(plan: ConfigPlan) -> Conditions:
    """Under which a benchmark of this plan holds."""
    host, engine = plan.facts.common.host, plan.facts.engine
    tuned = [verdict for verdict in plan.verdicts if verdict.state == "matched"]
    libraries = {verdict.match.library for verdict in tuned}
    return Conditions(
        tables={verdict.arch: verdict.offer.file.sha256 for verdict in tuned if verdict.offer},
        libraries={str(library): build_identity(host, library.path) for library in libraries},
        engine=build_identity(host, engine.exe) if engine else None,
        cards=[f"{card.arch} {card.gpu.name} {card.gpu.pci}" for card in plan.facts.cards.selected],
    )


def current_benchmark(plan: ConfigPlan) -> Benchmark | None:
    benchmark = plan.facts.common.benchmarks.results.get(key(plan.facts.file))
    return benchmark if benchmark and benchmark.conditions == conditions_of(plan) else None


def _doubt(plan: ConfigPlan, verdict: Verdict) -> Doubt | None:
    if verdict.dies:
        return "dies"
    if _may_not_start(plan):
        return "start"
    doubt, library = verdict.planned.doubt, verdict.match.library
    if doubt and (doubt != "engine" or _engine_is_in_question(plan, verdict.arch)):
        return doubt
    has_folder = plan.launch.kernels[library.blas, verdict.arch].folder
    return "kernels" if library.source == "library" and not has_folder else None


def _may_not_start(plan: ConfigPlan) -> bool:
    cards, env = plan.facts.cards.all, plan.launch.env
    overrides = filter(None, (visibility.override_variable(card.gpu, env) for card in cards))
    is_malformed = not all(visibility.overridden_arch(env[name]) for name in overrides)
    return is_malformed or any(card.refused for card in cards) or plan.scenario.order.is_rocm7 is False


def _engine_is_in_question(plan: ConfigPlan, arch: str) -> bool:
    """An env file may be for an engine that is yet to be built, and most of those will take a table."""
    has_engine = bool(plan.facts.config) or plan.launch.abilities.readable
    return has_engine or arch in chips.STOCK_BUILD_TAKES_NO_TABLE

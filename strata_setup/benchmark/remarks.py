"""What there is to say about a result."""

from collections.abc import Iterator, Sequence

from strata_setup.benchmark import arms, sampling
from strata_setup.benchmark.measure import label
from strata_setup.engine.log import Start
from strata_setup.findings import Finding, counted, note, some_of, warning
from strata_setup.fixes import RETUNE, WRITE
from strata_setup.host import hardware
from strata_setup.host.rocm import sortable
from strata_setup.planner.config_plan import ConfigPlan
from strata_setup.planner.findings import advice
from strata_setup.planner.wording import switch_off
from strata_setup.state.benchmarks import Benchmark, Comparison, Series

_STEADY_ENGINE = "0.1.46"  # that of Strata 0.2.1
_SLOTS_APART = 0.05


def findings(
    plan: ConfigPlan, result: Benchmark, plain: Series, table: Series, start: Start | None
) -> Iterator[Finding]:
    """`start` is the table arm's."""
    rows = result.rows
    if slower := [row for row in rows if row.verdict == "slower"]:
        faster = [row for row in rows if row.verdict == "faster"]
        but = f", though faster at {_told(faster)}" if faster else ""
        message = f"With the table the engine is slower at {_told(slower)}{but}."
        yield warning("bench-slower", message, switch_off(plan.facts))
    if unclear := list(filter(sampling.is_unclear, rows)):
        yield note("bench-unclear", f"The requests scatter too much to be sure of {_told(unclear)}.")
    if same := [row for row in result.prompt if row.verdict == "same" and row not in unclear]:
        yield _no_gain(plan, same, start)
    yield from _on_comparability(plan, plain, table)
    if not result.decode:
        yield note("bench-no-decode", "The server wrote too little, or did not time it, to compare decoding.")
    if paused := plain.discarded + table.discarded:
        message = f"The graphics driver paused the GPU, so {counted(paused, 'request')} had to be left out."
        yield note("bench-discarded", message)


def on_series(series: Series) -> Iterator[Finding]:
    script = series.script
    sizes = [each.tokens for each in script.workloads if each.tokens]
    if cut := [size for size in script.asked if size not in sizes]:
        message = f"Prompts of {some_of(cut)} tokens do not fit the context of {series.context}"
        yield note("bench-context", f"{message}, so the longest had {max(sizes)}.")
    if script.runs < sampling.RUNS:
        message = f"With {counted(script.runs, 'run')}, chance alone can make an arm look faster."
        yield note("bench-few-runs", message, "measure again without --runs")


def not_in_use(today: ConfigPlan, result: Benchmark) -> Iterator[Finding]:
    verdicts = {row.verdict for row in result.rows}
    idle = [each for each in today.verdicts if each.arch in result.archs and not each.active]
    if idle and "faster" in verdicts and "slower" not in verdicts:
        fix = WRITE.plus("--on") if any(each.state == "off" for each in idle) else WRITE
        yield note("bench-not-in-use", "The engine does not get this table yet.", fix)


def change(row: Comparison) -> str:
    return f"{round(100 * (row.gain - 1)):+d}%"


def _told(rows: Sequence[Comparison]) -> str:
    return ", ".join(f"{label(row.tokens) if row.tokens else 'decoding'} ({change(row)})" for row in rows)


def _no_gain(plan: ConfigPlan, rows: Sequence[Comparison], start: Start | None) -> Finding:
    message = f"The table makes no difference at {some_of(label(row.tokens) for row in rows)}."
    if start and start.uncovered:
        cause = f"It has no row for {counted(len(start.uncovered), 'shape')} that the engine computes."
        return note("bench-same", f"{message} {cause}", RETUNE)
    if start and (start.trouble or (start.fallbacks or 0) > (start.launches or 0) / 5):
        cause = "Its kernels often gave way to the default ones."
        return note("bench-same", f"{message} {cause}", RETUNE)
    only_integrated = all(card.gpu.integrated for card in plan.facts.cards.selected)
    if start and (found := next(advice.on_log(start, only_integrated=only_integrated), None)):
        return note("bench-same", f"{message} {found.message}", found.fix)
    usual = "The default kernels may be as fast, or copying experts to the card may set the pace."
    return note("bench-same", f"{message} {'The log shows no cause. ' if start else ''}{usual}")


def _on_comparability(plan: ConfigPlan, plain: Series, table: Series) -> Iterator[Finding]:
    version = table.engine_version or (plan.facts.engine.version if plan.facts.engine else None) or ""
    is_rdna4 = any(hardware.are_family(card.arch, "gfx1201") for card in arms.tuned_cards(plan))
    if is_rdna4 and not plan.launch.windows and sortable(version) < sortable(_STEADY_ENGINE):
        this = f"This engine, {version}, is that old" if version else "This engine's version is unknown"
        yield warning(
            "bench-starts-differ",
            "On RDNA 4 under Linux before Strata 0.2.1, half of all starts run 10 to 23% slower throughout. "
            f"{this}, so a difference of up to 30% may be the start's and not the table's.",
            "upgrade Strata, or measure several times",
        )
    slots = plain.expert_slots or 0, table.expert_slots or 0
    if all(slots) and max(slots) > (1 + _SLOTS_APART) * min(slots):
        yield warning(
            "bench-caches-differ",
            f"The expert cache had {slots[0]} slots without the table and {slots[1]} with it, "
            "which alone changes the speed.",
            "close what else uses the card's memory, and measure again",
        )

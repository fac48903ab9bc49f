"""What there is to say about a benchmark."""

from collections.abc import Iterator, Sequence

from strata_setup.benchmark import arms, statistics
from strata_setup.benchmark.arms import TITLES
from strata_setup.engine.log import Start
from strata_setup.errors import RETUNE, WRITE
from strata_setup.findings import Finding, counted, note, some_of, warning
from strata_setup.host import chips
from strata_setup.host.rocm import sortable
from strata_setup.options import completed
from strata_setup.planner.messages.logs import other_causes_of_slowness
from strata_setup.planner.messages.wording import switch_off
from strata_setup.planner.plan import TargetPlan
from strata_setup.state.results import Arm, Benchmark, Comparison, Series

_STEADY_ENGINE = "0.1.46"  # that of Strata 0.2.1
_SLOTS_APART = 0.05


def on_result(
    target: TargetPlan, result: Benchmark, plain: Series, table: Series, start: Start | None
) -> Iterator[Finding]:
    """Word a loss, a lack of gain, and what weakens the comparison. `start` is the table arm's."""
    rows = result.rows
    if slower := [row for row in rows if row.verdict == "slower"]:
        faster = [row for row in rows if row.verdict == "faster"]
        but = f", though faster at {_list_changes(faster)}" if faster else ""
        message = f"With the table the engine is slower at {_list_changes(slower)}{but}."
        yield warning("bench-slower", message, switch_off(target))
    if unclear := list(filter(statistics.is_unclear, rows)):
        yield note("bench-unclear", f"The requests scatter too much to be sure of {_list_changes(unclear)}.")
    if same := [row for row in result.prompt if row.verdict == "same" and row not in unclear]:
        yield _no_gain(target, same, start)
    yield from _on_comparability(target, plain, table)
    if not result.decode:
        yield note("bench-no-decode", "The server wrote too little, or did not time it, to compare decoding.")
    if paused := plain.discarded + table.discarded:
        message = f"The graphics driver paused the GPU, so {counted(paused, 'request')} had to be left out."
        yield note("bench-discarded", message)


def on_series(series: Series) -> Iterator[Finding]:
    """Word where an arm measured less than is usual, or than was asked for."""
    script = series.script
    sizes = [workload.tokens for workload in script.workloads if workload.tokens]
    if cut := [size for size in script.asked if size not in sizes]:
        message = f"Prompts of {some_of(cut)} tokens do not fit the context of {series.context}"
        yield note("bench-context", f"{message}, so the longest had {max(sizes)}.")
    if script.runs < statistics.RUNS:
        message = f"With {counted(script.runs, 'run')}, chance alone can make an arm look faster."
        yield note("bench-few-runs", message, "measure again without --runs")


def not_in_use(today: TargetPlan, measured: TargetPlan, result: Benchmark) -> Iterator[Finding]:
    """Word that a table gains, if today's settings do not give it to the engine."""
    verdicts = {row.verdict for row in result.rows}
    idle = [
        card.arch
        for card in measured.cards
        if card.arch in result.archs and not arms.runs_planned_table(measured, card)
    ]
    if idle and "faster" in verdicts and "slower" not in verdicts:
        needs_on = any(arms.needs_switching_on(card) for card in today.cards if card.arch in idle)
        yield note(
            "bench-not-in-use",
            "The engine does not get this table yet.",
            WRITE.plus("--on") if needs_on else WRITE,
        )


def unproven(arm: Arm, doubt: str) -> Finding:
    """Word that nothing shows which arm a running server was."""
    message = f"Nothing proves that the server ran with {TITLES[arm]}: {doubt}."
    return warning("bench-unproven", f"{message} So these figures do not count as `measured` evidence.")


def arm_lapsed(arm: Arm) -> Finding:
    """Word that a stored arm cannot be compared with the new one."""
    message = f"The arm with {TITLES[arm]} was measured under other conditions, and no longer counts."
    return note("bench-arm-lapsed", message)


def waiting_for(target: TargetPlan, arm: Arm) -> Finding:
    """Word that this arm is yet to be measured."""
    fix = f"{how_to_switch(target, arm)}; then run this command with --arm {arm}"
    return note("bench-waiting", f"This arm is kept for the one with {TITLES[arm]}.", fix)


def how_to_switch(target: TargetPlan, arm: Arm) -> str:
    """Say how users make their own server run as this arm."""
    if not target.config:
        return f"restart the server with {TITLES[arm]}"
    command = completed(WRITE.plus("--off" if arm == "plain" else "--on"), target.options, has_card=True)
    return f"run `{command}`, and restart the server"


def label(tokens: int | None) -> str:
    """Name a kind of request, as in `4K`, `500` or `Decode`."""
    if tokens is None:
        return "Decode"
    return str(tokens) if tokens % 1024 else f"{tokens // 1024}K"


def change(row: Comparison) -> str:
    """Spell a gain as a percentage with its sign."""
    return f"{round(100 * (row.gain - 1)):+d}%"


def _list_changes(rows: Sequence[Comparison]) -> str:
    return ", ".join(f"{label(row.tokens) if row.tokens else 'decoding'} ({change(row)})" for row in rows)


def _no_gain(target: TargetPlan, rows: Sequence[Comparison], start: Start | None) -> Finding:
    message = f"The table makes no difference at {some_of(label(row.tokens) for row in rows)}."
    if start and start.uncovered:
        cause = f"It has no row for {counted(len(start.uncovered), 'shape')} that the engine computes."
        return note("bench-same", f"{message} {cause}", RETUNE)
    if start and (start.trouble or (start.fallbacks or 0) > (start.launches or 0) / 5):
        cause = "Its kernels often gave way to the default ones."
        return note("bench-same", f"{message} {cause}", RETUNE)
    if start and (found := next(other_causes_of_slowness(target, start), None)):
        return note("bench-same", f"{message} {found.message}", found.fix)
    usual = "The default kernels may be as fast, or copying experts to the card may set the pace."
    return note("bench-same", f"{message} {'The log shows no cause. ' if start else ''}{usual}")


def _on_comparability(target: TargetPlan, plain: Series, table: Series) -> Iterator[Finding]:
    version = table.engine_version or (target.engine.version if target.engine else None) or ""
    starts_differ = any(card.arch in chips.STARTS_DIFFER for card in arms.tuned_cards(target))
    if starts_differ and not target.windows and sortable(version) < sortable(_STEADY_ENGINE):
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

"""What there is to say about a benchmark."""

from collections.abc import Iterator, Sequence

from strata_setup.benchmark import arms
from strata_setup.benchmark.arms import TITLES
from strata_setup.benchmark.statistics import Doubt
from strata_setup.engine.log import Start
from strata_setup.errors import RETUNE, WRITE
from strata_setup.findings import Finding, counted, note, some_of, warning
from strata_setup.options import completed
from strata_setup.planner.messages.engine import on_benchmark
from strata_setup.planner.messages.logs import other_causes_of_slowness
from strata_setup.planner.messages.wording import switch_off
from strata_setup.planner.plan import TargetPlan
from strata_setup.planner.trust import RUNS
from strata_setup.state.results import Arm, Benchmark, Comparison, Series


def on_result(
    target: TargetPlan, result: Benchmark, plain: Series, table: Series, start: Start | None
) -> Iterator[Finding]:
    """Word a lack of gain, and what weakens the comparison. `start` is the table arm's."""
    doubts = arms.doubts(target, plain, table)
    if unclear := [row for row in result.rows if row.verdict == "unclear"]:
        cause = "These starts do not compare well enough" if doubts else "The requests scatter too much"
        yield note("bench-unclear", f"{cause} to be sure of {list_changes(unclear)}.")
    if same := [row for row in result.prompt if row.verdict == "same"]:
        yield _no_gain(target, same, start)
    yield from _on_doubts(doubts, plain, table)
    if not result.decode:
        yield note("bench-no-decode", "The server wrote too little, or did not time it, to compare decoding.")
    if paused := plain.discarded + table.discarded:
        message = f"The graphics driver paused the GPU, so {counted(paused, 'request')} had to be left out."
        yield note("bench-discarded", message)


def on_loss(target: TargetPlan, result: Benchmark) -> Iterator[Finding]:
    """Word where a table was slower. `target` is planned with this result, and the advice is that plan's."""
    if slower := [row for row in result.rows if row.verdict == "slower"]:
        faster = [row for row in result.rows if row.verdict == "faster"]
        but = f", though faster at {list_changes(faster)}" if faster else ""
        message = f"With the table the engine is slower at {list_changes(slower)}{but}."
        if any(card.slower and not card.planned.tuned for card in target.cards):
            message += " A write gives it none."
        advice = (on_benchmark(target, card) for card in target.cards if card.benchmark == result)
        yield warning(
            "bench-slower", message, next((said.fix for said in advice if said), switch_off(target))
        )


def beaten(result: Benchmark) -> Finding:
    """Word that the planned table did worse than the one in use."""
    slower = list_changes([row for row in result.rows if row.verdict == "slower"])
    message = f"The planned table is slower than today's at {slower}, so a write leaves today's in place."
    return note("bench-beaten", message)


def on_sizes(series: Series) -> Iterator[Finding]:
    """Word the sizes of prompt that were cut to fit the context."""
    script = series.script
    sizes = [workload.tokens for workload in script.workloads if workload.tokens]
    if cut := [size for size in script.asked if size not in sizes]:
        message = f"Prompts of {some_of(cut)} tokens do not fit the context of {series.context}"
        yield note("bench-context", f"{message}, so the longest had {max(sizes)}.")


def on_series(series: Series) -> Iterator[Finding]:
    """Word where an arm measured less than is usual, or than was asked for."""
    script = series.script
    yield from on_sizes(series)
    if script.runs < RUNS:
        message = f"With {counted(script.runs, 'run')}, chance alone can make an arm look faster"
        yield note("bench-few-runs", f"{message}, so this is no evidence.", "measure again without --runs")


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
    return percent(row.gain)


def percent(gain: float) -> str:
    """Spell a ratio as a percentage with its sign."""
    return f"{round(100 * (gain - 1)):+d}%"


def list_changes(rows: Sequence[Comparison]) -> str:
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


def _on_doubts(doubts: Sequence[Doubt], plain: Series, table: Series) -> Iterator[Finding]:
    if Doubt.STARTS in doubts:
        yield warning(
            "bench-starts-differ",
            "On RDNA 4 under Linux before Strata 0.2.1, half of all starts run 10 to 23% slower throughout. "
            "This engine is not known to be newer, so a difference of up to 30% may be the start's.",
            "upgrade Strata, and measure again",
        )
    if Doubt.CACHES in doubts:
        yield warning(
            "bench-caches-differ",
            f"The expert cache had {plain.expert_slots} slots without the table "
            f"and {table.expert_slots} with it, which alone changes the speed.",
            "close what else uses the card's memory, and measure again",
        )
    if Doubt.DRAFTERS in doubts:
        yield warning(
            "bench-drafters-differ",
            "The two starts ended with different drafters, as when the server falls back after a failure.",
            "close what else uses the card, and measure again",
        )

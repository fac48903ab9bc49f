"""What to tell the user, worded last and from data. No decision reads a finding's code or its words."""

from collections.abc import Iterable, Iterator, Sequence

from strata_setup.errors import UNDO, WRITE
from strata_setup.facts.host import HostFacts
from strata_setup.findings import Finding, note, of_failure, warning
from strata_setup.host.paths import HostPath
from strata_setup.planner.messages import devices, engine, launch, libraries, logs, settings, switches, tables
from strata_setup.planner.plan import TargetPlan


def on_host(facts: HostFacts, on_other_cards: Sequence[HostPath]) -> Iterator[Finding]:
    """Word what holds for no one target: configs that were passed over, and the state folder's own files."""
    reasons = [
        *facts.skipped,
        *(f"{path} uses none of the cards that --gpu names" for path in on_other_cards),
    ]
    if facts.output:
        others = (target.config.path for target in facts.discovered[1:] if target.config)
        reasons += [f"{path} is not the first config, which alone --output is planned for" for path in others]
    for reason in reasons:
        yield note(
            "config-skipped", f"{reason}, so it is left alone.", minor=bool(facts.discovered[0].config)
        )
    yield from map(of_failure, facts.broken)
    for trouble in facts.bad_state:
        yield warning("state-file-bad", f"{trouble}. It is left as it is.", trouble.cure)
    if facts.unfinished:
        job, again = ("An undo", UNDO) if facts.unfinished.is_undo else ("A write", WRITE)
        yield warning("write-unfinished", f"{job} was killed midway. Running it again finishes it.", again)
    yield from map(gone, facts.gone)
    for folder in facts.nearby:
        message = f"Strata seems to be in {folder}. Unless you name it, we write a file that nothing loads."
        yield warning("engine-nearby", message, WRITE.plus("--engine", folder.argument))


def on_target(target: TargetPlan) -> Iterator[Finding]:
    """Word all that there is to say about a target, its cards and its log."""
    if target.cards and target.is_elsewhere:  # all else that we could say would be of the wrong machine
        yield settings.on_elsewhere(target)
        return
    for log in target.judged_logs if target.cards else ():
        yield from logs.on_log(target, log)
    yield from devices.on_devices(target)
    if target.cards:
        yield from libraries.on_libraries(target)
        yield from launch.on_launch(target)
        yield from settings.on_settings(target)
        yield from switches.on_switches(target)
    for card in target.cards:
        yield from engine.on_engine(target, card)
        yield from tables.on_table(target, card)


def about(target: TargetPlan, findings: Iterable[Finding]) -> list[Finding]:
    """Return the same findings, each naming its run config."""
    configs = (str(target.config.path),) if target.config else ()
    return [finding._replace(configs=configs) for finding in findings]


def on_rounding(targets: Iterable[TargetPlan]) -> Iterator[Finding]:
    message = "Tuned kernels round differently, so answers can differ slightly."
    for target in targets:
        if any(card.state == "matched" for card in target.cards):
            yield from about(target, [note("rounding", message, minor=True)])


def gone(config: HostPath) -> Finding:
    message = f"{config}, which we had set up, is gone. We now forget it."
    return note("config-gone", message, "if it has moved, name its new folder with --engine")


def needs_restart(strata: str, file: HostPath) -> Finding:
    message = f"The settings in {file} are newer than {strata}, which runs on with the old ones."
    return warning("restart-needed", message, "restart Strata")


def unreadable_for(user: int, table: HostPath, barrier: HostPath) -> Finding:
    message = f"User {user} owns the config, but the mode of {barrier} keeps it from {table}."
    return warning(
        "state-unreadable", message, "open that mode, or give a --state-dir that this user can read"
    )

"""Findings that hold for no one config: configs that were passed over, and the state folder's own files."""

from collections.abc import Iterator, Sequence

from strata_setup.facts.common import CommonFacts
from strata_setup.findings import Finding, note, of_failure, warning
from strata_setup.fixes import UNDO, WRITE
from strata_setup.host.paths import HostPath
from strata_setup.state.stored import BadState


def findings(facts: CommonFacts, on_other_cards: Sequence[HostPath]) -> Iterator[Finding]:
    reasons = [
        *facts.skipped,
        *(f"{path} uses none of the cards that --gpu names" for path in on_other_cards),
    ]
    if facts.output:
        others = (launcher.config.path for launcher in facts.launchers[1:] if launcher.config)
        reasons += [f"{path} is not the first config, which alone --output is planned for" for path in others]
    has_config = bool(facts.launchers[0].config)
    for reason in reasons:
        yield note("config-skipped", f"{reason}, so it is left alone.", minor=has_config)
    yield from map(of_failure, facts.broken)
    yield from map(bad_state, facts.bad_state)
    if facts.unfinished:
        job, again = ("An undo", UNDO) if facts.unfinished.is_undo else ("A write", WRITE)
        yield warning("write-unfinished", f"{job} was killed midway. Running it again finishes it.", again)
    for folder in facts.nearby:
        message = f"Strata seems to be in {folder}. Unless you name it, we write a file that nothing loads."
        yield warning("engine-nearby", message, WRITE.plus("--engine", folder.local))


def bad_state(trouble: BadState) -> Finding:
    return warning("state-file-bad", f"{trouble}. It is left as it is.", trouble.cure)

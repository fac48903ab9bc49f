"""`check`."""

from strata_setup.actions import check as action
from strata_setup.cli import views
from strata_setup.cli.session import Session
from strata_setup.cli.verdicts import show_verdicts
from strata_setup.engine.log import Start
from strata_setup.errors import Exit
from strata_setup.findings import counted


def check(session: Session, log: str | None) -> Exit:
    outcome, logs, log_alone = action.check(session.options, log)
    if session.json:
        session.emit(outcome)
        return outcome.exit_code
    if outcome.plan:
        views.show_engines(session, outcome.plan)
    if outcome.plan and not log_alone:
        show_verdicts(session, outcome.plan)
    # On a host with cards of both kinds, each refuses the other's table, and that is as it should be.
    refusals_matter = any(finding.code == "log-refused" for finding in outcome.findings)
    for each in logs:
        if each.start and (log or session.verbose):
            session.heading(f"The last start in {each.path or 'standard input'}")
            _show_start(session, each.start, with_refusals=refusals_matter)
    views.show_findings(session, outcome)
    return outcome.exit_code


def _show_start(session: Session, start: Start, *, with_refusals: bool) -> None:
    for line in dict.fromkeys(start.enabled):
        text = f"{line.arch}: {counted(line.rows, 'row')} for {line.blas.label(line.version)}"
        session.say(text, label="  loaded    ", colour="green")
    for refusal in dict.fromkeys(start.refused) if with_refusals else ():
        session.say(f"{refusal.blas.title}: {refusal.reason}", label="  refused   ")
    if not start.enabled and not start.refused:
        session.say("no table was loaded", label="  untuned   ", colour="yellow")
    if start.fallbacks is not None:
        session.say(f"{start.launches} tuned, {start.fallbacks} fell back", label="  calls     ")

"""`report`."""

from strata_setup.actions import report as action
from strata_setup.cli import views
from strata_setup.cli.session import Session
from strata_setup.errors import Exit
from strata_setup.writer.archive import TOP


def report(session: Session, file: str | None) -> Exit:
    outcome = action.report(session.options, file)
    if session.json:
        session.emit(outcome)
        return outcome.exit_code
    if outcome.plan:
        views.show_engines(session, outcome.plan)
    session.tell(finding for finding in outcome.findings if finding.code == "bad-input")
    session.say(str(outcome.written[0]), label="Report  ")
    session.say("It holds what was read here, less secrets and user names. Look inside before you share it.")
    session.say(f"Unpacked, `strata-setup detect --root {TOP}` shows the same plan on any machine.")
    return outcome.exit_code

"""`report`: one archive from which someone else can see this host's plan."""

from strata_setup.cli import views
from strata_setup.cli.session import Session
from strata_setup.errors import BadInput, Exit
from strata_setup.host.machine import Host
from strata_setup.planner.document import document
from strata_setup.planner.pipeline import make_plan
from strata_setup.writer.atomic import replace_all, replacement, validate
from strata_setup.writer.changes import changes, paths_of
from strata_setup.writer.report import TOP, archive, is_report


def report(session: Session, output: str | None) -> Exit:
    plan = make_plan(session.options)
    shown = document(plan, plan.findings, paths_of(changes(plan)))
    data = archive(plan.survey, shown)
    file = replacement(path := Host().locate(output or f"{TOP}.tar.gz"), data)
    if file.old and not is_report(file.old):
        raise BadInput(f"{path} exists, and is not an earlier report", "give another --output")
    validate([file])
    replace_all([file], None)
    if session.json:
        session.emit({**shown, "written": [str(path)]})
    else:
        views.show_engines(session, plan)
        session.say(str(path), label="Report  ")
        session.say(
            "It holds what was read here, less secrets and user names. Look inside before you share it."
        )
        session.say(f"Unpacked, `strata-setup detect --root {TOP}` shows the same plan on any machine.")
    return Exit.OK

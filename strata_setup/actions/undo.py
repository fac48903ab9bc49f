"""Taking the last write back, and saying what the engine then gets."""

import contextlib

from strata_setup.actions.listener import Listener
from strata_setup.actions.outcome import Outcome, for_user
from strata_setup.actions.planning import plan_for
from strata_setup.errors import SetupError
from strata_setup.facts.common import gather_common
from strata_setup.findings import warning
from strata_setup.options import Options
from strata_setup.writer import undo as writer
from strata_setup.writer.changes import changes


def undo(options: Options, listener: Listener) -> Outcome:
    # A config that cannot be read stands in the way only if the write was to it, or it is the one meant.
    common = gather_common(options, tolerant=not options.config)
    if common.broken and options.engine and not common.launchers[0].config:
        raise common.broken[0]
    done, findings = writer.undo(common, listener.wrote)
    unread = [warning("undo-skipped", f"{each}. It stays as it is.", each.cure) for each in common.broken]
    outcome = Outcome(findings=for_user(common, [*findings, *unread]), written=listener.written, done=done)
    with contextlib.suppress(SetupError):  # the undo has worked, whatever else is wrong with the host
        plan = plan_for(options)
        dead = for_user(plan.common, (each for each in plan.findings if each.code == "table-path-dead"))
        findings = [*outcome.findings, *(dead if done else ())]
        return outcome._replace(plan=plan, findings=findings, pending=changes(plan))
    return outcome

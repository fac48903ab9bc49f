"""The public Python API. Its results are the documents that `--json` prints."""

from collections.abc import Sequence

from strata_setup.actions import configure
from strata_setup.actions.document import document
from strata_setup.actions.document_types import Document
from strata_setup.actions.listener import Listener
from strata_setup.actions.planning import plan_for
from strata_setup.errors import NoGpu, SetupError
from strata_setup.options import Options, StrPath

__all__ = ["Document", "Options", "Plan", "SetupError"]


class Plan:
    """What `plan` returns and `apply` takes."""

    def __init__(self, options: Options) -> None:
        self._outcome = configure.preview(plan_for(options))

    @property
    def document(self) -> Document:
        """What `configure --json` printed when the plan was made, or once it has been applied."""
        return document(self._outcome)


def detect(options: Options | None = None) -> Document:
    """The cards, the ROCm installs and the state of each table. Writes nothing."""
    return plan(options).document


def plan(options: Options | None = None) -> Plan:
    """Work out what this host needs. Writes nothing."""
    return Plan(options or Options())


def apply(plan: Plan) -> Document:
    """Write a plan, as `configure --write-env` does. It never tunes."""
    planned = plan._outcome.plan
    if not (planned and planned.verdicts):
        raise NoGpu("there is no usable AMD GPU to write for", "see the plan's findings, or give `arch`")
    outcome = configure.write(planned, Listener())
    plan._outcome = outcome._replace(written=())
    return document(outcome)


def check(options: Options | None = None, *, log: StrPath | None = None) -> Document:
    """Is the config still right? The answer is the document's `exit_code`. Writes nothing."""
    from strata_setup.actions.check import check

    return document(check(options or Options(), _text(log)).outcome)


def undo(options: Options | None = None) -> Document:
    """Take back the last write, or the last to the engine, config or output that `options` name."""
    from strata_setup.actions.undo import undo

    return document(undo(options or Options(), Listener()))


def tune(
    options: Options | None = None,
    *,
    tuner: StrPath | None = None,
    dry_run: bool = False,
    write_env: bool = False,
    force: bool = False,
    verify: bool = False,
    from_log: StrPath | None = None,
    shapes: StrPath | None = None,
    cases: Sequence[str] = (),
    tokens: Sequence[int] = (),
    min_gain: float = 1.05,
    budget: float = 120,
) -> Document:
    """Make a table for each card that has none. The arguments are the options of `tune-missing`."""
    from strata_setup.actions.tune import TuningListener, tune
    from strata_setup.tuner.cases import given_case, given_tokens
    from strata_setup.tuner.request import Request

    request = Request(
        tuner=_text(tuner),
        dry_run=dry_run,
        write_env=write_env,
        force=force,
        verify=verify,
        from_log=_text(from_log),
        shapes=_text(shapes),
        cases=[given_case(text) for text in cases],
        tokens=given_tokens(",".join(map(str, tokens))) if tokens else (),
        min_gain=min_gain,
        budget=budget,
    )
    return document(tune(options or Options(), request, TuningListener()).outcome)


def report(options: Options | None = None, *, output: StrPath | None = None) -> Document:
    """Write a redacted copy of what was read. The archive is the document's `written`."""
    from strata_setup.actions.report import report

    return document(report(options or Options(), output))


def _text(path: StrPath | None) -> str | None:
    return None if path is None else str(path)

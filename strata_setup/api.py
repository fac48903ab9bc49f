"""The public Python API. Its results are the documents that `--json` prints."""

from strata_setup.errors import NoGpu, SetupError
from strata_setup.options import Options
from strata_setup.planner import pipeline
from strata_setup.planner.document import Document, document
from strata_setup.writer import journal
from strata_setup.writer.changes import changes, paths_of

__all__ = ["Document", "Options", "Plan", "SetupError", "apply", "detect", "plan"]


class Plan:
    """What `plan` returns and `apply` takes."""

    def __init__(self, options: Options) -> None:
        self._plan = pipeline.make_plan(options)

    @property
    def document(self) -> Document:
        """What `configure --json` prints."""
        return document(self._plan, self._plan.findings, paths_of(changes(self._plan)))


def detect(options: Options | None = None) -> Document:
    """The cards, the ROCm installs and the state of each table. Writes nothing."""
    return plan(options).document


def plan(options: Options | None = None) -> Plan:
    """Work out what this host needs. Writes nothing."""
    return Plan(options or Options())


def apply(plan: Plan) -> Document:
    """Write a plan, as `configure --write-env` does. It never tunes."""
    if not plan._plan.choices:
        raise NoGpu("there is no usable AMD GPU to write for", "see the plan's findings, or give `arch`")
    written = paths_of(journal.apply(plan._plan))
    done = plan._plan.as_written()
    return document(done, done.findings, written=written)

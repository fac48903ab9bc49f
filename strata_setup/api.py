"""The public Python API. Its results are the documents that `--json` prints."""

from collections.abc import Sequence

from strata_setup.actions import configure
from strata_setup.actions.document import document
from strata_setup.actions.document_types import Document as Document
from strata_setup.actions.listener import Listener
from strata_setup.actions.planning import plan_for
from strata_setup.errors import NoGpu
from strata_setup.errors import SetupError as SetupError
from strata_setup.options import Options as Options
from strata_setup.options import StrPath


class Plan:
    """What `plan` returns and `apply` takes."""

    def __init__(self, options: Options) -> None:
        self._plan = plan_for(options)
        self._outcome = configure.preview(self._plan)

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
    if not plan._plan.verdicts:
        raise NoGpu("there is no usable AMD GPU to write for", "see the plan's findings, or give `arch`")
    outcome = configure.write(plan._plan, Listener())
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

    counts = tokens if isinstance(tokens, str) else ",".join(map(str, tokens))
    request = Request(
        tuner=_text(tuner),
        dry_run=dry_run,
        write_env=write_env,
        force=force,
        verify=verify,
        from_log=_text(from_log),
        shapes=_text(shapes),
        cases=[given_case(text) for text in cases],
        tokens=given_tokens(counts) if tokens else (),
        min_gain=min_gain,
        budget=budget,
    )
    return document(tune(options or Options(), request, TuningListener()).outcome)


def bench(
    options: Options | None = None,
    *,
    tokens: Sequence[int] = (),
    runs: int | None = None,
    dry_run: bool = False,
    url: str | None = None,
    arm: str | None = None,
) -> Document:
    """Measure the engine without and with the tables. It starts the server twice, and asks nothing."""
    from strata_setup.actions.bench import BenchListener, BenchRequest, bench

    request = BenchRequest(tokens=tokens, runs=runs, dry_run=dry_run, url=url, arm=arm)
    return document(bench(options or Options(), request, BenchListener()).outcome)


def report(options: Options | None = None, *, output: StrPath | None = None) -> Document:
    """Write a redacted copy of what was read. The archive is the document's `written`."""
    from strata_setup.actions.report import report

    return document(report(options or Options(), output))


def list_tables(options: Options | None = None) -> Document:
    """Every table that can be found, as the document's `files`."""
    from strata_setup.actions.tables.listing import list_tables

    return document(list_tables(options or Options()).outcome)


def check_tables(options: Options | None = None, *, files: Sequence[StrPath]) -> Document:
    """Whether the engine would take these files, and gain from them."""
    from strata_setup.actions.tables.checking import check_tables

    return document(check_tables(options or Options(), files).outcome)


def add_table(options: Options | None = None, *, file: StrPath, from_rocm: StrPath | None = None) -> Document:
    """Keep a table in the user's library."""
    from strata_setup.actions.tables.adding import add_table

    return document(add_table(options or Options(), Listener(), file, from_rocm).outcome)


def use_table(options: Options | None = None, *, table: StrPath) -> Document:
    """Choose a table, by its id or its file, from the next write on."""
    from strata_setup.actions.tables.using import use_table

    return document(use_table(options or Options(), Listener(), table).outcome)


def remove_table(options: Options | None = None, *, table: str) -> Document:
    """Drop the kept table with this id, if no config uses it."""
    from strata_setup.actions.tables.removing import remove_table

    return document(remove_table(options or Options(), Listener(), table))


def export_table(options: Options | None = None, *, folder: StrPath) -> Document:
    """Write the table in use and `PR.md`, as a contribution to Strata."""
    from strata_setup.actions.tables.exporting import export_table

    return document(export_table(options or Options(), Listener(), folder).outcome)


def _text(path: StrPath | None) -> str | None:
    return None if path is None else str(path)

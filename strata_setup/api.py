"""The public Python API. Its results are the documents that `--json` prints."""

from collections.abc import Sequence
from dataclasses import replace

from strata_setup.actions import bench as bench_job
from strata_setup.actions import check as check_job
from strata_setup.actions import configure
from strata_setup.actions import optimize as optimize_job
from strata_setup.actions import report as report_job
from strata_setup.actions import tune as tune_job
from strata_setup.actions import undo as undo_job
from strata_setup.actions.document import Document as Document
from strata_setup.actions.document import document
from strata_setup.actions.remember import forget_gone
from strata_setup.actions.tables import check as table_checks
from strata_setup.actions.tables import export, keep, remove, review
from strata_setup.benchmark.request import BenchRequest
from strata_setup.errors import NoGpu
from strata_setup.errors import SetupError as SetupError
from strata_setup.listener import Listener
from strata_setup.options import Options as Options
from strata_setup.options import StrPath
from strata_setup.planning import plan_for
from strata_setup.tuner.cases import given_case, given_tokens
from strata_setup.tuner.tasks import BUDGET, MIN_GAIN, TuneRequest


class Plan:
    """What `plan` returns and `apply` takes."""

    def __init__(self, options: Options) -> None:
        self._plan = plan_for(options)
        self._result = configure.preview(self._plan)

    @property
    def document(self) -> Document:
        """What `configure --json` printed when the plan was made, or once it has been applied."""
        return document(self._result)


def detect(options: Options | None = None) -> Document:
    """Find the cards, the ROCm installs and the status of each card. Writes nothing."""
    return plan(options).document


def plan(options: Options | None = None) -> Plan:
    """Work out what this host needs. Writes nothing."""
    return Plan(options or Options())


def apply(plan: Plan) -> Document:
    """Write a plan, as `configure --write-env` does. It never tunes."""
    if not plan._plan.cards:
        raise NoGpu("there is no usable AMD GPU to write for", "see the plan's findings, or give `arch`")
    result = configure.write(plan._plan, Listener())
    forget_gone(result)
    plan._result = replace(result, written=())
    return document(result)


def check(options: Options | None = None, *, log: StrPath | None = None) -> Document:
    """Check whether the config is still right. The answer is the document's `exit_code`. Writes nothing."""
    return document(check_job.check(options or Options(), _text(log)))


def undo(options: Options | None = None, *, all: bool = False) -> Document:
    """Take back the last write or `all` of them; only to an engine, config or output that is named."""
    return document(undo_job.undo(options or Options(), Listener(), everything=all))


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
    min_gain: float = MIN_GAIN,
    budget: float = BUDGET,
) -> Document:
    """Make a table for each card that has none. The arguments are the options of `tune-missing`."""
    counts = tokens if isinstance(tokens, str) else ",".join(map(str, tokens))
    request = TuneRequest(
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
    return document(tune_job.tune(options or Options(), request, Listener()))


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
    request = BenchRequest(tokens=tokens, runs=runs, dry_run=dry_run, url=url, arm=arm)
    return document(bench_job.bench(options or Options(), request, Listener()))


def optimize(
    options: Options | None = None,
    *,
    tokens: Sequence[int] = (),
    runs: int | None = None,
    budget: float = BUDGET,
    dry_run: bool = False,
    tuner: StrPath | None = None,
) -> Document:
    """Measure the best table and the speed switches that suit, and write what wins. It asks nothing."""
    request = optimize_job.OptimizeRequest(tokens, runs, budget, dry_run, _text(tuner))
    return document(optimize_job.optimize(options or Options(), request, Listener()))


def report(options: Options | None = None, *, output: StrPath | None = None) -> Document:
    """Write a redacted copy of what was read. The archive is the document's `written`."""
    return report_job.report(options or Options(), Listener(), output)


def list_tables(options: Options | None = None) -> Document:
    """List every table that can be found, as the document's `files`."""
    return document(review.list_tables(options or Options()))


def check_tables(options: Options | None = None, *, files: Sequence[StrPath]) -> Document:
    """Say whether the engine would take these files, and gain from them."""
    return document(table_checks.check_tables(options or Options(), files))


def add_table(options: Options | None = None, *, file: StrPath, from_rocm: StrPath | None = None) -> Document:
    """Keep a table, or all that a folder holds, in the user's library."""
    return document(keep.add_table(options or Options(), Listener(), file, from_rocm))


def use_table(options: Options | None = None, *, table: StrPath) -> Document:
    """Choose a table, by its id or its file, from the next write on."""
    return document(keep.use_table(options or Options(), Listener(), table))


def remove_table(options: Options | None = None, *, table: str) -> Document:
    """Drop the kept table with this id, if no config uses it."""
    return document(remove.remove_table(options or Options(), Listener(), table))


def export_table(options: Options | None = None, *, folder: StrPath) -> Document:
    """Write the table in use and `PR.md`, as a contribution to Strata."""
    return document(export.export_table(options or Options(), Listener(), folder))


def _text(path: StrPath | None) -> str | None:
    return None if path is None else str(path)

"""Finding the fastest table and switches on the user's own engine, and writing them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import msgspec
from msgspec import structs

from strata_setup.actions import configure
from strata_setup.actions.bench import require_startable, require_used_cards, server_command
from strata_setup.actions.document import OptimizeInfo, TrialInfo
from strata_setup.actions.result import Result, for_user
from strata_setup.actions.tune import tune_before_write
from strata_setup.benchmark import arms, results, run, search, statistics, trial_messages, trials
from strata_setup.benchmark.config import Secrets
from strata_setup.benchmark.errors import BenchFailed, BenchRefused
from strata_setup.benchmark.request import BenchRequest
from strata_setup.benchmark.search import TABLE, NextStart, Trial
from strata_setup.engine.launch import started_document
from strata_setup.engine.switches import Bundle
from strata_setup.errors import WRITE, BadInput, Exit, Interrupted, SetupError
from strata_setup.facts.host import gather_host, open_host
from strata_setup.findings import Finding, of_failure
from strata_setup.listener import Listener
from strata_setup.options import Options
from strata_setup.planner.plan import TargetPlan, with_todays_settings
from strata_setup.planner.switches import platform_of, worth_a_trial
from strata_setup.planning import HostPlan, plan_again, plan_from
from strata_setup.state.results import Comparison, Search, TrialStart, Winners
from strata_setup.tuner.tasks import BUDGET, TuneRequest
from strata_setup.writer import files

_BY_HAND = "set the switches yourself, and compare with `strata-setup bench --url URL`"
_RESUME = "run it again: finished starts are kept"


class OptimizeRequest(NamedTuple):
    """The options of `optimize`, named as its flags."""

    tokens: Sequence[int] = ()
    runs: int | None = None
    budget: float = BUDGET  # of the built-in tuner, if a table must be made
    dry_run: bool = False
    tuner: str | None = None

    def validate(self) -> None:
        """Raise `BadInput` unless the options make sense. A program may have passed anything."""
        BenchRequest(self.tokens, self.runs).validate()
        self.tuning.validate()

    @property
    def tuning(self) -> TuneRequest:
        return TuneRequest(tuner=self.tuner, budget=self.budget)


class Outcome(NamedTuple):
    """What a search came to."""

    trials: Sequence[Trial]
    gain: float  # of the winner over the first settings
    rows: Sequence[Comparison]  # the same for each kind of request


@dataclass(frozen=True)
class _Job:
    """What every step of one search needs."""

    request: OptimizeRequest
    listener: Listener
    plan: HostPlan
    target: TargetPlan
    original: Mapping[str, Any]  # all that is in its run config
    starts: list[TrialStart] = field(default_factory=list)  # so far

    @property
    def timing(self) -> BenchRequest:
        """What to time at each start."""
        further = [bundle.tokens for bundle in self.target.bundles if bundle.tokens]
        return BenchRequest(sorted(set(self.request.tokens or (*trials.SIZES, *further))), self.request.runs)

    @property
    def terms(self) -> str:
        return trials.terms_of(self.target, self.original, self.timing)

    @property
    def bundles(self) -> list[Bundle]:
        """The bundles to try. The first start shows the defaults best."""
        phrases = self.starts[0].phrases if self.starts else self.target.logged_phrases
        return worth_a_trial(self.target.bundles, phrases)

    @property
    def names(self) -> list[str]:
        """The trials, in their order."""
        return [TABLE] * trials.has_table_to_try(self.target) + [bundle.name for bundle in self.bundles]

    def env_of(self, name: str) -> dict[str, str]:
        return next((bundle.env for bundle in self.bundles if bundle.name == name), {})


def can_optimize(plan: HostPlan) -> bool:
    """Tell whether a switch is left to try, on a server that we know how to start, and may."""
    return plan.has_card and any(
        target.untried_bundles and not _refusal(plan, target) for target in plan.targets
    )


def optimize(options: Options, request: OptimizeRequest, listener: Listener) -> Result[Outcome]:
    """Try the best table and each bundle that suits, and write what won.

    Raises `SetupError` where it could not.
    """
    request.validate()
    if options.output:
        raise BadInput("optimize writes the run config, so it takes no --output")
    options = replace(options, on=False, off=False)
    if not request.dry_run:
        configure.plan_to_write(options, listener)
    job = _open(options, request, listener)
    require_used_cards(job.target)
    names = list(dict.fromkeys([TABLE] * _needs_tuning(job.target) + job.names))
    if not (names and job.target.cards):
        return _nothing_to_try(job)
    refusal = _refusal(job.plan, job.target)
    if not request.dry_run:
        _require_ready(job, refusal)
    listener.say(f"Optimizing {job.target.file}.")
    trial_messages.announce(listener, job.target, names, job.timing.tokens, len(job.starts))
    if request.dry_run or not listener.confirm("Optimize now?"):
        info = _info(job, None)
        info["trials"] = [TrialInfo(name=name, env=job.env_of(name)) for name in names]
        warnings = [of_failure(refusal)._replace(level="warning")] if refusal else []
        return Result(plan_again(job.plan), for_user(job.plan, warnings), keys={"optimize": info})
    job, findings = _tune(job) if _needs_tuning(job.target) else (job, [])
    if not job.names:
        return _nothing_to_try(job, findings)
    try:
        return _conclude(job, _search(job), findings)
    except BenchFailed as failure:
        raise failure.for_user(Secrets(job.original, job.target.shell).hide) from None
    except KeyboardInterrupt:
        raise Interrupted("optimize was interrupted", _RESUME) from None
    finally:
        listener.progress(None)


def _open(options: Options, request: OptimizeRequest, listener: Listener) -> _Job:
    """Plan one run config from the files as they are. A table that lost before gets another chance."""
    host = open_host(options)
    facts = gather_host(host, options)
    plan = plan_from(host, replace(facts, benchmarks=structs.replace(facts.benchmarks, beaten={})))
    target = min(plan.targets, key=lambda target: _rank(plan, target))
    if len(plan.targets) > 1:  # planned alone, it leaves the tables of the others as they are
        listener.say("One run optimizes one run config. To choose it, give --config.")
        return _open(replace(options, config=target.file.argument), request, listener)
    job = _Job(request, listener, plan, target, started_document(target.config) if target.config else {})
    earlier = target.last_search
    return replace(job, starts=list(earlier.starts)) if earlier and earlier.terms == job.terms else job


def _reopen(job: _Job) -> _Job:
    return _open(job.plan.options, job.request, job.listener)


def _rank(plan: HostPlan, target: TargetPlan) -> tuple[bool, bool, bool]:
    """Put those targets first that have something to try, no obstacle, and something that was never tried."""
    names = {bundle.name for bundle in worth_a_trial(target.bundles, target.logged_phrases)}
    names |= {TABLE} if trials.has_table_to_try(target) or _needs_tuning(target) else set()
    return not names, bool(_refusal(plan, target)), names <= set(target.dropped_trials)


def _needs_tuning(target: TargetPlan) -> bool:
    return any(card.state == "missing" for card in target.cards)


def _nothing_to_try(job: _Job, more: Iterable[Finding] = ()) -> Result[Outcome]:
    plan = plan_again(job.plan)
    exit_code = plan.exit_code(strict=False, judges=True)
    findings = [*plan.findings, *more, *([] if exit_code else [trial_messages.nothing_to_try(job.target)])]
    info = _info(job, Outcome([], 1.0, []))
    return Result(
        plan, for_user(plan, findings), exit_code, written=job.listener.written, keys={"optimize": info}
    )


def _refusal(plan: HostPlan, target: TargetPlan) -> BenchRefused | None:
    """Return why we cannot or may not start the engine as it runs today."""
    try:
        server_command(plan, target, _BY_HAND)
    except BenchRefused as refusal:
        return refusal
    if card := next((card for card in target.cards if card.logged), None):
        return BenchRefused(
            f"{card.arch}'s table is set outside the config, as in a unit, so our starts would lack it",
            f"set {card.library.blas.variable} in this shell as it is set there, and run again",
        )
    if not target.before.starts:
        return BenchRefused("with today's settings the engine lacks a library, and will not start", WRITE)
    return arms.risk_of_reset(target)


def _require_ready(job: _Job, refusal: BenchRefused | None) -> None:
    """Fail now, and not after an hour, if today's settings cannot be measured or the winners not written."""
    if refusal:
        raise refusal
    require_startable(job.plan, job.target)
    files.validate([files.replacement(job.target.file, b"")])


def _tune(job: _Job) -> tuple[_Job, list[Finding]]:
    """Make the tables that are missing. If that fails, the switches can still be tried."""
    try:
        _, findings = tune_before_write(job.plan, job.request.tuning, job.listener, ask=False)
    except (Interrupted, BadInput):
        raise
    except SetupError as failure:
        return job, [trial_messages.not_tuned(failure)]
    return _reopen(job), findings


def _search(job: _Job) -> Outcome:
    """Start the server until every trial has its verdict.

    Each start is stored, for a later run to go on from.
    """
    command = server_command(job.plan, job.target, _BY_HAND)
    with run.private_folder() as folder:
        launcher = run.Launcher(job.target, command, job.original, folder, job.listener)
        if TABLE in job.names:
            launcher.planned_settings()  # which may refuse
        while isinstance(step := search.review(job.names, job.starts), NextStart):
            start = trials.start_with(launcher, job.target, step, job.bundles, job.timing, job.starts)
            job.starts.append(start)
            _store_search(job, job.target.dropped_trials, job.starts)
            speed = f"{search.level(start.result.series):,.0f} tok/s" if start.result else "failed"
            title = " + ".join(step.trials) or arms.TITLES["today"]
            job.listener.say(f"{title}: {speed}", label=f"  Start {len(job.starts)}, ")
    kept = [trial.name for trial in step if trial.kept]
    before, after = (side[-1] for side in search.comparable([], kept, job.starts))
    rows = statistics.compare_series(before, after) if kept else []
    return Outcome(step, round(search.level(after) / search.level(before), 3), rows)


def _conclude(job: _Job, outcome: Outcome, more: Iterable[Finding]) -> Result[Outcome]:
    """Write the winners, and remember the losers. The figures are shown whatever has become of the files."""
    findings = [*more, *trial_messages.on_search(job.target, outcome.trials, job.starts)]
    written, exit_code = Result[None](job.plan), Exit.OK
    try:
        written = _write(job, [trial.name for trial in outcome.trials if trial.kept])
        for table in (trial for trial in outcome.trials if trial.name == TABLE):
            job.listener.wrote(results.store_table(job.plan, job.target, table, job.starts))
        _store_search(job, [trial.name for trial in outcome.trials if not trial.kept], starts=[])
        plan = plan_again(job.plan)
    except SetupError as failure:
        plan, exit_code = written.plan, Exit.FAILED
        findings.append(of_failure(failure))
    on_the_host = for_user(plan, written.plan.findings)
    on_the_write = [finding for finding in written.findings if finding not in on_the_host]
    return Result(
        plan,
        [*for_user(plan, findings), *on_the_write],
        exit_code,
        done=written.done,
        written=job.listener.written,
        before=written.before,
        items=[outcome],
        keys={"optimize": _info(job, outcome)},
    )


def _store_search(job: _Job, dropped: Sequence[str], starts: Sequence[TrialStart]) -> None:
    platform = platform_of(job.target)
    entry = Search(platform=platform, dropped=list(dropped), terms=job.terms, starts=list(starts))
    job.listener.wrote(results.store_search(job.plan, job.target, entry))


def _write(job: _Job, kept: Sequence[str]) -> Result[None]:
    """Write what won as one change, if the host is still the one that was measured."""
    now = _reopen(job)
    if now.terms != job.terms:
        raise SetupError(
            f"{job.target.file} or its engine changed meanwhile, so nothing was written", "run again"
        )
    target = now.target
    if not (kept or target.lapsed):
        return Result(now.plan)
    if TABLE not in kept and trials.changes_kernels(target):
        target = with_todays_settings(target)
    env = dict(target.winners.env) if target.winners else {}
    env |= {name: value for trial in kept for name, value in job.env_of(trial).items()}
    target = replace(target, winners=Winners(platform=platform_of(target), env=env) if env else None)
    return configure.write(replace(now.plan, targets=[target]), job.listener)


def _info(job: _Job, outcome: Outcome | None) -> OptimizeInfo:
    rows = outcome.rows if outcome else ()
    return OptimizeInfo(
        config=str(job.target.config.path) if job.target.config else None,
        gain=outcome.gain if outcome else None,
        trials=[
            TrialInfo(
                name=trial.name,
                env=job.env_of(trial.name),
                gain=trial.gain,
                verdict=trial.verdict,
                kept=trial.kept,
            )
            for trial in (outcome.trials if outcome else ())
        ],
        starts=len(job.starts),
        prompt=msgspec.to_builtins([row for row in rows if row.tokens]),
        decode=msgspec.to_builtins(next((row for row in rows if not row.tokens), None)),
    )

"""Did the tables make the user's engine faster, and by how much?"""

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from strata_setup.actions.document import ArmInfo, BenchInfo, SpeedInfo, StartInfo
from strata_setup.actions.result import Result, for_user
from strata_setup.benchmark import arms, messages, run, server, statistics
from strata_setup.benchmark.arms import ARMS, TITLES
from strata_setup.benchmark.client import address_of
from strata_setup.benchmark.config import Secrets
from strata_setup.benchmark.errors import BenchFailed, BenchRefused
from strata_setup.benchmark.request import BenchRequest
from strata_setup.benchmark.run import PreparedArm
from strata_setup.engine.log import Start
from strata_setup.errors import TUNE, BadInput, Exit, SetupError
from strata_setup.facts.host import HostFacts, gather_host, open_host
from strata_setup.findings import Finding, error, of_failure
from strata_setup.host import users
from strata_setup.host.paths import HostPath
from strata_setup.host.process import interruptible
from strata_setup.listener import Listener
from strata_setup.options import Options
from strata_setup.planner.plan import TargetPlan
from strata_setup.planning import Plan, plan_again, plan_from
from strata_setup.state.ledger import key
from strata_setup.state.load import read_benchmarks
from strata_setup.state.results import Arm, ArmResult, Benchmark, Benchmarks
from strata_setup.writer.files import stored
from strata_setup.writer.transaction import new_files_owner, transaction

# A dry run yields the prepared arms. Any other yields its arms, plain first, and then their comparison.
BenchItem = PreparedArm | ArmResult | Benchmark
_FOLDER = "strata-bench-"
_BY_URL = "start the server yourself, and measure it with `strata-setup bench --url URL --arm plain|table`"


@dataclass(frozen=True)
class _Job:
    """What every step of one benchmark needs."""

    request: BenchRequest
    listener: Listener
    plan: Plan  # as things stand
    today: TargetPlan  # that plan's target which is to be measured
    target: TargetPlan  # the same target, planned with its tables in use
    original: Mapping[str, Any]  # all that is in its run config


def can_bench(plan: Plan) -> bool:
    """Tell whether there is a table to compare, and a server that we know how to start, and may."""

    def is_ready(target: TargetPlan) -> bool:
        has_table = any(
            card.slower or (card.table and card.state in ("matched", "off")) for card in target.cards
        )
        return has_table and bool(server.find_command(plan.host, target)) and not arms.risk_of_reset(target)

    return plan.has_card and any(map(is_ready, plan.targets))


def bench(options: Options, request: BenchRequest, listener: Listener) -> Result[BenchItem]:
    """Measure the engine without and with its tables. Raises `SetupError` where it could not."""
    request.validate()
    options = replace(options, on=False, off=False)
    host = open_host(options)
    facts = gather_host(host, options)
    plan = plan_from(host, facts)
    today, target = _choose_target(plan, _plan_with_tables(plan, facts))
    devices = target.devices
    if unused := [device for device in devices.selected if devices.has_config and device not in devices.used]:
        message = f"bench measures the cards that the config uses, and {unused[0]} is not one of them"
        raise BadInput(message, 'change "gpu" in the config, or leave --gpu out')
    # A server in a container may have cards and tables that we know nothing of.
    is_unknown_server = request.url and not (target.config and target.cards)
    if not arms.tuned_cards(target) and not is_unknown_server:
        return _nothing_to_compare(plan)
    original = target.config.path.read_json() if target.config else {}
    job = _Job(request, listener, plan, today, target, original)
    try:
        return _bench_running_server(job, request.url) if request.url else _bench_own_server(job)
    except BenchFailed as failure:
        raise failure.for_user(Secrets(original, target.shell).hide) from None
    finally:
        listener.progress(None)


def _plan_with_tables(plan: Plan, facts: HostFacts) -> Plan:
    """Plan with every table in use, even one that is switched off or was measured slower."""
    needs_on = any(map(arms.needs_switching_on, plan.cards))
    if not needs_on and not facts.benchmarks.results:
        return plan
    options = replace(facts.options, on=needs_on)
    return plan_from(plan.host, replace(facts, options=options, benchmarks=Benchmarks()))


def _choose_target(plan: Plan, with_tables: Plan) -> tuple[TargetPlan, TargetPlan]:
    """Return the first target that can be measured, from each of the two plans."""
    pairs = zip(plan.targets, with_tables.targets, strict=True)
    return min(
        pairs, key=lambda pair: (not arms.tuned_cards(pair[1]), not server.find_command(plan.host, pair[1]))
    )


def _nothing_to_compare(plan: Plan) -> Result[BenchItem]:
    if not plan.cards:
        return Result(plan, for_user(plan, plan.findings), Exit.NO_GPU)
    fix = TUNE if any(card.state == "missing" for card in plan.cards) else None
    no_table = error("bench-no-table", "No card has a table, so there is nothing to compare.", fix)
    return Result(plan, for_user(plan, [*plan.findings, no_table]), Exit.UNTUNED)


def _bench_own_server(job: _Job) -> Result[BenchItem]:
    """Start the server once for each arm, and compare the two."""
    target, request = job.target, job.request.with_sizes_for(job.target)
    if not target.config:
        raise BenchRefused("there is no run config to start the server from", f"give --config, or {_BY_URL}")
    if not (command := server.find_command(job.plan.host, target)):
        raise BenchRefused(
            f"found neither a checkout's server nor the Terminal for {target.config.path}", _BY_URL
        )
    if request.dry_run:
        _announce(job, "This would start the server twice, without the table and with it.", request)
        folder = Path(tempfile.gettempdir(), f"{_FOLDER}XXXXXXXX")
        return _dry_run(job, run.prepare_arms(target, command, job.original, folder))
    if not job.plan.has_card:
        raise BadInput("bench runs the engine, so it takes neither --root nor --arch", "add --dry-run")
    if users.is_root() and (owner := os.stat(target.config.path.local).st_uid):
        raise BenchRefused("as root, the server would leave root's files behind", f"run as user {owner}")
    _require_ready(job, uses_table=True)
    server.refuse_if_running(target)
    with interruptible(), tempfile.TemporaryDirectory(prefix=_FOLDER) as name:
        plain_arm, table_arm = run.prepare_arms(target, command, job.original, Path(name))
        what = "This starts the server twice, without the table and with it, and takes about 5 to 15 minutes."
        _announce(job, what, request)
        if not job.listener.confirm("Measure now?"):
            return _result(job, _info(job))
        server.refuse_if_running(target)
        plain, _ = run.measure_own_server(target, plain_arm, request, None, job.listener)
        server.refuse_if_running(target)
        table, start = run.measure_own_server(target, table_arm, request, plain.series, job.listener)
    return _conclude(job, {"plain": plain, "table": table}, start)


def _bench_running_server(job: _Job, url: str) -> Result[BenchItem]:
    """Measure one arm on the user's server, and compare it with the other if that is stored."""
    arm, other = ARMS if job.request.arm == "plain" else ARMS[::-1]
    address, target, request = address_of(url), job.target, job.request.with_sizes_for(job.target)
    if request.dry_run:
        _announce(job, f"This would measure the server at {address}, and start nothing.", request)
        return _dry_run(job, [])
    _require_ready(job, uses_table=arm == "table")
    client, health = server.connect(address, job.original, target.shell)
    findings = []
    earlier = job.plan.benchmarks.arms.get(key(target.file), {}).get(other)
    if earlier and earlier.conditions == target.conditions and job.request.can_repeat(earlier.series, health):
        request = request._replace(tokens=earlier.series.script.asked, runs=earlier.series.script.runs)
    elif earlier:
        earlier, findings = None, [messages.arm_lapsed(other)]
    _announce(
        job, f"This measures the server at {address} with {TITLES[arm]}, and takes a few minutes.", request
    )
    if not job.listener.confirm("Measure now?"):
        return _result(job, _info(job))
    other_arm = earlier.series if earlier else None
    measured, start = run.measure_running_server(
        target, arm, client, health, request, other_arm, job.listener
    )
    results = {arm: measured}
    if earlier:
        results[other] = earlier
    else:
        findings.append(messages.waiting_for(target, other))
    return _conclude(job, results, start if arm == "table" else None, findings)


def _announce(job: _Job, what: str, request: BenchRequest) -> None:
    if config := job.target.config:
        hint = " For another run config, give --config." if len(job.plan.targets) > 1 else ""
        job.listener.say(f"Measuring {config.path}.{hint}")
    timed = f"prompts of {', '.join(map(messages.label, request.tokens))} tokens, and decoding"
    times = "once" if request.samples == 1 else f"{request.samples} times"
    job.listener.say(f"{what} It times {timed}, each at least {times}.")


def _dry_run(job: _Job, prepared: Sequence[PreparedArm]) -> Result[BenchItem]:
    info, risk = _info(job), arms.risk_of_reset(job.target)
    info["starts"] = [
        StartInfo(arm=start.arm, command=start.command, cwd=start.cwd, changes=start.changes)
        for start in prepared
    ]
    return _result(job, info, prepared, [of_failure(risk)._replace(level="warning")] if risk else [])


def _require_ready(job: _Job, *, uses_table: bool) -> None:
    """Fail now, and not after minutes of work, if the table is unsafe or the result could not be stored."""
    if uses_table and (risk := arms.risk_of_reset(job.target)):
        raise risk
    read_benchmarks(job.plan.state)
    new_files_owner(job.plan)


def _conclude(
    job: _Job, results: Mapping[Arm, ArmResult], table_start: Start | None, more: Iterable[Finding] = ()
) -> Result[BenchItem]:
    """Compare the arms if there are two, and store what was measured."""
    doubts = [messages.unproven(arm, result.doubt) for arm, result in results.items() if result.doubt]
    findings = [*doubts, *more, *messages.on_series(next(iter(results.values())).series)]
    items: list[BenchItem] = [results[arm] for arm in ARMS if arm in results]
    benchmark = None
    if len(results) == len(ARMS):
        plain, table = results["plain"], results["table"]
        benchmark = statistics.compare_arms(plain, table)
        items.append(benchmark)
        findings += messages.on_result(job.target, benchmark, plain.series, table.series, table_start)
        findings += messages.not_in_use(job.today, job.target, benchmark)
    info = _info(job, benchmark)
    info["arms"] = {arm: _arm_info(result) for arm, result in results.items()}
    try:
        written = _store(job, None if doubts else benchmark, results if job.request.url else {})
    except SetupError as failure:  # the figures are still worth showing
        return replace(_result(job, info, items, [*findings, of_failure(failure)]), exit_code=Exit.FAILED)
    return _result(job, info, items, findings, written)


def _store(job: _Job, benchmark: Benchmark | None, results: Mapping[Arm, ArmResult]) -> list[HostPath]:
    """Add a comparison, and the arms that a later run may need, to `bench.json`. Return what changed."""
    state, name = job.plan.state, key(job.target.file)
    with transaction(job.plan) as opened:
        known = read_benchmarks(state)
        if benchmark:
            known = msgspec.structs.replace(known, results={**known.results, name: benchmark})
        if results:
            known = msgspec.structs.replace(known, arms={**known.arms, name: dict(results)})
        written = opened.replace_all([stored(state.benchmarks, known)])
        job.listener.wrote(written)
    return written


def _result(
    job: _Job,
    info: BenchInfo,
    items: Sequence[BenchItem] = (),
    findings: Iterable[Finding] = (),
    written: Sequence[HostPath] = (),
) -> Result[BenchItem]:
    plan = plan_again(job.plan) if written else job.plan
    return Result(plan, for_user(plan, findings), written=written, items=items, keys={"bench": info})


def _info(job: _Job, benchmark: Benchmark | None = None) -> BenchInfo:
    """Return the keys that the JSON's `bench` always has."""
    return BenchInfo(
        config=str(job.target.config.path) if job.target.config else None,
        prompt=msgspec.to_builtins(benchmark.prompt) if benchmark else [],
        decode=msgspec.to_builtins(benchmark.decode) if benchmark else None,
    )


def _arm_info(result: ArmResult) -> ArmInfo:
    series = result.series
    return ArmInfo(
        measured=result.measured,
        proven=not result.doubt,
        engine_version=series.engine_version,
        expert_slots=series.expert_slots,
        discarded=series.discarded,
        speeds=[
            SpeedInfo(
                tokens=tokens,
                median=speed.median,
                samples=speed.samples,
                requests=speed.requests or len(speed.samples),
            )
            for tokens, speed in statistics.summaries(series)
        ],
    )

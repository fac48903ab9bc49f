"""Did the tables make the user's engine faster, and by how much?"""

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs

from strata_setup.actions.document import ArmInfo, BenchInfo, GainsInfo, SpeedInfo, StartInfo
from strata_setup.actions.result import Result, for_user
from strata_setup.benchmark import arms, messages, results, run, server, statistics
from strata_setup.benchmark.arms import ARMS, TITLES
from strata_setup.benchmark.client import address_of
from strata_setup.benchmark.config import Secrets
from strata_setup.benchmark.errors import BenchFailed, BenchRefused
from strata_setup.benchmark.request import BenchRequest
from strata_setup.benchmark.run import Launcher, PreparedArm
from strata_setup.benchmark.server import ServerCommand
from strata_setup.engine.launch import started_document
from strata_setup.engine.log import Start
from strata_setup.errors import TUNE, BadInput, Exit, SetupError
from strata_setup.facts.host import HostFacts, gather_host, open_host
from strata_setup.findings import Finding, error, of_failure
from strata_setup.host import users
from strata_setup.listener import Listener
from strata_setup.options import Options
from strata_setup.planner.plan import TargetPlan
from strata_setup.planning import HostPlan, plan_again, plan_from
from strata_setup.state.ledger import key
from strata_setup.state.results import Arm, ArmResult, Benchmark, Benchmarks

# A dry run yields the prepared arms. Any other yields its arms, plain first, and then their comparison;
# and then, if the engine runs another table today, the comparison with that.
BenchItem = PreparedArm | ArmResult | Benchmark
_BY_URL = "start the server yourself, and measure it with `strata-setup bench --url URL --arm plain|table`"


@dataclass(frozen=True)
class _Job:
    """What every step of one benchmark needs."""

    request: BenchRequest
    listener: Listener
    plan: HostPlan  # as things stand
    today: TargetPlan  # that plan's target which is to be measured
    target: TargetPlan  # the same target, planned with its tables in use
    original: Mapping[str, Any]  # all that is in its run config


def can_bench(plan: HostPlan) -> bool:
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
    require_used_cards(target)
    # A server in a container may have cards and tables that we know nothing of.
    is_unknown_server = request.url and not (target.config and target.cards)
    if not arms.tuned_cards(target) and not is_unknown_server:
        if risk := arms.risk_of_reset(target):  # which is why it gets none
            raise risk
        return _nothing_to_compare(plan)
    original = started_document(target.config) if target.config else {}
    job = _Job(request, listener, plan, today, target, original)
    try:
        return _bench_running_server(job, request.url) if request.url else _bench_own_server(job)
    except BenchFailed as failure:
        raise failure.for_user(Secrets(original, target.shell).hide) from None
    finally:
        listener.progress(None)


def _plan_with_tables(plan: HostPlan, facts: HostFacts) -> HostPlan:
    """Plan with every table in use, even one that is switched off or was measured slower."""
    needs_on = any(map(arms.needs_switching_on, plan.cards))
    if not needs_on and facts.benchmarks == Benchmarks():
        return plan
    options = replace(facts.options, on=needs_on)
    return plan_from(plan.host, replace(facts, options=options, benchmarks=Benchmarks()))


def _choose_target(plan: HostPlan, with_tables: HostPlan) -> tuple[TargetPlan, TargetPlan]:
    """Return the first target that can be measured, from each of the two plans."""
    pairs = zip(plan.targets, with_tables.targets, strict=True)
    return min(
        pairs, key=lambda pair: (not arms.tuned_cards(pair[1]), not server.find_command(plan.host, pair[1]))
    )


def _nothing_to_compare(plan: HostPlan) -> Result[BenchItem]:
    if not plan.cards:
        return Result(plan, for_user(plan, plan.findings), Exit.NO_GPU)
    fix = TUNE if any(card.state == "missing" for card in plan.cards) else None
    no_table = error("bench-no-table", "No card has a table, so there is nothing to compare.", fix)
    return Result(plan, for_user(plan, [*plan.findings, no_table]), Exit.UNTUNED)


def require_used_cards(target: TargetPlan) -> None:
    """Raise `BadInput` if `--gpu` names a card that the engine would not run on."""
    devices = target.devices
    if unused := [device for device in devices.selected if devices.has_config and device not in devices.used]:
        message = f"this measures the cards that the config uses, and {unused[0]} is not one of them"
        raise BadInput(message, 'change "gpu" in the config, or leave --gpu out')


def server_command(plan: HostPlan, target: TargetPlan, fix: str) -> ServerCommand:
    """Return the command that starts a target's server. `fix` is for a user whose server we cannot start."""
    if not target.config:
        raise BenchRefused("there is no run config to start the server from", f"give --config, or {fix}")
    if not (command := server.find_command(plan.host, target)):
        raise BenchRefused(
            f"found neither a checkout's server nor the Terminal for {target.config.path}", fix
        )
    return command


def require_startable(plan: HostPlan, target: TargetPlan) -> None:
    """Fail now, and not after minutes of work, if the server may not start or no result be stored."""
    if not plan.has_card:
        raise BadInput("this runs the engine, so it takes neither --root nor --arch", "add --dry-run")
    if users.is_root() and target.config and (owner := os.stat(target.config.path.local).st_uid):
        raise BenchRefused("as root, the server would leave root's files behind", f"run as user {owner}")
    if risk := arms.risk_of_reset(target):
        raise risk
    results.require_storable(plan)
    server.refuse_if_running(target)


def _bench_own_server(job: _Job) -> Result[BenchItem]:
    """Start the server once for each arm, and compare them."""
    target, request = job.target, job.request.with_sizes_for(job.target)
    command = server_command(job.plan, target, _BY_URL)
    todays = [arms.todays_settings(job.today)] if arms.runs_another_table(target) else []
    starts, minutes = "twice, without the table and with it", "5 to 15"
    if todays:
        starts, minutes = "three times, without the table, with it, and with today's", "8 to 22"
    if request.dry_run:
        _announce(job, f"This would start the server {starts}.", request)
        folder = Path(tempfile.gettempdir(), f"{run.FOLDER_PREFIX}XXXXXXXX")
        launcher = Launcher(target, command, job.original, folder, job.listener)
        return _dry_run(job, [launcher.prepare(arm) for arm in (*launcher.planned_settings(), *todays)])
    require_startable(job.plan, target)
    with run.private_folder() as folder:
        launcher = Launcher(target, command, job.original, folder, job.listener)
        without, with_it = launcher.planned_settings()
        _announce(job, f"This starts the server {starts}, and takes about {minutes} minutes.", request)
        if not job.listener.confirm("Measure now?"):
            return Result(job.plan, keys={"bench": _info(job)})
        plain, _ = launcher.measure(without, request, None)
        table, start = launcher.measure(with_it, request, plain.series)
        today = launcher.measure(todays[0], request, table.series)[0] if todays else None
    return _conclude(job, {"plain": plain, "table": table}, start, today=today)


def _bench_running_server(job: _Job, url: str) -> Result[BenchItem]:
    """Measure one arm on the user's server, and compare it with the other if that is stored."""
    arm, other = ARMS if job.request.arm == "plain" else ARMS[::-1]
    address, target, request = address_of(url), job.target, job.request.with_sizes_for(job.target)
    if request.dry_run:
        _announce(job, f"This would measure the server at {address}, and start nothing.", request)
        return _dry_run(job, [])
    if arm == "table" and (risk := arms.risk_of_reset(target)):
        raise risk
    results.require_storable(job.plan)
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
        return Result(job.plan, keys={"bench": _info(job)})
    other_arm = earlier.series if earlier else None
    measured, start = run.measure_running_server(
        target, arm, client, health, request, other_arm, job.listener
    )
    both = {arm: measured}
    if earlier:
        both[other] = earlier
    else:
        findings.append(messages.waiting_for(target, other))
    return _conclude(job, both, start if arm == "table" else None, findings)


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
        StartInfo(arm=start.settings.arm, command=start.command, cwd=start.cwd, changes=start.changes)
        for start in prepared
    ]
    findings = [of_failure(risk)._replace(level="warning")] if risk else []
    return Result(job.plan, for_user(job.plan, findings), items=prepared, keys={"bench": info})


def _conclude(
    job: _Job,
    measured: Mapping[Arm, ArmResult],
    table_start: Start | None,
    more: Iterable[Finding] = (),
    today: ArmResult | None = None,
) -> Result[BenchItem]:
    """Compare the arms if there are several, and store what was measured."""
    unproven = [messages.unproven(arm, result.doubt) for arm, result in measured.items() if result.doubt]
    findings = [*unproven, *more, *messages.on_series(next(iter(measured.values())).series)]
    items: list[BenchItem] = [measured[arm] for arm in ARMS if arm in measured]
    benchmark = over_today = None
    if len(measured) == len(ARMS):
        plain, table = measured["plain"], measured["table"]
        benchmark = _compare(job, plain, table)
        over_today = _compare(job, today, table) if today else None
        items += filter(None, [benchmark, over_today])
        findings += messages.on_result(job.target, benchmark, plain.series, table.series, table_start)
    if over_today and over_today.shows_a_loss:
        findings.append(messages.beaten(over_today))
    elif benchmark:
        findings += messages.not_in_use(job.today, job.target, benchmark)
    info = _info(job, benchmark)
    info["arms"] = {arm: _arm_info(result) for arm, result in measured.items()}
    if over_today:
        info["today"] = _gains(over_today)
    plan, exit_code = job.plan, Exit.OK
    try:  # the figures are worth showing, whatever has happened to the files meanwhile
        _store(job, None if unproven else benchmark, over_today, measured)
        plan = plan_again(plan)
    except SetupError as failure:
        findings.append(of_failure(failure))
        exit_code = Exit.FAILED
    if benchmark:
        now = next((target for target in plan.targets if target.file == job.today.file), job.today)
        findings += messages.on_loss(now, benchmark)
    written = job.listener.written
    return Result(
        plan, for_user(plan, findings), exit_code, written=written, items=items, keys={"bench": info}
    )


def _compare(job: _Job, before: ArmResult, after: ArmResult) -> Benchmark:
    return statistics.compare_arms(before, after, arms.doubts(job.target, before.series, after.series))


def _store(
    job: _Job, benchmark: Benchmark | None, over_today: Benchmark | None, measured: Mapping[Arm, ArmResult]
) -> None:
    """Keep the comparisons that are evidence, and the arms that a later run may need."""
    name = key(job.target.file)

    def change(known: Benchmarks) -> Benchmarks:
        if benchmark and benchmark.is_evidence:
            beaten = over_today.conditions if over_today and over_today.shows_a_loss else None
            known = structs.replace(
                known,
                results=results.with_entry(known.results, name, benchmark),
                beaten=results.with_entry(known.beaten, name, beaten),
            )
        return structs.replace(known, arms={**known.arms, name: dict(measured)}) if job.request.url else known

    job.listener.wrote(results.store(job.plan, change))


def _gains(benchmark: Benchmark | None) -> GainsInfo:
    return GainsInfo(
        prompt=msgspec.to_builtins(benchmark.prompt) if benchmark else [],
        decode=msgspec.to_builtins(benchmark.decode) if benchmark else None,
    )


def _info(job: _Job, benchmark: Benchmark | None = None) -> BenchInfo:
    """Return the keys that the JSON's `bench` always has."""
    gains, config = _gains(benchmark), job.target.config
    return BenchInfo(
        config=str(config.path) if config else None, prompt=gains["prompt"], decode=gains["decode"]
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

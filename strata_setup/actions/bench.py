"""Did the tables make the user's engine faster, and by how much?"""

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from strata_setup.actions.listener import Listener
from strata_setup.actions.outcome import Outcome, for_user
from strata_setup.actions.planning import plan_for, planned_again
from strata_setup.benchmark import arms, own_server, processes, remarks, results, running_server
from strata_setup.benchmark.arms import ARMS, TITLES
from strata_setup.benchmark.client import address_of
from strata_setup.benchmark.failures import BY_URL, BenchFailed, Refused
from strata_setup.benchmark.measure import Order, label
from strata_setup.benchmark.own_server import Setup
from strata_setup.benchmark.request import BenchRequest
from strata_setup.benchmark.secrets import Secrets
from strata_setup.benchmark.starter import starter_for
from strata_setup.engine.log import Start
from strata_setup.errors import BadInput, Exit, SetupError
from strata_setup.facts.common import open_host
from strata_setup.findings import Finding, error, note, of_failure, warning
from strata_setup.fixes import TUNE
from strata_setup.host import users
from strata_setup.options import Options
from strata_setup.planner.config_plan import ConfigPlan
from strata_setup.planner.evidence import conditions_of
from strata_setup.planner.plan import Judged, Plan
from strata_setup.state.benchmarks import Arm, Benchmark, KeptArm, read_benchmarks
from strata_setup.state.ledger import key
from strata_setup.writer.files import stored
from strata_setup.writer.turn import take_turn, writing_as

__all__ = ["BenchListener", "BenchRequest", "Benched", "bench", "can_bench"]
_FOLDER = "strata-bench-"


class BenchListener(Listener):
    def progress(self, stage: str, detail: str) -> None:
        """What is going on right now. The detail changes with each request."""


class Benched(NamedTuple):
    outcome: Outcome
    result: Benchmark | None = None
    arms: Mapping[Arm, KeptArm] = {}
    setups: Sequence[Setup] = ()  # of a dry run


class _Job(NamedTuple):
    request: BenchRequest
    listener: Listener
    today: Plan
    config: Judged  # the one to measure, as it stands
    plan: ConfigPlan  # the same with its tables switched on
    original: Mapping[str, Any]  # all that is in its file

    def progress(self, arm: Arm, stage: str, detail: str = "") -> None:
        if isinstance(self.listener, BenchListener):
            self.listener.progress(f"With {TITLES[arm]}: {stage}", detail)

    def announce(self, what: str, order: Order) -> None:
        if config := self.plan.facts.config:
            hint = " For another run config, give --config." if len(self.today.configs) > 1 else ""
            self.listener.say(f"Measuring {config.path}.{hint}")
        timed = f"prompts of {', '.join(map(label, order.sizes))} tokens, and decoding"
        times = "once" if order.runs == 1 else f"{order.runs} times"
        self.listener.say(f"{what} It times {timed}, each at least {times}.")

    def outcome(self, findings: Iterable[Finding] = (), **info: object) -> Outcome:
        """`info` goes into the JSON's `bench`."""
        config, written = self.plan.facts.config, self.listener.written
        info = {"config": str(config.path) if config else None, "prompt": [], "decode": None, **info}
        plan = planned_again(self.today) if written else self.today
        return Outcome(plan, for_user(plan.common, findings), written=written, more={"bench": info})


def can_bench(plan: Plan) -> bool:
    """Whether there is a table to compare, and a server that we know how to start, and may."""

    def is_ready(config: ConfigPlan) -> bool:
        has_table = any(each.state in ("matched", "off") and each.offer for each in config.verdicts)
        return has_table and bool(starter_for(config)) and not arms.risk_of_reset(config)

    return plan.common.has_card and any(is_ready(config.plan) for config in plan.configs)


def bench(options: Options, request: BenchRequest, listener: Listener | None = None) -> Benched:
    """Raises `SetupError` where it could not measure."""
    request.validate()
    today = plan_for(dataclasses.replace(options, on=False, off=False))
    config, plan = _chosen(today)
    cards = plan.facts.cards
    if unused := [card for card in cards.selected if cards.has_config and card not in cards.used]:
        message = f"bench measures the cards that the config uses, and {unused[0]} is not one of them"
        raise BadInput(message, 'change "gpu" in the config, or leave --gpu out')
    # A server in a container may have cards and tables that we know nothing of.
    is_unknown_server = request.url and not (plan.facts.config and plan.verdicts)
    if not arms.tuned_cards(plan) and not is_unknown_server:
        return _nothing_to_compare(today)
    original = plan.facts.config.path.read_json() if plan.facts.config else {}
    job = _Job(request, listener or Listener(), today, config, plan, original)
    with _keys_hidden(Secrets(original, today.common.host.env)):
        return _by_url(job, request.url) if request.url else _by_starting(job)


def _chosen(today: Plan) -> tuple[Judged, ConfigPlan]:
    """The first config that can be measured."""
    switched_on = today
    if any(verdict.state == "off" for verdict in today.verdicts):
        options = dataclasses.replace(today.common.options, on=True)
        host = open_host(options)
        host.observations |= today.common.host.probed
        switched_on = plan_for(options, host)
    pairs = zip(today.configs, (config.plan for config in switched_on.configs), strict=True)
    return min(pairs, key=lambda pair: (not arms.tuned_cards(pair[1]), not starter_for(pair[1])))


def _nothing_to_compare(today: Plan) -> Benched:
    findings, exit_code = list(today.findings), Exit.NO_GPU
    if today.verdicts:
        fix = TUNE if any(verdict.state == "missing" for verdict in today.verdicts) else None
        findings.append(error("bench-no-table", "No card has a table, so there is nothing to compare.", fix))
        exit_code = Exit.UNTUNED
    return Benched(Outcome(today, for_user(today.common, findings), exit_code=exit_code))


@contextlib.contextmanager
def _keys_hidden(secrets: Secrets) -> Iterator[None]:
    try:
        yield
    except BenchFailed as failure:
        raise failure.told(secrets.hidden) from None


def _by_starting(job: _Job) -> Benched:
    starter, config, common = starter_for(job.plan), job.plan.facts.config, job.today.common
    order = job.request.order_for(job.plan)
    if not config:
        raise Refused("there is no run config to start the server from", f"give --config, or {BY_URL}")
    if not starter:
        raise Refused(f"found neither a checkout's server nor the Terminal for {config.path}", BY_URL)
    if job.request.dry_run:
        job.announce("This would start the server twice, without the table and with it.", order)
        folder = Path(tempfile.gettempdir(), f"{_FOLDER}XXXXXXXX")
        return _dry_run(job, own_server.setups_for(job.plan, starter, job.original, folder))
    if not common.has_card:
        raise BadInput("bench runs the engine, so it takes neither --root nor --arch", "add --dry-run")
    if users.is_root() and (owner := os.stat(config.path.local).st_uid):
        raise Refused("as root, the server would leave root's files behind", f"run as user {owner}")
    _require_ready(job, uses_table=True)
    own_server.refuse_if_running(job.plan, job.original)
    conditions, kept = conditions_of(job.plan), dict[Arm, KeptArm]()
    with processes.interruptible(), tempfile.TemporaryDirectory(prefix=_FOLDER) as name:
        setups = own_server.setups_for(job.plan, starter, job.original, Path(name))
        what = "This starts the server twice, without the table and with it, and takes about 5 to 15 minutes."
        job.announce(what, order)
        if not job.listener.confirm("Measure now?"):
            return Benched(job.outcome())
        for setup in setups:
            own_server.refuse_if_running(job.plan, job.original)
            wanted = kept["plain"].series if kept else order
            measured = own_server.measure(job.plan, setup, wanted, partial(job.progress, setup.arm))
            kept[setup.arm] = measured.kept(conditions)
    return _concluded(job, kept, measured.start)


def _by_url(job: _Job, url: str) -> Benched:
    arm, other = ARMS if job.request.arm == "plain" else ARMS[::-1]
    address, common, order = address_of(url), job.today.common, job.request.order_for(job.plan)
    if job.request.dry_run:
        job.announce(f"This would measure the server at {address}, and start nothing.", order)
        return _dry_run(job, [])
    _require_ready(job, uses_table=arm == "table")
    server = running_server.connect(address, job.original, common.host.env)
    conditions, findings = conditions_of(job.plan), []
    earlier = common.benchmarks.arms.get(key(job.plan.facts.file), {}).get(other)
    if earlier and earlier.conditions == conditions and job.request.can_repeat(earlier.series, server.health):
        order = Order(earlier.series.script.asked, earlier.series.script.runs)
    elif earlier:
        message = f"The arm with {TITLES[other]} was measured under other conditions, and no longer counts."
        earlier, findings = None, [note("bench-arm-lapsed", message)]
    job.announce(f"This measures the server at {address} with {TITLES[arm]}, and takes a few minutes.", order)
    if not job.listener.confirm("Measure now?"):
        return Benched(job.outcome())
    wanted, progress = earlier.series if earlier else order, partial(job.progress, arm, "measuring")
    measured = running_server.measure(job.plan, job.config, server, arm, wanted, progress)
    kept = {arm: measured.kept(conditions)}
    if earlier:
        kept[other] = earlier
    else:
        fix = f"{running_server.how_to_switch(job.plan, other)}; then run this command with --arm {other}"
        findings.append(note("bench-waiting", f"This arm is kept for the one with {TITLES[other]}.", fix))
    return _concluded(job, kept, measured.start if arm == "table" else None, findings)


def _dry_run(job: _Job, setups: Sequence[Setup]) -> Benched:
    starts = [
        {"arm": each.arm, "command": each.command, "cwd": each.cwd, "changes": each.config.changes}
        for each in setups
    ]
    risk = arms.risk_of_reset(job.plan)
    findings = [of_failure(risk)._replace(level="warning")] if risk else []
    return Benched(job.outcome(findings, starts=starts), setups=setups)


def _require_ready(job: _Job, *, uses_table: bool) -> None:
    """What would keep us from storing the result is better known before minutes of work."""
    if uses_table and (risk := arms.risk_of_reset(job.plan)):
        raise risk
    read_benchmarks(job.today.common.state)
    writing_as(job.today.common)


def _concluded(
    job: _Job, kept: Mapping[Arm, KeptArm], table_start: Start | None, more: Iterable[Finding] = ()
) -> Benched:
    doubts = {arm: each.doubt for arm, each in kept.items() if each.doubt}
    findings = [*map(_unproven, doubts, doubts.values()), *more]
    findings += remarks.on_series(next(iter(kept.values())).series)
    info: dict[str, object] = {"arms": {arm: results.arm_info(each) for arm, each in kept.items()}}
    result, exit_code = None, Exit.OK
    if len(kept) == len(ARMS):
        result = results.result_of(kept["plain"], kept["table"])
        findings += remarks.findings(
            job.plan, result, kept["plain"].series, kept["table"].series, table_start
        )
        findings += remarks.not_in_use(job.config.plan, result)
        info = results.result_info(result) | info
    try:
        _store(job, None if doubts else result, kept if job.request.url else {})
    except SetupError as failure:  # the figures are still worth showing
        findings.append(of_failure(failure))
        exit_code = Exit.FAILED
    return Benched(job.outcome(findings, **info)._replace(exit_code=exit_code), result, kept)


def _unproven(arm: Arm, doubt: str) -> Finding:
    message = f"Nothing proves that the server ran with {TITLES[arm]}: {doubt}."
    return warning("bench-unproven", f"{message} So these figures do not count as `measured` evidence.")


def _store(job: _Job, result: Benchmark | None, kept: Mapping[Arm, KeptArm]) -> None:
    common, name = job.today.common, key(job.plan.facts.file)
    with take_turn(common) as turn:
        known = read_benchmarks(common.state)
        if result:
            known = replace(known, results={**known.results, name: result})
        if kept:
            known = replace(known, arms={**known.arms, name: dict(kept)})
        job.listener.wrote(turn.replace_all([stored(common.state.benchmarks, known)]))

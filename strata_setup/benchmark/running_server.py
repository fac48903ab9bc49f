"""Measuring one arm on a server that the user has started."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from strata_setup.benchmark import arms
from strata_setup.benchmark.arms import Proof
from strata_setup.benchmark.client import Address, Client, Health
from strata_setup.benchmark.failures import ServerFailed
from strata_setup.benchmark.log_watch import LogWatch, last_lines
from strata_setup.benchmark.measure import Meter, Order
from strata_setup.benchmark.results import Measured
from strata_setup.benchmark.secrets import key_in_config, key_in_env
from strata_setup.engine import model
from strata_setup.engine.log import Start
from strata_setup.engine.log_reader import read_log
from strata_setup.errors import BadInput
from strata_setup.fixes import WRITE
from strata_setup.options import completed
from strata_setup.planner.config_plan import ConfigPlan
from strata_setup.planner.plan import Judged
from strata_setup.state.benchmarks import Arm, Series


class Running(NamedTuple):
    client: Client
    health: Health


def how_to_switch(plan: ConfigPlan, arm: Arm) -> str:
    common = plan.facts.common
    command = completed(WRITE.plus("--off" if arm == "plain" else "--on"), common.options, has_card=True)
    if plan.facts.config:
        return f"run `{command}`, and restart the server"
    return f"restart the server with {arms.TITLES[arm]}"


def connect(address: Address, original: Mapping[str, Any], env: Mapping[str, str]) -> Running:
    """The config's key is meant for the config's server, and so goes to no other host."""
    is_own = address.is_loopback or address.host == original.get("host")
    client = Client(address, key_in_env(env) or (key_in_config(original) if is_own else None))
    try:
        health = client.health()
    except ServerFailed as failure:
        raise ServerFailed(
            str(failure), failure.cure or "start the server, and wait until it is ready"
        ) from None
    if health.status != "ok":
        raise ServerFailed(f"the server at {address} is not ready", "wait until it is")
    if not health.loaded:  # it would start its engine in the midst of our requests
        raise ServerFailed(f"the server at {address} has no model loaded", "send it a request first")
    return Running(client, health)


def measure(
    plan: ConfigPlan,
    today: Judged,
    server: Running,
    arm: Arm,
    wanted: Order | Series,
    progress: Callable[[str], None],
) -> Measured:
    """`plan` has the tables on; `today` is the same config as it stands."""
    path = plan.facts.config.log if plan.facts.config else None
    log = LogWatch(path.local if path else None, is_new=False)

    def checked() -> tuple[Proof, Start | None]:
        """A log can speak for this server only if our requests show in it."""
        if not (path and log.tells_of_our_requests and arms.tuned_cards(plan)):
            return Proof(), None
        try:
            start = read_log(path)
        except BadInput:
            return Proof(), None
        return arms.proof_of(plan, arm, start, how_to_switch(plan, arm)), start

    try:
        series = Meter(server.client, server.health, log, progress).measure(wanted, checked)
    except ServerFailed as failure:
        lines = last_lines(path.local) if path and log.tells_of_our_requests else []
        raise ServerFailed(str(failure), failure.cure, {"The engine's log ends": lines}) from None
    proof, start = checked()
    if not start:  # these may be another server's
        series = replace(series, engine_version=None, expert_slots=None)
    if not path:
        doubt: str | None = "no run config here names its log"
    elif not arms.tuned_cards(plan):
        doubt = "this machine shows no card to hold its log against"
    elif not start:
        doubt = f"{path} does not show both its start and our requests"
    else:
        doubt = _doubt_on_settings(plan, today, arm)
    return Measured(series, proof, start, doubt)


def _doubt_on_settings(plan: ConfigPlan, today: Judged, arm: Arm) -> str | None:
    """A log tells only a table's size, and nothing of the libraries where no table is loaded."""
    now, cards = today.plan.facts.today, arms.tuned_cards(plan)
    if now.order.libraries != plan.scenario.order.libraries:
        return "the config does not have the planned libraries yet"
    if any(model.takes_fp16_route(now.shelf.launch, card.arch) != card.fp16_route for card in cards):
        return "the config does not have the planned FP16 route yet"
    if arm == "plain":
        return None
    if {card.arch for card in cards} - {verdict.arch for verdict in today.plan.verdicts if verdict.active}:
        return "the config does not give it the planned table"
    return "the settings have changed since it was started" if today.log and today.log.outdated else None

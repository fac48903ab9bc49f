"""Having the card to ourselves. Beside a running Strata, timings are wrong and memory is short."""

from strata_setup.benchmark.server import running_strata
from strata_setup.errors import SetupError
from strata_setup.listener import Listener
from strata_setup.planning import HostPlan


def require_stopped(plan: HostPlan) -> None:
    if found := _running(plan):
        raise SetupError(f"{found} is running, and would spoil the timings", "stop it, and run this again")


def wait_until_stopped(plan: HostPlan, listener: Listener) -> bool:
    """Ask the user to stop Strata, until they have or give up. Only for a listener that can ask."""
    while found := _running(plan):
        listener.say(f"This needs the card to itself, but {found} is running. Stop it first.")
        if not listener.confirm("Is it stopped? (No skips this step)"):
            return False
    return True


def _running(plan: HostPlan) -> str | None:
    return next(filter(None, map(running_strata, plan.targets)), None)

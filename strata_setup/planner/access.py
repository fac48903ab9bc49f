"""What keeps the engine from a GPU or from its table, each cause with its cure."""

from collections.abc import Iterator

from strata_setup.host import users
from strata_setup.host.distros import install_hint
from strata_setup.host.hardware import Inventory
from strata_setup.host.machine import Host
from strata_setup.planner.context import Context
from strata_setup.planner.delivery import Delivery
from strata_setup.planner.findings import Finding, error, note, warning

_PASS_IN = "start the container with --device /dev/kfd --device /dev/dri"


def is_blocked(inventory: Inventory) -> bool:
    """The runtime gives up on every card without /dev/kfd, or if a file mode denies it any one of them."""
    return any(each.kind == "no-permission" or each.path == "/dev/kfd" for each in inventory.obstacles)


def findings(host: Host, inventory: Inventory) -> Iterator[Finding]:
    others_work = inventory.gpus and not is_blocked(inventory)
    for kind, path, detail in inventory.obstacles:
        if kind == "no-driver":
            found = "No AMD display adapter is present" if host.windows else "The amdgpu driver is not loaded"
            yield error(
                "no-driver",
                f"{found}. To plan for another machine, give --arch.",
                install_hint(host, "driver"),
            )
        elif kind == "no-permission":
            yield error(
                "no-permission",
                f"This user may not open {path}, which belongs to group {detail}.",
                f'sudo usermod -aG {detail} "$USER", and log in again; in a container, --group-add {detail}',
            )
        elif kind == "device-not-passed":
            message = f"The driver lists a GPU, but {path} cannot be opened here ({detail})."
            yield (
                note("device-not-passed", message)
                if others_work
                else error("device-not-passed", message, _PASS_IN)
            )
        elif kind == "node-unreadable":
            message = f"{path} cannot be read ({detail}), as when a GPU is kept from a container."
            yield note("node-unreadable", message, None if others_work else _PASS_IN)
        elif kind == "wsl-no-gpu":
            yield error(
                "wsl-no-gpu",
                f"This is WSL2, and HIP lists no GPU ({detail}).",
                "install ROCm for WSL; before ROCm 7.13, also set HSA_ENABLE_DXG_DETECTION=1",
            )
        elif kind == "hip-order-unknown":
            yield warning(
                "hip-order-unknown",
                f"HIP could not be asked ({detail}), so the cards' numbers are a guess.",
                "give --engine, so that its strata-device can list them",
            )
    if not inventory.gpus and all(each.kind == "node-unreadable" for each in inventory.obstacles):
        yield error(
            "no-gpu",
            "The amdgpu driver offers no GPU for compute.",
            f"look for the cause in `sudo dmesg | grep -i kfd`; in a container, {_PASS_IN}",
        )


def state_findings(context: Context, delivery: Delivery) -> Iterator[Finding]:
    """Root can keep a table where the config's owner cannot follow."""
    host, config, state = context.host, context.config, context.survey.store.folder
    if not (
        host.live
        and config
        and any(state in (path.parent, path.parent.parent) for path in delivery.paths.values())
    ):
        return
    if (owner := users.owner_of_new_files(host, config.path)) and not users.can_enter(owner, state):
        message = f"User {owner.uid} owns {config.path}, but cannot read tables in {state}."
        yield warning("state-unreadable", message, "give a --state-dir that this user can read")

"""Findings on the GPUs: what keeps the engine from one, what variables make of them, and what slows them."""

from collections.abc import Iterator, Mapping

from strata_setup.facts.devices import Devices
from strata_setup.facts.target import TargetFacts
from strata_setup.findings import Finding, error, note, some_of, warning
from strata_setup.host import hardware
from strata_setup.host.hardware import Obstacle
from strata_setup.planner.messages.wording import how_to_remove

_PASS_IN = "start the container with --device /dev/kfd --device /dev/dri"
_PER_CARD = (
    f"unset it, or override one card alone with {hardware.OVERRIDE}_<node>; the first GPU is usually _1"
)
_SDMA = "HSA_ENABLE_SDMA"
_GIB, _PAGES_IN_A_GIB = 1 << 30, 1 << 18


def on_devices(target: TargetFacts) -> Iterator[Finding]:
    if target.devices.selected or target.options.arch:
        yield from _other_causes_of_slowness(target)
    if target.options.arch:
        return
    inventory = target.devices.inventory
    yield from (_obstacle(target, obstacle) for obstacle in inventory.obstacles)
    if not inventory.gpus and all(obstacle.kind == "node-unreadable" for obstacle in inventory.obstacles):
        fix = f"look for the cause in `sudo dmesg | grep -i kfd`; in a container, {_PASS_IN}"
        yield error("no-gpu", "The amdgpu driver offers no GPU for compute.", fix)
    yield from _numbering(target)
    yield from _left_out(target.devices)
    yield from _overrides(target.devices, target.before.env)


def _obstacle(target: TargetFacts, obstacle: Obstacle) -> Finding:
    kind, path, detail = obstacle
    inventory = target.devices.inventory
    others_work = bool(inventory.gpus) and not inventory.is_blocked
    if kind == "no-driver":
        found = "No AMD display adapter is present" if target.windows else "The amdgpu driver is not loaded"
        message = f"{found}. To plan for another machine, give --arch."
        return error("no-driver", message, target.install_hints["driver"])
    if kind == "no-permission":
        fix = f'sudo usermod -aG {detail} "$USER", and log in again; in a container, --group-add {detail}'
        return error("no-permission", f"This user may not open {path}, which belongs to group {detail}.", fix)
    if kind == "device-not-passed":
        message = f"The driver lists a GPU, but {path} cannot be opened here ({detail})."
        if others_work:
            return note("device-not-passed", message, minor=True)
        return error("device-not-passed", message, _PASS_IN)
    if kind == "node-unreadable":
        message = f"{path} cannot be read ({detail}), as when a GPU is kept from a container."
        return note("node-unreadable", message, None if others_work else _PASS_IN, minor=others_work)
    if kind == "wsl-no-gpu":
        fix = "install ROCm for WSL; before ROCm 7.13, also set HSA_ENABLE_DXG_DETECTION=1"
        return error("wsl-no-gpu", f"This is WSL2, and HIP lists no GPU ({detail}).", fix)
    message = f"HIP could not be asked ({detail}), so the cards' numbers are a guess."
    return warning("hip-order-unknown", message, "give --engine, so that its strata-device can list them")


def _numbering(target: TargetFacts) -> Iterator[Finding]:
    devices, env = target.devices, target.before.env
    visible = [device.number for device in devices.all if device.number is not None]
    if hidden := sum(device.is_hidden for device in devices.all):
        masks = " ".join(f"{name}={env[name]}" for name in hardware.MASKS if name in env)
        message = f"{masks} hides {hidden} of {len(devices.all)} GPUs from the engine."
        if visible:
            yield note("gpu-hidden", message, minor=True)
        else:
            yield error("gpu-hidden", message, "unset or correct it")
    if visible and (absent := set(devices.named) - set(visible)):
        message = f"The config names GPU {min(absent)}, but HIP has {', '.join(map(str, visible))}."
        yield error("gpu-not-found", message, 'correct "gpu" in the config')
    has_usable_card = visible and not devices.inventory.is_blocked
    if has_usable_card and not devices.used and target.config and target.config.gpus_off:
        yield note("gpu-all-off", "The config switches every card off.", 'to use one, change "gpu_roles"')
    unused = [one for one in devices.selected if devices.are_elsewhere or devices.leaves_out(one.arch or "")]
    if unused:
        message = f'The config does not run the engine on {some_of(unused)}, and we never write its "gpu".'
        yield warning("gpu-not-used", message, 'change "gpu" in the config, or leave --gpu out')


def _left_out(devices: Devices) -> Iterator[Finding]:
    for device in devices.all:
        is_passed_over = devices.selected and device not in devices.selected and device.number is not None
        if device.refused:
            yield warning(
                "card-refused",
                f"ROCm 7 refuses the {device.gpu.name or device.arch} card, which is older than Vega. Some "
                "releases then fail for every card. Later ones skip it, so that the cards after it get lower "
                "numbers, as they do here.",
                "if `rocminfo` fails, update ROCm, or take that card out or keep it from the amdgpu driver",
            )
        elif not device.arch:
            yield warning("arch-unknown", f"{device} names no architecture that we know.", "give --arch")
        elif device.gpu.integrated and is_passed_over:
            message = f"{device} is integrated and left out; --gpu all includes it."
            yield note("integrated-skipped", message, minor=True)


def _overrides(devices: Devices, env: Mapping[str, str]) -> Iterator[Finding]:
    visible = [device for device in devices.all if device.number is not None]
    are_mixed = len({device.physical_arch for device in visible}) > 1
    for device in visible:
        if not (name := hardware.override_variable(device.gpu, env)):
            continue
        setting, arch, chip = f"{name}={env[name]}", device.arch, device.physical_arch
        message = f"{setting} makes {device} a {arch}; it is a {chip}."
        if not hardware.overridden_arch(env[name]):
            message = f"{setting} is not three numbers such as 10.3.0, so the runtime may fail to start."
            yield warning("override-invalid", message, f"unset {name}")
        elif not arch or not chip or arch == chip:
            continue
        elif arch[:-2] != chip[:-2]:
            yield warning("override-risky", f"{message} That is another generation.", _PER_CARD)
        elif are_mixed and name == hardware.OVERRIDE:
            yield warning("override-risky", f"{message} It covers every card of this host.", _PER_CARD)
        else:
            yield note("override-active", f"{message} Tables follow the override.", minor=True)


def _other_causes_of_slowness(target: TargetFacts) -> Iterator[Finding]:
    if target.before.env.get(_SDMA) == "0":
        message = f"{_SDMA}=0, a common cure for hangs, is reported to cost 10 to 24% of prompt speed."
        yield note("sdma-off", message, f"unless you still need it, {how_to_remove(target, _SDMA)}")
    for device, (limit, ram) in target.gtt_limits.items():
        pages = ram * 3 // 4 // _GIB * _PAGES_IN_A_GIB
        yield note(
            "gtt-default",
            f"{device} may use only {limit // _GIB} of {ram // _GIB} GiB of RAM, Linux's default (GTT).",
            f"if the model does not fit, boot with ttm.pages_limit={pages} ttm.page_pool_size={pages}",
        )

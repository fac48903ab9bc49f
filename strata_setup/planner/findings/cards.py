"""Findings on the cards: what keeps the engine from one, and what the variables make of them."""

from collections.abc import Iterator, Mapping

from strata_setup.facts.cards import Card, Cards
from strata_setup.facts.config import ConfigFacts
from strata_setup.findings import Finding, error, note, some_of, warning
from strata_setup.host import visibility
from strata_setup.host.distros import install_hint
from strata_setup.host.hardware import Inventory, Obstacle
from strata_setup.host.machine import Host

_PASS_IN = "start the container with --device /dev/kfd --device /dev/dri"
_PER_CARD = (
    f"unset it, or override one card alone with {visibility.OVERRIDE}_<node>; the first GPU is usually _1"
)


def findings(facts: ConfigFacts) -> Iterator[Finding]:
    if facts.common.options.arch:
        return
    inventory, env = facts.cards.inventory, facts.today.shelf.launch.env
    yield from (_obstacle(facts.common.host, inventory, obstacle) for obstacle in inventory.obstacles)
    if not inventory.gpus and all(each.kind == "node-unreadable" for each in inventory.obstacles):
        fix = f"look for the cause in `sudo dmesg | grep -i kfd`; in a container, {_PASS_IN}"
        yield error("no-gpu", "The amdgpu driver offers no GPU for compute.", fix)
    yield from _numbering(facts, env)
    yield from _each_card(facts.cards)
    yield from _overrides(facts.cards, env)


def _obstacle(host: Host, inventory: Inventory, obstacle: Obstacle) -> Finding:
    kind, path, detail = obstacle
    others_work = bool(inventory.gpus) and not inventory.is_blocked
    if kind == "no-driver":
        found = "No AMD display adapter is present" if host.windows else "The amdgpu driver is not loaded"
        message = f"{found}. To plan for another machine, give --arch."
        return error("no-driver", message, install_hint(host, "driver"))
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


def _numbering(facts: ConfigFacts, env: Mapping[str, str]) -> Iterator[Finding]:
    cards = facts.cards
    visible = [card.number for card in cards.all if card.number is not None]
    if hidden := sum(card.number is None and not card.refused for card in cards.all):
        masks = " ".join(f"{name}={env[name]}" for name in visibility.MASKS if name in env)
        message = f"{masks} hides {hidden} of {len(cards.all)} GPUs from the engine."
        if visible:
            yield note("gpu-hidden", message, minor=True)
        else:
            yield error("gpu-hidden", message, "unset or correct it")
    if visible and (absent := set(cards.named) - set(visible)):
        message = f"The config names GPU {min(absent)}, but HIP has {', '.join(map(str, visible))}."
        yield error("gpu-not-found", message, 'correct "gpu" in the config')
    has_usable_card = visible and not cards.inventory.is_blocked
    if has_usable_card and not cards.used and facts.config and facts.config.gpus_off:
        yield note("gpu-all-off", "The config switches every card off.", 'to use one, change "gpu_roles"')
    unused = [card for card in cards.selected if cards.are_elsewhere or cards.leaves_out(card.arch or "")]
    if unused:
        message = f'The config does not run the engine on {some_of(unused)}, and we never write its "gpu".'
        yield warning("gpu-not-used", message, 'change "gpu" in the config, or leave --gpu out')


def _each_card(cards: Cards) -> Iterator[Finding]:
    for card in cards.all:
        if card.refused:
            yield warning(
                "card-refused",
                f"ROCm 7 refuses the {card.gpu.name or card.arch} card, which is older than Vega. Some "
                "releases then fail for every card. Later ones skip it, so that the cards after it get lower "
                "numbers, as they do here.",
                "if `rocminfo` fails, update ROCm, or take that card out or keep it from the amdgpu driver",
            )
        elif not card.arch:
            yield warning("arch-unknown", f"{card} names no architecture that we know.", "give --arch")
        elif card.gpu.integrated and card.number is not None and _is_passed_over(cards, card):
            message = f"{card} is integrated and left out; --gpu all includes it."
            yield note("integrated-skipped", message, minor=True)


def _is_passed_over(cards: Cards, card: Card) -> bool:
    return bool(cards.selected) and card not in cards.selected


def _overrides(cards: Cards, env: Mapping[str, str]) -> Iterator[Finding]:
    visible = [card for card in cards.all if card.number is not None]
    are_mixed = len({card.physical_arch for card in visible}) > 1
    for card in visible:
        if not (name := visibility.override_variable(card.gpu, env)):
            continue
        setting = f"{name}={env[name]}"
        message = f"{setting} makes {card} a {card.arch}; it is a {card.physical_arch}."
        if not visibility.overridden_arch(env[name]):
            message = f"{setting} is not three numbers such as 10.3.0, so the runtime may fail to start."
            yield warning("override-invalid", message, f"unset {name}")
        elif not card.arch or not card.physical_arch or card.arch == card.physical_arch:
            continue
        elif card.arch[:-2] != card.physical_arch[:-2]:
            yield warning("override-risky", f"{message} That is another generation.", _PER_CARD)
        elif are_mixed and name == visibility.OVERRIDE:
            yield warning("override-risky", f"{message} It covers every card of this host.", _PER_CARD)
        else:
            yield note("override-active", f"{message} Tables follow the override.", minor=True)

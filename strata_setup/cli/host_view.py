"""The host and the status of its cards, as people read them."""

from collections.abc import Collection, Iterator

from strata_setup.actions.result import Result
from strata_setup.cli.screen import Screen
from strata_setup.engine.install import Engine
from strata_setup.facts.devices import Device
from strata_setup.host.versions import Library
from strata_setup.planner.cards import CardPlan
from strata_setup.planner.messages.status import basis, sentence
from strata_setup.planner.plan import TargetPlan
from strata_setup.planner.status import GOOD, Status
from strata_setup.planning import HostPlan

_COLOURS: dict[Status, str | None] = {"tuned": "green", "ready": "green", "fine": "green", "off": None}
_VERSION_FROM = {
    "option": " (as you gave it)",
    "manifest": " (version from BUILD.json)",
    "header": " (version from its header)",
    "log": " (version from the engine's log)",
}
_NAMED_BY = {"bundle": "the engine's own", "distro": "the distro's", "config": "named by the config"}


def show_engines(screen: Screen, plan: HostPlan) -> None:
    """Name every engine and config, since they decide what we load and run."""
    engines = (target.engine for target in plan.targets)
    for text in dict.fromkeys(f"{engine.home} ({_kind(engine)})" for engine in engines if engine):
        screen.say(text, label="Engine  ")
    for config in filter(None, (target.config for target in plan.targets)):
        screen.say(str(config.path), label="Config  ")


def show_host(screen: Screen, plan: HostPlan) -> None:
    """Show the engines, the cards and ROCm once, however many configs there are."""
    if not any(target.engine or target.config for target in plan.targets):
        screen.say("none found; --engine DIR names Strata's folder", label="Engine  ")
    show_engines(screen, plan)
    _show_devices(screen, plan)
    _show_rocm(screen, plan)


def show_statuses(screen: Screen, plan: HostPlan, *, devices_shown: bool = False) -> None:
    """Show each card's status. Configs that fare alike stand together."""
    listed = plan.targets[0].devices.all if devices_shown else ()
    groups: dict[tuple[tuple[Status, str, str], ...], list[str]] = {}
    for target in (target for target in plan.targets if target.cards):
        named = _named_cards(target, listed)
        lines = tuple((card.status, f"{name} {sentence(card)}", basis(card)) for name, card in named)
        groups.setdefault(lines, []).append(_name(target, plan))
    for lines, files in groups.items():
        screen.say()
        screen.say(", ".join(files), label="With ")
        for status, text, rests_on in lines:
            screen.say(text, label=f"  {status.replace('-', ' '):<10}", colour=_COLOURS.get(status, "yellow"))
            if rests_on:
                screen.say(rests_on, label=" " * 12)


def show_briefly(screen: Screen, result: Result[object]) -> None:
    """Show a line for each card whose status is not good or has just changed, as `--quiet` does."""
    groups: dict[tuple[Status, str], list[str]] = {}
    for target in result.plan.targets:
        for name, card in _named_cards(target):
            if card.status not in GOOD or any(_differs(old, card) for old in _earlier(result, target, card)):
                groups.setdefault((card.status, f"{name} {sentence(card)}"), []).append(
                    _name(target, result.plan)
                )
    for (status, text), files in groups.items():
        line = f"With {', '.join(files)}, {text}"
        screen.show(line, label=f"{status}: ", colour=_COLOURS.get(status, "yellow"), wrap=False)


def _earlier(result: Result[object], target: TargetPlan, card: CardPlan) -> Iterator[CardPlan]:
    return filter(None, (old.card(card.arch) for old in result.before if old.file == target.file))


def _differs(old: CardPlan, new: CardPlan) -> bool:
    return old.status != new.status or old.today.tuned != new.today.tuned


def _named_cards(target: TargetPlan, listed: Collection[Device] = ()) -> list[tuple[str, CardPlan]]:
    """Name each selected card. One that is `listed` above needs only its number."""
    return [
        (f"GPU {device.number}" if device in listed else str(device), card)
        for device in target.devices.selected
        for card in target.cards
        if card.arch == device.arch
    ] or [(card.arch, card) for card in target.cards]


def _name(target: TargetPlan, plan: HostPlan) -> str:
    """Name a run config without its folder, unless another has the same name."""
    is_ambiguous = sum(other.file.name == target.file.name for other in plan.targets) > 1
    return str(target.file) if target.env_file or is_ambiguous else target.file.name


def _kind(engine: Engine) -> str:
    if engine.packaged:
        return "package"
    return "checkout" if engine.checkout else "build"


def _show_devices(screen: Screen, plan: HostPlan) -> None:
    used = {device.position for target in plan.targets for device in target.devices.selected}
    if devices := plan.targets[0].devices.all:
        screen.heading("Cards")
        rows = [(one.number, one.gpu.name, _arch(one), _memory(one), _use(one, used)) for one in devices]
        screen.grid(("GPU", "Name", "Chip", "Memory", ""), rows)


def _arch(device: Device) -> str | None:
    return (
        device.arch if device.arch == device.physical_arch else f"{device.arch} (is {device.physical_arch})"
    )


def _memory(device: Device) -> str | None:
    return f"{device.gpu.vram_bytes / 2**30:.1f} GiB" if device.gpu.vram_bytes else None


def _use(device: Device, used: Collection[int]) -> str:
    if device.position in used:
        return "selected"
    if device.refused:
        return "refused by ROCm"
    return "hidden" if device.is_hidden else "left out"


def _show_rocm(screen: Screen, plan: HostPlan) -> None:
    winners = {target.winner.root for target in plan.targets if target.winner}
    installs = {install.root: install for target in plan.targets for install in target.installs}
    libraries = [card.library for card in plan.cards]
    if screen.verbose or not libraries:
        libraries = [library for target in plan.targets for library in target.after.libraries.values()]
    libraries = [library for library in dict.fromkeys(libraries) if library.path or library.version]
    if installs or libraries:
        screen.heading("ROCm")
    for root, install in installs.items():
        details = ", ".join(
            filter(None, [install.release and f"release {install.release}", _NAMED_BY.get(install.origin)])
        )
        screen.say(
            f"{root} ({details})" if details else str(root),
            label="  in use    " if root in winners else "  not used  ",
        )
    for library in libraries:
        screen.say(_described(library), label="  ")


def _described(library: Library) -> str:
    source = _VERSION_FROM.get(library.source or "", "") if library.version else " (version unknown)"
    return f"{library}{source}: {library.path}" if library.path else f"{library}{source}"

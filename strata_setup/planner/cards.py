"""Which cards there are, as HIP will number and name them for the engine, and which we plan for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from strata_setup.engine.config import RunConfig
from strata_setup.errors import BadInput
from strata_setup.host import hardware, visibility
from strata_setup.host.hardware import Gpu
from strata_setup.host.visibility import CUDA, HIP, ROCR
from strata_setup.planner.findings import Finding, error, note, warning


@dataclass(frozen=True)
class Card:
    gpu: Gpu
    arch: str | None  # what HIP reports, and so what a table must be for
    position: int  # in the driver's list
    ordinal: int | None  # the value of HIP_VISIBLE_DEVICES that picks it
    index: int | None  # its HIP number; None if a variable hides it

    @property
    def physical_arch(self) -> str | None:
        return self.gpu.chip or self.gpu.arch

    def __str__(self) -> str:
        number = "A hidden GPU" if self.index is None else f"GPU {self.index}"
        return f"{number} ({self.gpu.name or self.physical_arch or 'unknown'})"


class Cards(NamedTuple):
    all: Sequence[Card] = ()
    selected: Sequence[Card] = ()
    used: Sequence[Card] = ()  # by the config, whatever --gpu says
    pinned: bool = False  # the config names its cards

    @property
    def are_elsewhere(self) -> bool:
        """Whether --gpu selects only cards that the config keeps the engine from."""
        return self.pinned and bool(self.selected) and not set(self.selected) & set(self.used)


def number(
    gpus: Sequence[Gpu], env: Mapping[str, str], config: RunConfig | None, windows: bool
) -> list[Card]:
    after_rocr = visibility.rocr_mask(None if windows else env.get(ROCR), gpus)
    mask = None if _config_picks(config, env) else env.get(HIP, env.get(CUDA))
    after_hip = visibility.hip_mask(mask, [gpus[position] for position in after_rocr], windows)
    ordinals = {position: ordinal for ordinal, position in enumerate(after_rocr)}
    indices = {after_rocr[ordinal]: index for index, ordinal in enumerate(after_hip)}
    cards = []
    for position, gpu in enumerate(gpus):
        variable = visibility.override_variable(gpu, env)
        arch = (visibility.overridden_arch(env[variable]) if variable else None) or gpu.arch
        cards.append(Card(gpu, arch, position, ordinals.get(position), indices.get(position)))
    return sorted(cards, key=lambda card: (card.index is None, card.index or 0))


def select(
    cards: Sequence[Card], wanted: str | None, config: RunConfig | None, env: Mapping[str, str]
) -> Cards:
    usable = {card.index: card for card in cards if card.index is not None and card.arch}
    pinned = _config_picks(config, env)
    if config and pinned:
        used = [usable[index] for index in config.gpus if index in usable]
    else:
        main = [
            card
            for card in usable.values()
            if not card.gpu.integrated or hardware.is_listed(card.physical_arch, "always_selected")
        ]
        used = main or list(usable.values())
    if not wanted or not usable:
        return Cards(cards, used, used)
    indices = usable if wanted == "all" else dict.fromkeys(map(int, wanted.split(",")))
    if absent := [index for index in indices if index not in usable]:
        there = ", ".join(map(str, usable.values()))
        raise BadInput(f"--gpu names card {absent[0]}, but HIP has only {there}")
    return Cards(cards, [usable[index] for index in indices], used, pinned)


def findings(cards: Cards, config: RunConfig | None, env: Mapping[str, str]) -> Iterator[Finding]:
    masks = " ".join(f"{name}={env[name]}" for name in visibility.MASKS if name in env)
    visible = [card.index for card in cards.all if card.index is not None]
    if hidden := len(cards.all) - len(visible):
        message = f"{masks} hides {hidden} of {len(cards.all)} GPUs from the engine."
        yield note("gpu-hidden", message) if visible else error("gpu-hidden", message, "unset or correct it")
    if config and visible and _config_picks(config, env) and (absent := set(config.gpus) - set(visible)):
        yield error(
            "gpu-not-found",
            f"{config.path} names GPU {min(absent)}, but HIP has {', '.join(map(str, visible))}.",
            'correct "gpu" in the config',
        )
    if config and cards.are_elsewhere:
        message = (
            f'{config.path} runs the engine on other cards than --gpu names, and we never write its "gpu".'
        )
        yield warning("gpu-not-used", message, 'change "gpu" in the config, or leave --gpu out')
    for card in cards.all:
        if not card.arch:
            yield warning("arch-unknown", f"{card} names no architecture that we know.", "give --arch")
        elif card.gpu.integrated and card.index is not None and cards.selected and card not in cards.selected:
            yield note("integrated-skipped", f"{card} is integrated and left out; --gpu all includes it.")
    yield from _overrides(cards, env)


def _config_picks(config: RunConfig | None, env: Mapping[str, str]) -> bool:
    """The server turns `gpu` into a mask that replaces the shell's, though the config's `env` beats it.

    Without a backend it sets only CUDA's variable, which HIP reads if its own is unset.
    """
    if not config or not config.gpus:
        return False
    return HIP not in config.env if config.backend else HIP not in env and CUDA not in config.env


def _overrides(cards: Cards, env: Mapping[str, str]) -> Iterator[Finding]:
    visible = [card for card in cards.all if card.index is not None]
    for card in visible:
        if not (name := visibility.override_variable(card.gpu, env)):
            continue
        setting, own = f"{name}={env[name]}", f"{visibility.OVERRIDE}_{card.gpu.node}"
        if not visibility.overridden_arch(env[name]):
            message = f"{setting} is not three numbers such as 10.3.0, so the runtime may fail to start."
            yield warning("override-invalid", message, f"unset {name}")
        elif card.arch and card.physical_arch and card.arch != card.physical_arch:
            message = f"{setting} makes {card} a {card.arch}; it is a {card.physical_arch}."
            mixed = name != own and len({each.physical_arch for each in visible}) > 1
            if card.arch[:-2] != card.physical_arch[:-2]:
                yield warning("override-risky", f"{message} That is another generation.", _PER_CARD)
            elif mixed:
                yield warning("override-risky", f"{message} It covers every card of this host.", _PER_CARD)
            else:
                yield note("override-active", f"{message} Tables follow the override.")


_PER_CARD = (
    f"unset it, or override one card alone with {visibility.OVERRIDE}_<node>; the first GPU is usually _1"
)

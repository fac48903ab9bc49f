"""Which speed switches suit a target, and what becomes of those that `optimize` has written."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from strata_setup.engine.switches import BUNDLES, Bundle, literal
from strata_setup.facts.devices import Device, archs_of
from strata_setup.facts.target import TargetFacts
from strata_setup.state.results import Platform, Winners


def platform_of(facts: TargetFacts) -> Platform:
    """Return the executable and the cards that a target runs on."""
    return Platform(engine=facts.engine.identity if facts.engine else None, cards=_names(facts.devices.used))


def has_changed(facts: TargetFacts, then: Platform) -> bool:
    """Tell whether the executable or a card is seen to be another. What cannot be seen has not changed."""
    if facts.is_elsewhere or facts.has_unknowns:
        return False
    now = platform_of(facts)
    is_engine_seen = now.engine and facts.before.abilities.readable
    hidden = [device for device in facts.devices.all if device.is_hidden]  # perhaps only from this shell
    are_cards_seen = now.cards and all(device.gpu.vram_bytes for device in facts.devices.used)
    has_other_cards = are_cards_seen and now.cards != then.cards and not {*_names(hidden)} & {*then.cards}
    return bool((is_engine_seen and now.engine != then.engine) or has_other_cards)


def review_winners(facts: TargetFacts) -> tuple[Winners | None, list[str]]:
    """Return the winners that stay, and the names of those that have lapsed.

    A switch that the user has changed or removed is theirs from then on.
    """
    winners, env = facts.record.winners, facts.config.own_env if facts.config else {}
    ours = {name: value for name, value in winners.env.items() if env.get(name) == value} if winners else {}
    if not (winners and ours):
        return None, []
    return (None, list(ours)) if has_changed(facts, winners.platform) else (replace(winners, env=ours), [])


def suited_bundles(facts: TargetFacts, taken: Collection[str]) -> list[Bundle]:
    """List the bundles for a target's cards, system and executable, less the switches that are `taken`."""
    archs, texts = set(archs_of(facts.devices.used) or facts.options.arch), facts.before.abilities.texts

    def suits(bundle: Bundle) -> bool:
        fits_cards = bool(archs) and archs <= set(bundle.windows if facts.windows else bundle.linux)
        fits_engine = bundle.engine_has in (None, *texts) and bundle.engine_lacks not in texts
        return fits_cards and fits_engine and not any(name in taken for name in bundle.unless_set)

    bundles = (
        bundle.without([name for name in bundle.env if name in taken or literal(name) not in texts])
        for bundle in filter(suits, BUNDLES)
    )
    return [bundle for bundle in bundles if bundle.env]


def worth_a_trial(bundles: Iterable[Bundle], phrases: Collection[str]) -> list[Bundle]:
    """Narrow bundles by what a start without them has logged: what it shows at work is a default already."""
    narrowed = (
        bundle.without([name for name in bundle.env if name in phrases or bundle.proofs.get(name) in phrases])
        for bundle in bundles
        if bundle.cures in (None, *phrases)
    )
    return [bundle for bundle in narrowed if bundle.env]


def _names(devices: Iterable[Device]) -> list[str]:
    """Name cards by their kind, which a move to another slot or a newer list of names leaves as it is."""
    return sorted(f"{device.arch} {round((device.gpu.vram_bytes or 0) / 2**30)} GiB" for device in devices)

"""Phrases that several messages share."""

from datetime import datetime

from strata_setup.facts.config import ConfigFacts
from strata_setup.facts.offers import Offer
from strata_setup.fixes import WRITE, Command

_SHELL = "the shell"
_WHOSE = {
    "shipped": "shipped with strata-setup",
    "engine": "the engine's",
    "option": "from --tables",
    "config": "named by your settings",
}


def whose(offer: Offer) -> str:
    if offer.provenance in _WHOSE:
        return _WHOSE[offer.provenance]
    if offer.provenance == "carried":
        source = f" from {offer.record.source}" if offer.record and offer.record.source else ""
        return f"carried{source}, unmeasured on this build"
    when = f" {day(offer.kept.when)}" if offer.kept else ""
    carried = "; some rows are carried, and unmeasured on this build" if offer.is_unmeasured else ""
    return f"yours, {offer.provenance}{when}{carried}"


def day(timestamp: float) -> str:
    """`25 Dec`, with the year if it is another."""
    date = datetime.fromtimestamp(timestamp)
    return f"{date.day} {date:%b}" + (f" {date.year}" if date.year != datetime.now().year else "")


def switch_off(facts: ConfigFacts) -> Command:
    """For this config alone: the others may well gain from their tables."""
    has_others = len(facts.common.launchers) > 1 and not facts.common.env_file
    return WRITE.plus("--off", *(("--config", facts.file.local) if has_others else ()))


def where_set(facts: ConfigFacts, name: str) -> str:
    """Where one of the engine's variables comes from."""
    if facts.config and name in facts.config.env:
        return 'the config\'s "env"'
    return str(facts.file) if name in facts.settings else _SHELL


def how_to_remove(facts: ConfigFacts, name: str) -> str:
    where = where_set(facts, name)
    return f"unset {name} in the shell" if where == _SHELL else f"remove {name} from {where}"


def how_to_set(facts: ConfigFacts, name: str, value: str) -> str:
    if facts.config:
        return f'add "{name}": "{value}" to the config\'s "env"'
    return f"set {name}={value} where Strata is started"

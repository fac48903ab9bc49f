"""The engine's speed switches, in the bundles of `data/switches.yaml`, which says what each key means."""

import re
from collections.abc import Collection

import msgspec

from strata_setup import resources


class Bundle(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Switches that are tried together, and kept or dropped together."""

    name: str
    what: str
    env: dict[str, str]
    linux: list[str] = []
    windows: list[str] = []
    engine_has: str | None = None
    engine_lacks: str | None = None
    unless_set: list[str] = []
    proofs: dict[str, str] = {}
    cures: str | None = None
    tokens: int | None = None
    takes_ram: bool = False
    gain: str
    risk: str
    source: str

    def without(self, names: Collection[str]) -> "Bundle":
        """Return the bundle without these switches."""
        env = {name: value for name, value in self.env.items() if name not in names}
        proofs = {name: proof for name, proof in self.proofs.items() if name in env}
        return msgspec.structs.replace(self, env=env, proofs=proofs)

    def took_effect(self, phrases: Collection[str]) -> bool:
        """Tell whether a start with this bundle logged what it should."""
        is_proven = not self.proofs or any(proof in phrases for proof in self.proofs.values())
        return is_proven and self.cures not in phrases


def literal(name: str) -> str:
    """Return a switch's name as an executable holds it. Without the NUL, it could be the start of another."""
    return f"{name}\0"


def phrases_in(line: str) -> set[str]:
    """Return the `PHRASES` in a line of the log, and the `NAMES` that it lists as defaults."""
    listed = {f"STRATA_{word}" for word in re.findall(r"\w+", line.partition(_DEFAULTS)[2])}
    return {phrase for phrase in PHRASES if phrase in line} | listed.intersection(NAMES)


_DATA = resources.load(resources.DATA, "switches.yaml")
BUNDLES = msgspec.convert(_DATA["bundles"], list[Bundle], strict=False)
RAM_GUARD: str = _DATA["ram_guard"]
_DEFAULTS: str = _DATA["defaults"]
# All the variables that bear on a bundle, and what to look for in an executable and in a log.
NAMES = sorted({name for bundle in BUNDLES for name in (*bundle.env, *bundle.unless_set)})
TEXTS = {literal(name) for bundle in BUNDLES for name in bundle.env} | {
    text for bundle in BUNDLES for text in (bundle.engine_has, bundle.engine_lacks) if text
}
PHRASES = sorted(
    {phrase for bundle in BUNDLES for phrase in (*bundle.proofs.values(), bundle.cures, _DEFAULTS) if phrase}
)

"""Phrases that several messages share."""

import re
from datetime import datetime

from strata_setup.blas import HIPBLASLT, Blas
from strata_setup.catalog.files import TableFile
from strata_setup.catalog.shapes import USUAL_MODEL
from strata_setup.engine.model import Cause
from strata_setup.engine.variables import OURS
from strata_setup.errors import TUNE, WRITE, Command, Fix
from strata_setup.facts.target import Setup
from strata_setup.host import chips
from strata_setup.host.versions import Library
from strata_setup.planner.cards import CardPlan
from strata_setup.planner.draft import Draft

_SHELL = "the shell"
_WHOSE = {
    "shipped": "shipped with strata-setup",
    "engine": "the engine's",
    "option": "from --tables",
    "config": "named by your settings",
}
_WHY_NOT = {
    Cause.UNREADABLE: "it cannot be read ({file.problem})",
    Cause.DAMAGED: "it is damaged: its sha256 is not the one in its record",
    Cause.NEWER: "its format is newer than this strata-setup",
    Cause.GRAMMAR: "the engine would refuse it ({file.problem})",
    Cause.LIBRARY: "it is for {file.table.blas.title}, and {arch} uses {library}",
    Cause.ARCH: "it is for {file.table.arch}, not {arch}",
    Cause.VERSION: "it is for {made_for}, and the engine loads {library}",
    Cause.V2: "it is a V2 table, which this engine does not read",
    Cause.SIBLING: "it is for {file.table.arch}, which shares no solution ids with {arch}",
    Cause.EMPTY: "{emptiness}",
    Cause.MISFIT: "it was made for another build of {library}, so the engine loads it and gains nothing",
    Cause.SHAPES: "it covers none of the shapes that the engine computes",
}


def why_not(file: TableFile, cause: Cause, arch: str, library: Library) -> str:
    """Say why a table does nothing for a card."""
    made_for = file.table.blas.label(file.table.version) if file.table else None
    emptiness = "all of its rows keep the default kernel" if file.rows else "it has no rows"
    return _WHY_NOT[cause].format(
        file=file, arch=arch, library=library, made_for=made_for, emptiness=emptiness
    )


def whose(file: TableFile) -> str:
    """Say where a table came from."""
    if file.provenance in _WHOSE:
        return _WHOSE[file.provenance]
    if file.provenance == "carried":
        return f"carried from {_made_on(file)}, unmeasured on this build"
    when = f" {day(file.when)}" if file.when is not None else ""
    carried = "; some rows are carried, and unmeasured on this build" if file.is_unmeasured else ""
    return f"yours, {file.provenance}{when}{carried}"


def _made_on(file: TableFile) -> str:
    """Name the chip or the build that a carried table was made on."""
    named = re.search(r"(\w+)-hipblaslt-(\d+)", file.record.source or "") if file.record else None
    if named and file.table and named[1] != file.table.arch:
        return f"its sibling {named[1]}"
    if named and file.table and named[2] != file.table.version:
        return f"a build of {HIPBLASLT.label(named[2])}"
    return "another build"


def reported_gain(card: CardPlan) -> str:
    if card.model is not USUAL_MODEL:
        return f"No gain has been reported for {card.model.name} yet."
    if gain := chips.reported_gain(card.arch, card.library.version):
        return f"Owners of {card.arch} cards report {gain}."
    return "No owner of such a card has reported a gain yet."


def day(timestamp: float) -> str:
    """Spell a date as `25 Dec`, with the year if it is another."""
    date = datetime.fromtimestamp(timestamp)
    return f"{date.day} {date:%b}" + (f" {date.year}" if date.year != datetime.now().year else "")


def switch_off(target: Setup) -> Command:
    """Return the command that switches tables off for this config alone. Others may well gain from theirs."""
    return WRITE.plus("--off", *(("--config", target.file.argument) if target.is_one_of_several else ()))


def where_set(target: Setup, name: str) -> str:
    """Say where one of the engine's variables comes from."""
    for overlay in reversed(target.overlays):
        if name in overlay.env and name not in OURS and overlay.kind != "replica":
            return f"the {overlay.kind} {overlay.name} ({overlay.path})"
    if target.config and name in target.config.env:
        return 'the config\'s "env"'
    return str(target.file) if name in target.written else _SHELL


def how_to_remove(target: Setup, name: str) -> str:
    where = where_set(target, name)
    return f"unset {name} in the shell" if where == _SHELL else f"remove {name} from {where}"


def how_to_tune(target: Draft) -> Fix:
    """Say how to get a first table, which `tune-missing` alone cannot make for every model and library."""
    if not target.model.is_known:
        return "give tune-missing its shapes: an earlier table (--shapes), or a verbose log (--from-log)"
    if target.base.is_rocm5:
        return (
            "build the engine's own tuner, and name it with --tuner: the built-in one needs ROCm 6 or newer"
        )
    return TUNE


def how_to_learn_shapes(target: Setup, blas: Blas) -> str:
    verbose = how_to_set(target, f"STRATA_{blas.name.upper()}_VERBOSE", "1")
    return f"{verbose}; let Strata read a prompt, stop it, and check again: its log will tell"


def how_to_get_rocm(target: Draft) -> str:
    if dropped := [arch for arch in target.affected if arch in chips.DROPPED_BY_ROCM]:
        return (
            f"install ROCm 6.3.3, or your distro's own build: AMD's later ones have no {dropped[0]} kernels"
        )
    return target.install_hints["rocm"]


def how_to_set(target: Setup, name: str, value: str) -> str:
    if target.config:
        return f'add "{name}": "{value}" to the config\'s "env"'
    return f"set {name}={value} where Strata is started"

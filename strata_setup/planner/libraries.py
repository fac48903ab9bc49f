"""The order of the library folders, and whether the engine is better off with it."""

import re
from collections.abc import Sequence

from strata_setup.blas import ROCBLAS, Blas
from strata_setup.engine.model import EngineInputs, at_best, predict
from strata_setup.errors import BadInput
from strata_setup.facts.libraries import CONFIG, GIVEN
from strata_setup.facts.target import Setup
from strata_setup.host import chips
from strata_setup.host.rocm import Install


def wanted_lib_dirs(setup: Setup) -> list[str]:
    """Return the `lib_dirs` that put the first install in front."""
    entries = list(setup.config.lib_dirs) if setup.config else []
    if setup.installs and not (setup.config and setup.brings_own_rocm):
        ours = setup.record.lib_dirs or ()
        alive = [entry for entry in entries if entry not in ours or setup.folders[entry].exists]
        entries = _system_folders_last(setup, _with_install(setup, alive, setup.installs[0]))
    if setup.env_file:  # it may be loaded from anywhere
        return [str(setup.folders[entry].path) for entry in entries if entry]
    return entries


def would_harm(before: EngineInputs, after: EngineInputs, archs: Sequence[str]) -> bool:
    """Tell whether other libraries would cost a card something.

    Libraries with which a table works today are the engine's own, wherever they lie.
    """
    is_too_old = before.is_rocm7 and after.is_rocm7 is False
    working = {card.blas for arch in archs if (card := predict(at_best(before), arch)).tuned}
    swaps_one = any(before.libraries[blas].version != after.libraries[blas].version for blas in working)
    return is_too_old or swaps_one or any(is_worse(before, after, arch) for arch in archs)


def is_worse(before: EngineInputs, after: EngineInputs, arch: str) -> bool:
    """Tell whether a card loses its table, its kernels, or the prompt route that suits it."""
    old, new = predict(before, arch), predict(after, arch)

    def had_kernels(blas: Blas) -> bool:
        return bool(before.libraries[blas].path) and not before.kernels[blas, arch].lack

    if had_kernels(ROCBLAS) and after.kernels[ROCBLAS, arch].surely_lacks:
        return True  # rocBLAS computes all that no table covers
    if old.tuned:
        return not new.tuned
    if had_kernels(new.blas) and after.kernels[new.blas, arch].lack:
        return True
    suits_fp16 = arch in chips.ROCBLAS_ONLY
    return old.fp16_route != new.fp16_route and new.fp16_route != suits_fp16


def _with_install(setup: Setup, entries: list[str], install: Install) -> list[str]:
    """Add an install's folders in front, spelled as the config spells them already, if it does."""
    if install.origin == CONFIG:
        return entries
    added = []
    for folder in (setup.folders[str(path)] for path in install.lib_dirs):
        if folder.is_system:
            continue
        if setup.separator in str(folder.path) or ";" in str(folder.path):
            message = f"the loader would split {folder.path} at its separator"
            raise BadInput(message, "link to it from a plain path")
        spellings = (entry for entry in entries if setup.folders[entry].real == folder.real)
        added.append(next(spellings, str(folder.path)))
    others = [entry for entry in entries if entry not in added]
    # A ROCm that is gone may only be unmounted, and the engine was built with it.
    gone = [
        entry for entry in others if re.search("(?i)rocm|therock", entry) and not setup.folders[entry].exists
    ]
    at = others.index(gone[-1]) + 1 if gone and install.origin != GIVEN else 0
    return [*others[:at], *added, *others[at:]]


def _system_folders_last(setup: Setup, entries: list[str]) -> list[str]:
    """Move system folders behind ROCm's. All else keeps its order."""
    last = max((at for at, entry in enumerate(entries) if setup.folders[entry].is_rocm), default=-1)
    return sorted(entries[: last + 1], key=lambda entry: setup.folders[entry].is_system) + entries[last + 1 :]

"""Findings on ROCm installs, the loader and the libraries' versions."""

from collections.abc import Iterator

from strata_setup.engine.model import Cause
from strata_setup.errors import WRITE
from strata_setup.findings import Finding, error, note, warning
from strata_setup.host.loader import Loaded
from strata_setup.host.versions import Library
from strata_setup.planner.cards import is_too_old
from strata_setup.planner.messages.wording import how_to_get_rocm
from strata_setup.planner.plan import TargetPlan

_REBUILD = "rebuild the engine against this ROCm, or give --rocm-path for the one it was built with"
_STORES = ("/nix/store", "/gnu/store")  # Nix and Guix give each library of one ROCm a folder of its own


def on_libraries(target: TargetPlan) -> Iterator[Finding]:
    after = target.after
    if target.config and target.lacks_package:
        message = f"The config starts {target.config.exe}, but no HIP package of it is installed."
        yield warning(
            "package-missing", message, "run `strata update`, or name its folder in STRATA_COMPONENTS_DIR"
        )
    if target.lacks_package or (target.model.own_engine and after.starts):
        return
    for entry in target.config.lib_dirs if target.config else ():
        if entry in after.lib_dirs and not target.folders[entry].exists:
            message = f"lib_dirs names {entry}, which does not exist; the server skips it in silence."
            yield warning("lib-dir-dead", message, "restore the folder, or remove it from the config")
    if not target.installs and not any(
        library.version or library.path for library in after.libraries.values()
    ):
        yield warning("no-rocm", "No ROCm install was found.", how_to_get_rocm(target))
        return
    starts = (log.current_start for log in target.judged_logs)
    if is_too_old(target, after) and not any(start and not start.library_errors for start in starts):
        found = " and ".join(str(library) for library in after.libraries.values() if library.version)
        message = f"The engine would load {found}, from before ROCm 7. Strata needs ROCm 7 or newer."
        yield warning("rocm-too-old", message, how_to_get_rocm(target))
    yield from _installs(target)
    yield from _loader(target)
    for card in target.cards:
        if card.planned.cause not in (Cause.NOT_BUILT, Cause.NO_LOADER):
            for finding in _version(target, card.library):  # a library that is absent has none
                yield finding if after.starts else finding._replace(minor=True)


def _installs(target: TargetPlan) -> Iterator[Finding]:
    if not target.installs:
        return
    best, *others = target.installs
    if target.keeps_other_rocm:
        message = f"{best.root} is not put first: a card would be worse off than with today's libraries."
        if not target.choices.off:
            yield note("rocm-kept", message, WRITE.plus("--rocm-path", best.root.argument), minor=True)
        return
    if target.brings_own_rocm:
        if target.rocm_path:
            message = "--rocm-path has no effect: this engine brings its own ROCm."
            yield warning("rocm-path-ignored", message, "leave it out")
        return
    for library in target.after.loaded.values():
        if library.path and library.via == "path" and best.has(library.name) and library.home != best.root:
            message = f"{best.root} should win, but the engine loads {library.path} first."
            variable = "PATH" if target.windows else "LD_LIBRARY_PATH"
            yield warning(
                "system-rocm-shadowed", message, f"remove {library.path.parent} from lib_dirs or {variable}"
            )
            return
    for other in (other for other in others if other.origin == "distro"):
        message = f"The distro's ROCm in {other.lib_dirs[0]} is shadowed by {best.root}."
        yield note("distro-library-shadowed", message, minor=True)
    if shadowed := [str(other.root) for other in others if other.origin != "distro"]:
        message = f"{best.root} wins over {', '.join(shadowed)}; --rocm-path picks another."
        yield note("rocm-shadowed", message, minor=True)


def _loader(target: TargetPlan) -> Iterator[Finding]:
    winner, loaded = target.winner, target.after.loaded
    for kind, (name, path, via, _, home) in loaded.items():
        offered = winner.library(kind) if winner else None
        if winner and offered and not target.windows and not winner.has(name):
            instead = f"It loads {path} instead." if path else "It will not start."
            message = f"The engine needs {name}, but its ROCm has {offered}; no order can change that."
            yield warning("soname-mismatch", f"{message} {instead}", _REBUILD)
        elif not path:
            message = f"The engine needs {name}, which it will not find, so it will not start."
            yield error("library-not-found", message, _REBUILD)
        elif target.windows and via == "system" and offered:
            message = f"Windows loads the driver's {path} ahead of {offered}, whatever PATH says."
            yield warning("system32-dll", message, f"copy {offered.name} beside the engine's executable")
        elif winner and offered and via == "rpath" and home != winner.root:
            message = f"A path built into the engine (RPATH) makes it load {path}, and not {offered}."
            yield warning("rpath-wins", message, _REBUILD)
    homes = {library.name: _home(library) for library in loaded.values() if library.path}
    if len(set(homes.values())) > 1 and not target.windows:
        mix = ", ".join(f"{name} from {home}" for name, home in homes.items())
        yield warning("mixed-installs", f"The engine would mix ROCm installs: {mix}.", "complete one of them")


def _home(library: Loaded) -> str:
    return next((store for store in _STORES if str(library.real).startswith(store + "/")), str(library.home))


def _version(target: TargetPlan, library: Library) -> Iterator[Finding]:
    title = library.blas.title
    if not library.version:
        cause = f"{library.path} has no version header" if library.path else f"{title} was not found"
        cause += f" and could not be asked ({library.load_error})" if library.load_error else ""
        fix = f"give --{library.blas}-version" if library.path else how_to_get_rocm(target)
        yield warning("version-unknown", f"{cause}, so no table can be matched.", fix)
    elif library.load_error:
        message = f"{library.path} could not be asked ({library.load_error}), so its {library.source} counts."
        yield note("library-not-asked", message, minor=True)
    elif library.source == "library" and library.header not in (None, library.version):
        message = f"{library.path} is {library}, but its header says {library.header}. The library counts."
        yield warning(
            "header-disagrees", message, f"install the development package that matches this {title}"
        )

"""Findings on ROCm installs, the loader and the libraries' versions."""

from collections.abc import Iterator

from strata_setup.facts.installs import bundle_comes_first
from strata_setup.findings import Finding, error, note, warning
from strata_setup.fixes import WRITE
from strata_setup.host import rocm
from strata_setup.host.distros import install_hint
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.host.versions import Library
from strata_setup.planner.config_plan import ConfigPlan

_REBUILD = "rebuild the engine against this ROCm, or give --rocm-path for the one it was built with"


def findings(plan: ConfigPlan) -> Iterator[Finding]:
    facts, order = plan.facts, plan.scenario.order
    host = facts.common.host
    yield from _dead_folders(plan)
    has_library = any(library.version or library.path for library in order.libraries.values())
    if not facts.installs and not has_library:
        yield warning("no-rocm", "No ROCm install was found.", install_hint(host, "rocm"))
        return
    if order.is_rocm7 is False:
        found = " and ".join(str(library) for library in order.libraries.values() if library.version)
        message = f"The engine would load {found}, from before ROCm 7. Strata needs ROCm 7 or newer."
        yield warning("rocm-too-old", message, install_hint(host, "rocm"))
    yield from _installs(plan)
    yield from _loader(plan)
    for verdict in plan.verdicts:
        if verdict.planned.broken not in ("not-built", "no-loader"):
            for finding in _version(host, verdict.match.library):  # a library that is absent has none
                yield finding if order.is_complete else finding._replace(minor=True)


def _dead_folders(plan: ConfigPlan) -> Iterator[Finding]:
    host, config = plan.facts.common.host, plan.facts.config
    if not config:
        return
    for entry in config.lib_dirs:
        if entry in plan.scenario.order.lib_dirs and not host.path(entry, config.cwd).is_dir():
            message = f"lib_dirs names {entry}, which does not exist; the server skips it in silence."
            yield warning("lib-dir-dead", message, "restore the folder, or remove it from the config")


def _installs(plan: ConfigPlan) -> Iterator[Finding]:
    facts = plan.facts
    if not facts.installs:
        return
    best, *others = facts.installs
    if plan.keeps_other_rocm:
        message = f"{best.root} is not put first: a card would be worse off than with today's libraries."
        if not plan.wishes.choices.off:
            yield note("rocm-kept", message, WRITE.plus("--rocm-path", best.root.local), minor=True)
        return
    if bundle_comes_first(facts.launcher):
        if facts.common.rocm_path:
            message = "--rocm-path has no effect: this engine brings its own ROCm."
            yield warning("rocm-path-ignored", message, "leave it out")
        return
    for name, path, via in plan.scenario.order.loaded.values():
        has_copy = any((folder / name).is_file() for folder in best.lib_dirs)
        if path and via == "path" and has_copy and not best.holds(path):
            message = f"{best.root} should win, but the engine loads {path} first."
            fix = f"remove {path.parent} from lib_dirs or {facts.common.host.loader_variable}"
            yield warning("system-rocm-shadowed", message, fix)
            return
    for other in (other for other in others if other.origin == "distro"):
        message = f"The distro's ROCm in {other.lib_dirs[0]} is shadowed by {best.root}."
        yield note("distro-library-shadowed", message, minor=True)
    if shadowed := [str(other.root) for other in others if other.origin != "distro"]:
        message = f"{best.root} wins over {', '.join(shadowed)}; --rocm-path picks another."
        yield note("rocm-shadowed", message, minor=True)


def _loader(plan: ConfigPlan) -> Iterator[Finding]:
    windows, folders = plan.facts.common.host.windows, plan.winner.lib_dirs if plan.winner else ()
    homes = {}
    for kind, (name, path, via) in plan.scenario.order.loaded.items():
        offered = next(filter(None, (rocm.library_in(folder, kind) for folder in folders)), None)
        if path:
            homes[name] = _home_of(plan, path)
        if offered and not windows and not any((folder / name).is_file() for folder in folders):
            instead = f"It loads {path} instead." if path else "It will not start."
            message = f"The engine needs {name}, but its ROCm has {offered}; no order can change that."
            yield warning("soname-mismatch", f"{message} {instead}", _REBUILD)
        elif not path:
            message = f"The engine needs {name}, which it will not find, so it will not start."
            yield error("library-not-found", message, _REBUILD)
        elif windows and via == "system" and offered:
            message = f"Windows loads the driver's {path} ahead of {offered}, whatever PATH says."
            yield warning("system32-dll", message, f"copy {offered.name} beside the engine's executable")
        elif offered and via == "rpath" and not path.same(offered.parent / name):
            message = f"A path built into the engine (RPATH) makes it load {path}, and not {offered}."
            yield warning("rpath-wins", message, _REBUILD)
    if len({home.resolve() for home in homes.values()}) > 1 and not windows:
        mix = ", ".join(f"{name} from {home}" for name, home in homes.items())
        yield warning("mixed-installs", f"The engine would mix ROCm installs: {mix}.", "complete one of them")


def _home_of(plan: ConfigPlan, library: HostPath) -> HostPath:
    """Nix and Guix give each library of one ROCm a folder of its own."""
    for store in ("/nix/store", "/gnu/store"):
        if str(library.resolve()).startswith(store + "/"):
            return plan.facts.common.host.path(store)
    return next((install.root for install in plan.facts.installs if install.holds(library)), library.parent)


def _version(host: Host, library: Library) -> Iterator[Finding]:
    title = library.blas.title
    if not library.version:
        cause = f"{library.path} has no version header" if library.path else f"{title} was not found"
        cause += f" and could not be asked ({library.load_error})" if library.load_error else ""
        fix = f"give --{library.blas}-version" if library.path else install_hint(host, "rocm")
        yield warning("version-unknown", f"{cause}, so no table can be matched.", fix)
    elif library.load_error:
        message = f"{library.path} could not be asked ({library.load_error}), so its {library.source} counts."
        yield note("library-not-asked", message, minor=True)
    elif library.source == "library" and library.header not in (None, library.version):
        message = f"{library.path} is {library}, but its header says {library.header}. The library counts."
        fix = f"install the development package that matches this {title}"
        yield warning("header-disagrees", message, fix)

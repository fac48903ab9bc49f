"""What to tell the user about ROCm installs, the loader and the libraries' versions."""

from collections.abc import Iterator, Sequence

from strata_setup.host import rocm, versions
from strata_setup.host.distros import install_hint
from strata_setup.host.versions import Library
from strata_setup.planner.context import Context
from strata_setup.planner.findings import Finding, error, note, warning
from strata_setup.planner.libraries import BUNDLE, Runtime

_REBUILD = "rebuild the engine against this ROCm, or give --rocm-path for the one it was built with"


def findings(context: Context, runtime: Runtime, needed: Sequence[str]) -> Iterator[Finding]:
    """`needed` are the libraries that the selected cards take tables for."""
    for entry in context.config.lib_dirs if context.config else ():
        if entry in runtime.lib_dirs and not context.path(entry).is_dir():
            message = f"lib_dirs names {entry}, which does not exist; the server skips it in silence."
            yield warning("lib-dir-dead", message, "restore the folder, or remove it from the config")
    if not runtime.installs and not any(
        library.version or library.path for library in runtime.libraries.values()
    ):
        yield warning("no-rocm", "No ROCm install was found.", install_hint(context.host, "rocm"))
        return
    yield from _install_findings(context, runtime)
    yield from _loader_findings(context, runtime)
    for library in (runtime.libraries[kind] for kind in needed):
        yield from _version_findings(context, library)


def _install_findings(context: Context, runtime: Runtime) -> Iterator[Finding]:
    if not runtime.installs:
        return
    winner, *others = runtime.installs
    if winner.origin == BUNDLE:
        if context.survey.rocm_path:
            yield warning(
                "rocm-path-ignored",
                "--rocm-path has no effect: this engine brings its own ROCm.",
                "leave it out",
            )
        return
    for name, path, via in runtime.loaded.values():
        if (
            path
            and via == "path"
            and not winner.holds(path)
            and any((each / name).is_file() for each in winner.lib_dirs)
        ):
            message = f"{winner.root} should win, but the engine loads {path} first."
            yield warning(
                "system-rocm-shadowed", message, f"remove {path.parent} from lib_dirs or the loader's path"
            )
            return
    for other in others:
        if other.origin == "distro":
            message = f"The distro's ROCm in {other.lib_dirs[0]} is shadowed by {winner.root}."
            yield note("distro-library-shadowed", message)
    if shadowed := [str(other.root) for other in others if other.origin != "distro"]:
        yield note(
            "rocm-shadowed", f"{winner.root} wins over {', '.join(shadowed)}; --rocm-path picks another."
        )


def _loader_findings(context: Context, runtime: Runtime) -> Iterator[Finding]:
    windows, folders = context.host.windows, runtime.installs[0].lib_dirs if runtime.installs else ()
    homes = {}
    for kind, (name, path, via) in runtime.loaded.items():
        offered = next(filter(None, (rocm.library_in(folder, kind) for folder in folders)), None)
        if path:
            homes[name] = next((each.root for each in runtime.installs if each.holds(path)), path.parent)
        if offered and not windows and not any((folder / name).is_file() for folder in folders):
            instead = f"It loads {path} instead." if path else "It will not start."
            message = f"The engine needs {name}, but its ROCm has {offered}; no order can change that."
            yield warning("soname-mismatch", f"{message} {instead}", _REBUILD)
        elif not path:
            yield error(
                "library-not-found", f"The engine needs {name}, which the loader will not find.", _REBUILD
            )
        elif windows and via == "system" and offered:
            message = f"Windows loads the driver's {path} ahead of {offered}, whatever PATH says."
            yield warning("system32-dll", message, f"copy {offered.name} beside the engine's executable")
        elif offered and via == "rpath" and not path.same(offered.parent / name):
            message = f"An RPATH makes the engine load {path} and not {offered}, whatever the order."
            yield warning("rpath-wins", message, _REBUILD)
    if len({home.resolve() for home in homes.values()}) > 1 and not windows:
        mix = ", ".join(f"{name} from {home}" for name, home in homes.items())
        yield warning("mixed-installs", f"The engine would mix ROCm installs: {mix}.", "complete one of them")


def _version_findings(context: Context, library: Library) -> Iterator[Finding]:
    name = versions.TITLES[library.kind]
    if not library.version:
        cause = f"{library.path} has no version header" if library.path else f"{name} was not found"
        cause += f" and could not be asked ({library.load_error})" if library.load_error else ""
        fix = f"give --{library.kind}-version" if library.path else install_hint(context.host, "rocm")
        yield warning("version-unknown", f"{cause}, so no table can be matched.", fix)
    elif library.load_error:
        message = f"{library.path} could not be asked ({library.load_error}), so its {library.source} counts."
        yield note("library-not-asked", message)
    elif library.source == "library" and library.header not in (None, library.version):
        message = f"{library.path} is {library}, but its header says {library.header}. The library counts."
        yield warning(
            "header-disagrees", message, f"install the development package that matches this {name}"
        )

"""What bears on a target's plan, is there, and could not be read or resolved.

`HostPath` notes every such failure, and tells it from an absence. Here we pick those that matter to a target.
What was not looked at, such as the cards under `--arch`, is neither.
"""

from collections.abc import Mapping, Sequence

from strata_setup.blas import BOTH, HIPBLASLT
from strata_setup.engine import model
from strata_setup.engine.discovery import Target
from strata_setup.engine.model import EngineInputs
from strata_setup.facts.devices import Devices
from strata_setup.facts.host import HostFacts
from strata_setup.facts.libraries import BUNDLE, CONFIG, GIVEN, loader_path, unresolved_entries
from strata_setup.facts.target import UNRESOLVED, Setup
from strata_setup.host import kfd, rocm
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.host.rocm import Install


def is_elsewhere(host: Host, target: Target) -> bool:
    """Tell whether a config's paths are another machine's: its engine is not here, nor just unbuilt.

    A library folder in someone's home shows that they are this one's. A system folder shows nothing.
    """
    config, engine = target.config, target.engine
    if not (config and engine) or config.is_component or engine.exe.exists():
        return False
    folders = (host.path(entry, config.cwd) for entry in config.lib_dirs)
    has_own_rocm = any(folder.is_within(host.path("/home")) and folder.is_dir() for folder in folders)
    table = config.env.get(HIPBLASLT.variable, "").split(host.separator)[0]
    has_its_places = engine.folder.is_dir() and (not table or host.path(table, config.cwd).exists())
    is_unbuilt = any(engine.exe.is_within(home) for home in (config.cwd, engine.checkout) if home)
    return not (has_own_rocm or (config.cwd.is_dir() and (is_unbuilt or has_its_places)))


def before_loading(
    host: Host,
    facts: HostFacts,
    target: Target,
    env: Mapping[str, str],
    installs: Sequence[Install],
    in_the_search: Mapping[HostPath, str],
) -> dict[str, str]:
    """Collect what is unknown of the engine, the user's library, and the installs that might come first."""
    engine, library = target.engine, facts.state.library
    home = engine and (engine.folder.parent if engine.packaged else engine.folder)  # with the other packages
    if home and target.config and target.config.is_component:
        home = home.parent  # and the file that pins one
    unread = {
        path: why
        for path, why in facts.unread.items()
        if target.lacks_package or (home and path.is_within(home)) or library in (path, path.parent)
    }
    if not installs or installs[0].origin not in (BUNDLE, GIVEN, CONFIG):
        unread |= {path: why for path, why in in_the_search.items() if not path.name.startswith("version")}
    spelled = [
        *unresolved_entries(host, target, env),
        *(env.get(blas.variable, "") for blas in BOTH if facts.env_file),
    ]
    unresolved = {text: UNRESOLVED for text in spelled if "$" in text and not host.path(text).exists()}
    in_config = loader_path(host, target, target.config.env) if target.config else []
    with host.noting(unread):
        for folder in in_config:
            folder.names()
    return {str(path): why for path, why in unread.items()} | unresolved


def after_loading(
    setup: Setup, inputs: EngineInputs, devices: Devices, in_loading: Mapping[HostPath, str]
) -> dict[str, str]:
    """Add what is unknown of the libraries, the tables that the engine is given, and the GPUs."""
    is_asked = all(library.source != "header" for library in inputs.libraries.values())
    unread = {
        str(path): why
        for path, why in in_loading.items()
        if path in inputs.folders
        or rocm.library_kind(path.name)
        or (path.name.endswith(".h") and not is_asked)
    }
    opened = (model.opened(model.at_best(inputs), blas, arch) for blas, arch in inputs.kernels)
    unread |= {str(file.path): file.problem or "" for file in opened if file and file.is_unread}
    kernel_folders = {found.folder for found in inputs.kernels.values() if found.folder}
    unread |= {
        str(folder): why for folder in sorted(kernel_folders, key=str) if (why := folder.why_unlisted())
    }
    nodes = [obstacle for obstacle in devices.inventory.obstacles if obstacle.kind == "node-unreadable"]
    return {
        **setup.unread,
        **unread,
        **{node.path: node.detail for node in nodes if not kfd.is_kept_from_us(node)},
    }

"""What is wrong with the settings as they are written today."""

from collections.abc import Iterator, Sequence

from strata_setup.catalog.table import HIPBLASLT, ROCBLAS
from strata_setup.engine import variables
from strata_setup.planner.context import Context
from strata_setup.planner.delivery import Delivery
from strata_setup.planner.findings import WRITE, Finding, warning
from strata_setup.planner.libraries import Runtime
from strata_setup.planner.matching import Choice, route_is_on


def findings(
    context: Context, runtime: Runtime, choices: Sequence[Choice], delivery: Delivery
) -> Iterator[Finding]:
    """Those that a write cures have `WRITE` as their fix."""
    for choice in choices:
        yield from _stale(context, choice, delivery)
        if choice.library.kind in runtime.displaced:
            message = f"With lib_dirs as it is, the engine loads {runtime.displaced[choice.library.kind]}"
            yield warning("library-order", f"{message} and not {choice.library.path}.", WRITE)
        if choice.state == "matched" and not choice.active:
            yield from _idle(context, choice)
    if not (config := context.config):
        return
    ours = context.survey.last_write(config.path).get("env", {})
    if dropped := [name for name in ours if name not in config.env and delivery.changes(name, config.env)]:
        message = f"{config.path} has lost {' and '.join(dropped)}; Strata's own setup discards table paths."
        yield warning("keys-dropped", message, WRITE)
    for name, value in config.env.items():
        if name in variables.ALL and (shell := context.host.env.get(name, value)) != value:
            message = f"The shell has {name}={shell}, but the engine gets the config's {value!r}."
            yield warning("shell-overridden", message, f"unset {name}, or change it in the config")


def _stale(context: Context, choice: Choice, delivery: Delivery) -> Iterator[Finding]:
    kind = choice.library.kind
    name = variables.PATHS[kind]
    by_hand = f"remove {name} from the config" if name in context.own else f"unset {name}"
    fix = WRITE if delivery.changes(name, context.own) else by_hand
    for path in context.configured(kind):
        if not path.exists() or (kind == HIPBLASLT and path.is_dir()):
            yield warning("table-path-dead", f"{name} names {path}, which is no file.", fix)
    for miss in choice.misses:
        if miss.is_stale:
            yield warning(
                "table-stale", f"The configured {miss.file.path} no longer fits: {miss.reason}.", fix
            )


def _idle(context: Context, choice: Choice) -> Iterator[Finding]:
    assert choice.file
    path, origin = choice.file.path, choice.file.origin
    if origin == "config" and choice.library.kind == ROCBLAS and not route_is_on(context, ROCBLAS):
        yield warning("table-idle", f"{path} is idle without {variables.FP16_ROUTE}=1.", WRITE)
    elif origin == "engine" and context.engine and path.parent == context.engine.tuning:
        yield warning(
            "table-not-switched-on", f"The engine has {choice.name}, but is not told to use it.", WRITE
        )

"""What to tell the user about an architecture's table, and about a config that has drifted from it."""

from collections.abc import Iterator, Sequence

from strata_setup.catalog import kernels
from strata_setup.catalog.store import digest
from strata_setup.catalog.table import HIPBLASLT, ROCBLAS
from strata_setup.engine import variables
from strata_setup.engine.abilities import READS_V2
from strata_setup.host import hardware, versions
from strata_setup.planner.context import Context
from strata_setup.planner.findings import RETUNE, TUNE, WRITE, Finding, note, warning
from strata_setup.planner.matching import Choice, Miss, is_sibling, judge, route_is_on


def findings(context: Context, choice: Choice) -> Iterator[Finding]:
    arch, library = choice.arch, choice.library
    has_kernels = kernels.has_kernels(kernels.kernel_folder(library, arch, context.env), arch)
    if has_kernels is False:
        message = f"This build of {library} has no kernels for {arch}."
        yield warning("no-kernels", message, f"install a ROCm that was built for {arch}")
    if choice.state == "missing":
        message = f"No table fits {arch} with {library}; its name would be {choice.name}."
        yield warning("table-missing", f"{message} The engine runs, but may read prompts slower.", TUNE)
    elif choice.state == "off":
        yield _switched_off(context, choice)
    elif choice.state == "not-needed" and choice.record:
        yield note("nothing-to-gain", f"Tuning {arch} on this build of {library} found nothing faster.")
    elif choice.state == "not-needed":
        yield note(
            "engine-takes-no-table",
            f"This engine reads no {versions.TITLES[library.kind]} tables.",
            "update it",
        )
    yield from (_passed_over(miss, choice) for miss in choice.misses if not _is_stale(miss))
    if choice.state == "missing":
        yield from _near_misses(context, choice)
    if choice.state == "matched":
        yield from _reservations(context, choice)


def drift(context: Context, choices: Sequence[Choice]) -> Iterator[Finding]:
    """What is wrong with the settings as they are, and `configure --write-env` cures."""
    config = context.config
    for kind in dict.fromkeys(choice.library.kind for choice in choices if choice.state != "unknown"):
        name = variables.PATHS[kind]
        for path in context.configured(kind):
            if not path.exists() or (kind == HIPBLASLT and path.is_dir()):
                fix = WRITE if name in context.own else f"unset {name}"
                yield warning("table-path-dead", f"{name} names {path}, which is no file.", fix)
    for choice in choices:
        for miss in filter(_is_stale, choice.misses):
            yield warning(
                "table-stale", f"The configured {miss.file.path} no longer fits: {miss.reason}.", WRITE
            )
        if choice.state != "matched" or choice.active or not choice.file:
            continue
        if (
            choice.file.origin == "config"
            and choice.library.kind == ROCBLAS
            and not route_is_on(context, ROCBLAS)
        ):
            yield warning(
                "table-idle", f"{choice.file.path} is idle without {variables.FP16_ROUTE}=1.", WRITE
            )
        elif (
            context.engine
            and choice.file.origin == "engine"
            and choice.file.path.parent == context.engine.tuning
        ):
            yield warning(
                "table-not-switched-on", f"The engine has {choice.name}, but is not told to use it.", WRITE
            )
    ours = context.survey.written.get(str(config.path), {}).get("env", {}) if config else {}
    if config and (dropped := [name for name in ours if name not in config.env]):
        message = f"{config.path} has lost {' and '.join(dropped)}; Strata's own setup discards table paths."
        yield warning("keys-dropped", message, WRITE)


def overridden(context: Context) -> Iterator[Finding]:
    shell, own = context.host.env, context.config.env if context.config else {}
    for name in variables.ALL:
        if name in own and shell.get(name, own[name]) != own[name]:
            message = f"The shell has {name}={shell[name]}, but the engine gets the config's {own[name]!r}."
            yield warning("shell-overridden", message, f"unset {name}, or change it in the config")


def _is_stale(miss: Miss) -> bool:
    return miss.file.origin == "config" and miss.cause in ("version", "arch", "library")


def _passed_over(miss: Miss, choice: Choice) -> Finding:
    message = f"{miss.file.path} is not used: {miss.reason}."
    if miss.cause == "misfit":
        return warning("table-misfit", message, None if choice.file else TUNE)
    if miss.cause == "refused":
        return warning(
            "table-refused",
            message,
            "correct that line; `strata-setup tables add FILE` mends a BOM and comments",
        )
    keep = "keep it under that name with `strata-setup tables add FILE`" if miss.cause == "name" else None
    return note("table-near-miss", message, keep)


def _near_misses(context: Context, choice: Choice) -> Iterator[Finding]:
    told, other_versions = {miss.file.path.resolve() for miss in choice.misses}, dict[str, None]()
    for file in context.catalog.everything():
        named_for_it = file.path.name.startswith(f"{choice.arch}-") and choice.library.kind in file.path.name
        if file.path.resolve() in told or not isinstance(
            miss := judge(context, file, choice.arch, choice.library), Miss
        ):
            continue
        if miss.cause == "version" and file.table and file.table.arch == choice.arch:
            other_versions[file.path.name] = None
        elif named_for_it or miss.cause in ("sibling", "empty", "v2", "name"):
            yield _passed_over(miss, choice)
    if other_versions:
        names = ", ".join(other_versions)
        yield note("table-near-miss", f"These are for other versions than {choice.library.version}: {names}.")


def _switched_off(context: Context, choice: Choice) -> Finding:
    name = variables.FP16_ROUTE if choice.library.kind == ROCBLAS else variables.SWITCH
    where = "the config" if name in context.own else "the shell"
    setting = f"{name}={context.env[name]} in {where}"
    if name not in context.own and name not in context.host.env:
        setting = '"hipblaslt_table": false in the config'
    idle = f", so {choice.file.path.name} lies unused" if choice.file else ""
    return note(
        "table-off", f"{setting} switches {choice.arch}'s table off{idle}.", "remove that setting to use one"
    )


def _reservations(context: Context, choice: Choice) -> Iterator[Finding]:
    file, host, record = choice.file, context.host, choice.record
    assert file and file.table
    if is_sibling(file.table, choice.arch):
        message = f"{file.path} is for {file.table.arch}. Only some engines load it on {choice.arch}"
        yield warning("table-sibling", f"{message}, and its ids are unlikely to exist there.", RETUNE)
    if file.table.revision == 2:
        reads = "this one does not" if context.engine_mentions(READS_V2) is False else "check the log"
        yield warning("table-v2", f"{file.path} is a V2 table, which only the newest engines read; {reads}.")
    tuned_on = record.identity if record and record.sha256 == digest(file.data) else None
    if tuned_on and versions.build_identity(host, choice.library) not in (None, tuned_on):
        message = f"{choice.library.path} is another build than {file.path.name} was tuned on"
        yield warning("library-build-changed", f"{message}, under the same version number.", RETUNE)
    cwsr = host.path("/sys/module/amdgpu/parameters/cwsr_enable")
    if hardware.is_listed(choice.arch, "cwsr_unsafe") and not host.windows and cwsr.peek() != "0":
        yield warning(
            "cwsr-enabled",
            f"On {choice.arch} a hipBLASLt table can reset the GPU while the driver's CWSR is on.",
            "boot with amdgpu.cwsr_enable=0",
        )

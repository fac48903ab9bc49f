"""What to tell the user about an architecture's table."""

from collections.abc import Iterator

from strata_setup.catalog import kernels
from strata_setup.catalog.table import HIPBLASLT, ROCBLAS
from strata_setup.engine import variables
from strata_setup.engine.abilities import READS_V2
from strata_setup.host import hardware, versions
from strata_setup.planner.context import Context
from strata_setup.planner.findings import RETUNE, TUNE, Finding, note, warning
from strata_setup.planner.matching import Choice, Miss, is_sibling, judge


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
    yield from (_passed_over(miss, choice) for miss in choice.misses if not miss.is_stale)
    if choice.state == "missing":
        yield from _near_misses(context, choice)
    if choice.state == "matched":
        yield from _reservations(context, choice)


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
    file, host = choice.file, context.host
    assert file and file.table
    if is_sibling(file.table, choice.arch):
        message = f"{file.path} is for {file.table.arch}. Only some engines load it on {choice.arch}"
        yield warning("table-sibling", f"{message}, and its ids are unlikely to exist there.", RETUNE)
    if file.table.revision == 2:
        reads = "this one does not" if context.engine_mentions(READS_V2) is False else "check the log"
        yield warning(
            "table-v2", f"{file.path} is a V2 table, which only the newest engines read; {reads}.", RETUNE
        )
    if choice.skipped:
        message = f"{file.path.name} lacks {len(choice.skipped)} cases that its tuning run had to skip."
        yield warning("table-incomplete", message, TUNE)
    if choice.library.kind == HIPBLASLT and variables.switch(context.env) is False:
        message = f"{variables.SWITCH} is off, but the path in {variables.PATHS[HIPBLASLT]} beats it."
        yield note("table-off-ignored", message, "to do without a table, remove that path too")
    if choice.other_build:
        message = f"{choice.library.path} is another build than {file.path.name} was tuned on"
        yield warning("library-build-changed", f"{message}, under the same version number.", RETUNE)
    cwsr = host.path("/sys/module/amdgpu/parameters/cwsr_enable")
    if hardware.is_listed(choice.arch, "cwsr_unsafe") and not host.windows and cwsr.peek() != "0":
        yield warning(
            "cwsr-enabled",
            f"On {choice.arch} a hipBLASLt table can reset the GPU while the driver's CWSR is on.",
            "boot with amdgpu.cwsr_enable=0",
        )

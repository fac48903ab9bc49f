"""A finding for each link of the engine's chain that can break, with its cure."""

from collections.abc import Iterator

from strata_setup.blas import HIPBLASLT, ROCBLAS
from strata_setup.catalog.kernels import Kernels
from strata_setup.engine.variables import FP16_ROUTE
from strata_setup.findings import Finding, note, some_of, warning
from strata_setup.fixes import WRITE
from strata_setup.host import hardware, visibility
from strata_setup.host.versions import Library
from strata_setup.planner.config_plan import ConfigPlan
from strata_setup.planner.evidence import Evidence
from strata_setup.planner.verdicts import Verdict
from strata_setup.planner.wording import how_to_remove, how_to_set, where_set

_AS_GFX1030 = (
    f'add "{visibility.OVERRIDE}": "10.3.0" to the config\'s "env", and use an engine built for gfx1030'
)
_PROVE = "start Strata, and check again: its log will tell"


def findings(plan: ConfigPlan, verdict: Verdict, evidence: Evidence) -> Iterator[Finding]:
    broken, arch = verdict.planned.broken, verdict.arch
    kernels = plan.launch.kernels[verdict.planned.blas, arch]
    if broken == "not-built":
        yield _not_built(plan, arch)
    elif broken == "no-loader":
        yield _no_loader(plan, verdict)
    elif not kernels.lack and not verdict.match.switched_off:
        yield from _route(plan, verdict)
    if kernels.lack and broken != "no-loader":
        yield _no_kernels(plan, verdict.match.library, arch, kernels)
    elif (beneath := plan.launch.kernels[ROCBLAS, arch]).lack == "arch" and beneath.targets:
        yield _no_kernels(plan, plan.launch.libraries[ROCBLAS], arch, beneath)  # it runs what no row serves
    yield from _doubts(plan, verdict, evidence)
    if (
        verdict.planned.loads
        and verdict.planned.blas is HIPBLASLT
        and plan.launch.cwsr
        and hardware.is_listed(arch, "cwsr_unsafe")
    ):
        message = (
            f"On {arch} a hipBLASLt table can reset the GPU while the driver may suspend kernels (CWSR)."
        )
        yield warning("cwsr-enabled", message, "boot with amdgpu.cwsr_enable=0")


def _not_built(plan: ConfigPlan, arch: str) -> Finding:
    built_for = plan.launch.built_for
    fix = f"run Strata's setup again on this card, or get its package for {arch}"
    if hardware.is_listed(arch, "like_gfx1030") and "gfx1030" in built_for:
        fix = how_to_set(plan.facts, visibility.OVERRIDE, "10.3.0")
    return warning(
        "engine-not-built", f"The engine was not built for {arch}, only for {some_of(built_for, 8)}.", fix
    )


def _no_loader(plan: ConfigPlan, verdict: Verdict) -> Finding:
    if verdict.state == "unserved":
        return warning(
            "engine-lacks-hipblaslt",
            "The engine was built without hipBLASLt, so it can use no table. "
            "A rebuild made one owner's prompts 41 to 71% faster.",
            "install hipBLASLt's development files, delete build-hip, and rebuild with Strata's setup",
        )
    message = f"This engine reads no {verdict.planned.blas.title} tables"
    if hardware.is_listed(verdict.arch, "stock_build_takes_no_table"):
        return note(
            "engine-takes-no-table", f"{message}: for {verdict.arch}, only some forks do.", minor=True
        )
    return note("engine-takes-no-table", f"{message}.", "update Strata")


def _no_kernels(plan: ConfigPlan, library: Library, arch: str, kernels: Kernels) -> Finding:
    variable = library.blas.kernel_variable
    message = f"This build of {library} has no kernels for {arch}, so the engine will die on a long prompt."
    fix = f"install a ROCm that was built for {arch}"
    if kernels.lack == "variable":
        message = f"{variable} names {kernels.folder}, in which {library} finds no kernels for {arch}."
        fix = f"{how_to_remove(plan.facts, variable)}, or name the very folder that holds the kernel files"
    elif kernels.lack == "folder":
        message = f"{library.path} has no folder {library.blas}/library beside it, and so no kernels."
        fix = f"reinstall {library.blas.title}; in an image, copy that folder along with the library"
    elif kernels.lack == "wheel-device":
        message = f"The ROCm wheels lack the package with the kernels for {arch}."
        fix = f"in their venv, pip install rocm-sdk-device-{arch} from AMD's index, then run rocm-sdk init"
    elif kernels.lack == "wheel-link":
        message = f"The ROCm wheels have kernels for {arch}, but _rocm_sdk_devel does not link to them."
        fix = "in their venv, run rocm-sdk init"
    if kernels.lack == "arch" and hardware.is_listed(arch, "like_gfx1030") and "gfx1030" in kernels.targets:
        fix = _AS_GFX1030
    return warning("no-kernels", message, fix)


def _route(plan: ConfigPlan, verdict: Verdict) -> Iterator[Finding]:
    card, facts = verdict.planned, plan.facts
    if card.blas is HIPBLASLT and card.fp16_route:
        setting = f"{FP16_ROUTE}={plan.launch.env[FP16_ROUTE]} in {where_set(facts, FP16_ROUTE)}"
        message = f"{setting} takes {card.arch}'s prompts off hipBLASLt, so no table of its can run."
        yield warning("table-bypassed", message, how_to_remove(facts, FP16_ROUTE))
    if card.blas is not ROCBLAS or card.fp16_route:
        return
    is_known = plan.launch.abilities.recognised
    engine = "This engine takes" if is_known else "Older engines take"
    message = f"{engine} the FP16 route, which rocBLAS tables serve, only with {FP16_ROUTE}=1."
    message += " On RX 6000 cards that route alone read prompts up to 1.9x as fast."
    if not plan.wishes.may_set_fp16:
        others = some_of(
            arch for arch in plan.wishes.affected if not hardware.is_listed(arch, "rocblas_only")
        )
        message += f" But it holds for every card, and would cost {others} its table, so we do not set it."
        yield warning("fp16-route-shared", message, "update Strata: current engines choose for each card")
    elif is_known:
        yield warning("fp16-route-off", message, how_to_set(facts, FP16_ROUTE, "1"))
    else:
        yield note("fp16-route-off", message, how_to_set(facts, FP16_ROUTE, "1"))


def _doubts(plan: ConfigPlan, verdict: Verdict, evidence: Evidence) -> Iterator[Finding]:
    engine, abilities = plan.facts.engine, plan.launch.abilities
    is_open = verdict.state == "missing" and plan.facts.config and not abilities.recognised
    if evidence.doubt == "engine" or is_open:
        what = "is unlike any engine that we know" if abilities.readable else "cannot be read"
        subject = engine.exe if engine else "The engine's package"
        message = f"{subject} {what}, so the verdict is uncertain: it may take no table."
        yield warning("engine-unknown", message, _PROVE)
    elif evidence.doubt == "list":
        message = (
            f"{HIPBLASLT.variable} is a list of tables. Only engines with Strata's pull request 2513 read "
            "lists; any other then loses every table."
        )
        yield warning(
            "table-list", message, f"{_PROVE}. If it refuses the list, use --table-mode folder or single"
        )
    elif evidence.doubt == "shapes":
        message = (
            "This engine is for another model, whose shapes we do not know, so the verdict is uncertain."
        )
        fix = f'run it once with "STRATA_{verdict.planned.blas.name.upper()}_VERBOSE": "1", and check again'
        yield warning("engine-other-shapes", message, fix)
    elif evidence.doubt == "kernels":
        library = verdict.match.library
        message = f"No folder {library.blas}/library was found beside {library.path}: it may have no kernels."
        yield warning("kernels-not-found", message, f"if long prompts fail, reinstall {library.blas.title}")
    if verdict.arch in plan.delivery.left_out:
        served = some_of(
            parcel.arch for parcel in plan.delivery.parcels if parcel.blas is verdict.planned.blas
        )
        why = plan.delivery.left_out[verdict.arch]
        message = f"A table fits {verdict.arch}, but the engine gets only {served}'s: {why}."
        if plan.wishes.choices.table_mode == "single":
            yield warning("table-unserved", message, WRITE.plus("--table-mode", "auto"))
        else:
            remark = "only for an engine with Strata's pull request 2513"
            yield warning(
                "table-unserved", message, WRITE.plus("--table-mode", "list")._replace(remark=remark)
            )

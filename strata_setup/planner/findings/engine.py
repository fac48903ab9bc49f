"""A finding for each link of the engine's chain that can break, with its cure."""

from collections.abc import Iterator

from strata_setup.blas import HIPBLASLT, ROCBLAS, Blas
from strata_setup.engine.variables import FP16_ROUTE
from strata_setup.findings import Finding, note, some_of, warning
from strata_setup.fixes import WRITE
from strata_setup.host import chips, visibility
from strata_setup.planner.config_plan import ConfigPlan
from strata_setup.planner.evidence import Evidence
from strata_setup.planner.verdicts import Verdict
from strata_setup.planner.wording import how_to_remove, how_to_set, switch_off, where_set
from strata_setup.state.benchmarks import Benchmark

_PROVE = "start Strata, and check again: its log will tell"


def findings(plan: ConfigPlan, verdict: Verdict, evidence: Evidence) -> Iterator[Finding]:
    card, arch = verdict.planned, verdict.arch
    if card.broken == "not-built":
        yield _not_built(plan, arch)
    elif card.broken == "no-loader":
        yield _no_loader(plan, verdict)
    if card.broken != "no-loader" and plan.launch.kernels[card.blas, arch].lack:
        yield _no_kernels(plan, card.blas, arch)._replace(minor=card.broken == "not-built")
    elif verdict.dies:
        yield _no_kernels(plan, ROCBLAS, arch)
    if card.broken not in ("not-built", "no-kernels") and not verdict.match.switched_off:
        yield from _bypassed(plan, verdict) if card.fp16_route else _off_fp16_route(plan, verdict)
    yield from _doubts(plan, verdict, evidence)
    if evidence.benchmark and any(row.verdict == "slower" for row in evidence.benchmark.rows):
        yield _measured_slower(plan, evidence.benchmark)
    if arch in plan.delivery.left_out:
        yield _left_out(plan, verdict)
    if card.loads and card.blas is HIPBLASLT and plan.launch.cwsr and arch in chips.CWSR_UNSAFE:
        message = f"On {arch} a hipBLASLt table can reset the GPU while the driver may pause its work (CWSR)."
        yield warning("cwsr-enabled", message, "boot with amdgpu.cwsr_enable=0")


def _not_built(plan: ConfigPlan, arch: str) -> Finding:
    built_for = plan.launch.built_for
    message = f"The engine was not built for {arch}, only for {some_of(built_for, 8)}."
    fix = f"run Strata's setup again on this card, or get its package for {arch}"
    if arch in chips.LIKE_GFX1030:
        if "gfx1030" in built_for:
            fix = how_to_set(plan.facts, visibility.OVERRIDE, "10.3.0")
        elif plan.launch.kernels[ROCBLAS, arch].lack == "arch":
            fix = _as_gfx1030(plan)
    return warning("engine-not-built", message, fix)


def _as_gfx1030(plan: ConfigPlan) -> str:
    return f"{how_to_set(plan.facts, visibility.OVERRIDE, '10.3.0')}, and use an engine built for gfx1030"


def _no_loader(plan: ConfigPlan, verdict: Verdict) -> Finding:
    if verdict.state == "unserved":
        return warning(
            "engine-lacks-hipblaslt",
            "The engine was built without hipBLASLt, so it can use no table. "
            "A rebuild made one owner's prompts 41 to 71% faster.",
            "install hipBLASLt's development files, delete build-hip, and rebuild with Strata's setup",
        )
    message = f"This engine reads no {verdict.planned.blas.title} tables"
    if verdict.arch in chips.STOCK_BUILD_TAKES_NO_TABLE:
        message += f": for {verdict.arch}, only some forks of Strata do."
        return note("engine-takes-no-table", message, minor=True)
    fix = "update Strata"
    if verdict.arch in chips.FP16_BY_DEFAULT and not plan.launch.abilities.fp16_route:
        fix += f"; that also brings a faster way to read prompts on this card ({FP16_ROUTE}=1)"
    return note("engine-takes-no-table", f"{message}.", fix, minor=verdict.match.switched_off)


def _no_kernels(plan: ConfigPlan, blas: Blas, arch: str) -> Finding:
    library, kernels = plan.launch.libraries[blas], plan.launch.kernels[blas, arch]
    variable = blas.kernel_variable
    if kernels.lack == "variable":
        cause = f"{variable} names {kernels.folder}, in which {library} finds no kernels for {arch}"
        fix = f"{how_to_remove(plan.facts, variable)}, or name the very folder that holds the kernel files"
    elif kernels.lack == "folder":
        cause = f"{library.path} has no folder {blas}/library beside it, and so no kernels"
        fix = f"reinstall {blas.title}; in a container image, copy that folder along with the library"
    elif kernels.lack == "wheel-device":
        cause = f"The ROCm wheels lack the package with the kernels for {arch}"
        fix = f"in their venv, pip install rocm-sdk-device-{arch} from AMD's index, then run rocm-sdk init"
    elif kernels.lack == "wheel-link":
        cause = f"The ROCm wheels have kernels for {arch}, but _rocm_sdk_devel does not link to them"
        fix = "in their venv, run rocm-sdk init"
    else:
        cause = f"This build of {library} has no kernels for {arch}"
        can_pose = arch in chips.LIKE_GFX1030 and "gfx1030" in kernels.targets
        fix = _as_gfx1030(plan) if can_pose else f"install a ROCm that was built for {arch}"
    effect = "The engine will die on a long prompt." if blas is ROCBLAS else "No table can run."
    return warning("no-kernels", f"{cause}. {effect}", fix)


def _bypassed(plan: ConfigPlan, verdict: Verdict) -> Iterator[Finding]:
    if verdict.planned.blas is not HIPBLASLT:
        return
    setting = f"{FP16_ROUTE}={plan.launch.env[FP16_ROUTE]} in {where_set(plan.facts, FP16_ROUTE)}"
    message = f"{setting} takes {verdict.arch}'s prompts off hipBLASLt, so no table of its can run."
    fix = how_to_remove(plan.facts, FP16_ROUTE)
    gainers = [arch for arch in plan.wishes.affected if arch not in plan.wishes.against_fp16]
    if gainers and not plan.launch.abilities.fp16_by_default:
        message += f" On this engine {some_of(gainers)} needs it, so only one kind of card can be fast."
        fix = f"update Strata, whose current engines choose for each card, and {fix}"
    yield warning("table-bypassed", message, fix)


def _off_fp16_route(plan: ConfigPlan, verdict: Verdict) -> Iterator[Finding]:
    abilities, card = plan.launch.abilities, verdict.planned
    if card.blas is not ROCBLAS:
        return
    if card.broken == "no-loader" and not abilities.fp16_route:
        return
    is_rx6000 = card.arch in chips.FP16_BY_DEFAULT
    if card.broken == "no-loader" and not is_rx6000:
        return
    engine = "This engine uses" if abilities.recognised else "Older engines use"
    message = f"{engine} {card.arch}'s rocBLAS table only with {FP16_ROUTE}=1."
    if is_rx6000:
        message += " Even with no table, that switch made prompts up to 1.9x as fast on such cards."
    if others := some_of(plan.wishes.against_fp16):
        message += f" But it holds for every card, and would cost {others} its table, so we do not set it."
        fix = 'give each kind of card a config of its own, by its "gpu"'
        if is_rx6000 and not abilities.fp16_by_default:
            fix = "update Strata: current engines choose for each card"
        yield warning("fp16-route-shared", message, fix)
    elif abilities.recognised and is_rx6000:
        yield warning("fp16-route-off", message, how_to_set(plan.facts, FP16_ROUTE, "1"))
    else:
        yield note("fp16-route-off", message, how_to_set(plan.facts, FP16_ROUTE, "1"), minor=not is_rx6000)


def _doubts(plan: ConfigPlan, verdict: Verdict, evidence: Evidence) -> Iterator[Finding]:
    """The other doubts have findings of their own, on the cards and the libraries."""
    library = verdict.match.library
    may_tune_in_vain = (
        verdict.state == "missing" and plan.facts.config and not plan.launch.abilities.recognised
    )
    if evidence.doubt == "engine" or may_tune_in_vain:
        yield _engine_unknown(plan)
    elif evidence.doubt == "list":
        message = (
            f"{HIPBLASLT.variable} is a list of tables. Only engines with Strata's pull request 2513 read "
            "lists; any other then loses every table."
        )
        fix = f"{_PROVE}. If it refuses the list, use --table-mode folder or single"
        yield warning("table-list", message, fix)
    elif evidence.doubt == "sibling":
        message = f"{verdict.arch} is given a related card's table, which older engines refuse."
        yield warning("table-sibling", message, _PROVE)
    elif evidence.doubt == "shapes":
        message = "This engine is for another model, so we cannot tell whether the table covers its work."
        fix = f"{how_to_set(plan.facts, f'STRATA_{library.blas.name.upper()}_VERBOSE', '1')}; then {_PROVE}"
        yield warning("engine-other-shapes", message, fix)
    elif evidence.doubt == "kernels":
        message = f"The kernel files of {library.path} were not found: it may have none."
        yield warning("kernels-not-found", message, f"if long prompts fail, reinstall {library.blas.title}")


def _measured_slower(plan: ConfigPlan, benchmark: Benchmark) -> Finding:
    """Where the table also gains something, its user may well have chosen to keep it."""
    has_gain = any(row.verdict == "faster" for row in benchmark.rows)
    level, how = (note, "faster in some ways, but slower in others") if has_gain else (warning, "slower")
    return level(
        "bench-slower", f"With its table the engine was measured to be {how}.", switch_off(plan.facts)
    )


def _engine_unknown(plan: ConfigPlan) -> Finding:
    engine = plan.facts.engine
    if not engine:
        cause = "The engine was not found"
    elif engine.abilities.readable:
        cause = f"{engine.exe} is unlike any engine that we know"
    else:
        cause = f"{engine.exe} cannot be read"
    return warning("engine-unknown", f"{cause}, so the verdict is uncertain: it may take no table.", _PROVE)


def _left_out(plan: ConfigPlan, verdict: Verdict) -> Finding:
    served = some_of(parcel.arch for parcel in plan.delivery.parcels if parcel.blas is verdict.planned.blas)
    why = plan.delivery.left_out[verdict.arch]
    message = f"A table fits {verdict.arch}, but the engine gets only {served}'s: {why}."
    if plan.wishes.choices.table_mode == "single":
        return warning("table-unserved", message, WRITE.plus("--table-mode", "auto"))
    remark = "only for an engine with Strata's pull request 2513: any other loses both tables"
    return warning("table-unserved", message, WRITE.plus("--table-mode", "list")._replace(remark=remark))

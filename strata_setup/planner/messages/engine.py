"""Findings on what keeps the engine from running a table on a card, or leaves that in doubt."""

from collections.abc import Iterator

from strata_setup.blas import HIPBLASLT, ROCBLAS, Blas
from strata_setup.engine.model import Cause, Doubt
from strata_setup.engine.variables import FP16_ROUTE
from strata_setup.errors import TUNE, USE, WRITE
from strata_setup.findings import Finding, note, some_of, warning
from strata_setup.host import chips, hardware
from strata_setup.planner.cards import CardPlan
from strata_setup.planner.messages.wording import (
    how_to_get_rocm,
    how_to_learn_shapes,
    how_to_remove,
    how_to_set,
    switch_off,
    where_set,
)
from strata_setup.planner.plan import TargetPlan

_PROVE = "start Strata, and check again: its log will tell"


def on_engine(target: TargetPlan, card: CardPlan) -> Iterator[Finding]:
    planned, arch = card.planned, card.arch
    if card.logged and not card.table:  # the log is believed, and not our model
        return
    if planned.cause is Cause.NOT_BUILT:
        yield _not_built(target, arch)
    elif planned.cause is Cause.NO_LOADER:
        yield _no_loader(target, card)
    if lack := on_kernels(target, card):
        yield lack
    is_told = card.switched_off or any(FP16_ROUTE in env for env in target.after.overlays.get(arch, ()))
    if planned.cause not in (Cause.NOT_BUILT, Cause.NO_KERNELS) and not is_told:
        yield from _bypassed(target, card) if planned.fp16_route else _off_fp16_route(target, card)
    yield from _doubts(target, card)
    if loss := on_benchmark(target, card):
        yield loss
    if arch in target.left_out and not card.planned.tuned:
        yield _left_out(target, card)
    if card.is_unsafe or (planned.loads and planned.blas is HIPBLASLT and target.after.risks_reset(arch)):
        message = f"On {arch} a hipBLASLt table can reset the GPU while the driver may pause its work (CWSR)."
        yield warning("cwsr-enabled", message, "boot with amdgpu.cwsr_enable=0")


def on_kernels(target: TargetPlan, card: CardPlan) -> Finding | None:
    """Word a library's lack of kernels for a card."""
    planned, kernels = card.planned, target.after.kernels
    if planned.cause is not Cause.NO_LOADER and kernels[planned.blas, card.arch].lack:
        return _no_kernels(target, planned.blas, card.arch)._replace(minor=planned.cause is Cause.NOT_BUILT)
    return _no_kernels(target, ROCBLAS, card.arch) if kernels[ROCBLAS, card.arch].surely_lacks else None


def on_benchmark(target: TargetPlan, card: CardPlan) -> Finding | None:
    """Word what `bench` found slower with a card's table."""
    if not card.benchmark or all(row.verdict != "slower" for row in card.benchmark.rows):
        return None
    message = "With its table the engine was measured to be"
    if not card.benchmark.shows_a_loss:  # its user may well have chosen to keep it
        return note(
            "bench-slower", f"{message} faster in some ways, but slower in others.", switch_off(target)
        )
    if card.status == "slower":
        return warning(
            "bench-slower", f"{message} slower.", switch_off(target) if card.planned.tuned else WRITE
        )
    fix = USE.plus(card.slower.id)._replace(remark="to use it anyway") if card.slower else None
    return note("bench-slower", f"{message} slower.", fix, minor=True)


def _not_built(target: TargetPlan, arch: str) -> Finding:
    built_for = target.after.built_for
    message = f"The engine was not built for {arch}, only for {some_of(built_for, 8)}."
    fix = f"run Strata's setup again on this card, or get its package for {arch}"
    if arch in chips.LIKE_GFX1030:
        if "gfx1030" in built_for:
            fix = how_to_set(target, hardware.OVERRIDE, "10.3.0")
        elif target.after.kernels[ROCBLAS, arch].lack == "arch":
            fix = _as_gfx1030(target)
    return warning("engine-not-built", message, fix)


def _as_gfx1030(target: TargetPlan) -> str:
    return f"{how_to_set(target, hardware.OVERRIDE, '10.3.0')}, and use an engine built for gfx1030"


def _no_loader(target: TargetPlan, card: CardPlan) -> Finding:
    if card.state == "unserved":
        return warning(
            "engine-lacks-hipblaslt",
            "The engine was built without hipBLASLt, so it can use no table. "
            "A rebuild made one owner's prompts 41 to 71% faster.",
            "install hipBLASLt's development files, delete build-hip, and rebuild with Strata's setup",
        )
    message = f"This engine reads no {card.planned.blas.title} tables"
    if target.model.own_engine:
        message = (
            f"{target.model.name} runs on {target.model.own_engine}, which is reported to read no tables."
        )
        return note("engine-takes-no-table", message, minor=True)
    if card.arch in chips.STOCK_BUILD_TAKES_NO_TABLE:
        message += f": for {card.arch}, only some forks of Strata do."
        return note("engine-takes-no-table", message, minor=True)
    fix = "update Strata"
    if card.arch in chips.FP16_BY_DEFAULT and not target.after.abilities.fp16_route:
        fix += f"; that also brings a faster way to read prompts on this card ({FP16_ROUTE}=1)"
    return note("engine-takes-no-table", f"{message}.", fix, minor=card.switched_off)


def _no_kernels(target: TargetPlan, blas: Blas, arch: str) -> Finding:
    library, kernels = target.after.libraries[blas], target.after.kernels[blas, arch]
    variable = blas.kernel_variable
    if kernels.lack == "variable":
        cause = f"{variable} names {kernels.folder}, in which {library} finds no kernels for {arch}"
        fix = f"{how_to_remove(target, variable)}, or name the folder that holds {blas.title}'s kernel files"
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
        fix = _as_gfx1030(target) if can_pose else f"install a ROCm that was built for {arch}"
        fix = how_to_get_rocm(target) if arch in chips.DROPPED_BY_ROCM else fix
    effect = "The engine will die on a long prompt." if blas is ROCBLAS else "No table can run."
    return warning("no-kernels", f"{cause}. {effect}", fix)


def _bypassed(target: TargetPlan, card: CardPlan) -> Iterator[Finding]:
    if card.planned.blas is not HIPBLASLT:
        return
    setting = f"{FP16_ROUTE}={target.after.env[FP16_ROUTE]} in {where_set(target, FP16_ROUTE)}"
    message = f"{setting} takes {card.arch}'s prompts off hipBLASLt, so no table of its can run."
    fix = how_to_remove(target, FP16_ROUTE)
    gainers = [arch for arch in target.affected if arch not in target.fp16_losers]
    if gainers and not target.after.abilities.fp16_by_default:
        message += f" On this engine {some_of(gainers)} needs it, so only one kind of card can be fast."
        fix = f"update Strata, whose current engines choose for each card, and {fix}"
    yield warning("table-bypassed", message, fix)


def _off_fp16_route(target: TargetPlan, card: CardPlan) -> Iterator[Finding]:
    abilities, is_rx6000 = target.after.abilities, card.arch in chips.FP16_BY_DEFAULT
    gains_without_table = is_rx6000 and abilities.fp16_route
    if card.planned.blas is not ROCBLAS or (
        card.planned.cause is Cause.NO_LOADER and not gains_without_table
    ):
        return
    engine = "This engine uses" if abilities.recognised else "Older engines use"
    message = f"{engine} {card.arch}'s rocBLAS table only with {FP16_ROUTE}=1."
    if is_rx6000:
        message += " Even with no table, that switch made prompts up to 1.9x as fast on such cards."
    if others := some_of(target.fp16_losers):
        message += f" But it holds for every card, and would cost {others} its table, so we do not set it."
        fix = 'give each kind of card a config of its own, by its "gpu"'
        if is_rx6000 and not abilities.fp16_by_default:
            fix = "update Strata: current engines choose for each card"
        yield warning("fp16-route-shared", message, fix)
    elif abilities.recognised and is_rx6000:
        yield warning("fp16-route-off", message, how_to_set(target, FP16_ROUTE, "1"))
    else:
        yield note("fp16-route-off", message, how_to_set(target, FP16_ROUTE, "1"), minor=not is_rx6000)


def _doubts(target: TargetPlan, card: CardPlan) -> Iterator[Finding]:
    """Word the doubts that have no finding of their own, on the cards or the libraries."""
    library = card.library
    may_tune_in_vain = card.state == "missing" and target.config and not target.after.abilities.recognised
    if card.doubt in (Doubt.NO_EXECUTABLE, Doubt.ODD_EXECUTABLE) or may_tune_in_vain:
        yield _engine_unknown(target)
    elif card.doubt is Doubt.LIST:
        message = (
            f"{HIPBLASLT.variable} is a list of tables. Only engines with Strata's pull request 2513 read "
            "lists; any other then loses every table."
        )
        fix = f"{_PROVE}. If it refuses the list, use --table-mode folder or single"
        yield warning("table-list", message, fix)
    elif card.doubt is Doubt.SIBLING:
        message = f"{card.arch} is given a related card's table, which older engines refuse."
        yield warning("table-sibling", message, _PROVE)
    elif card.doubt is Doubt.SHAPES:
        message = f"We do not know the model {target.model.name}, and so whether the table covers its work."
        yield warning("engine-other-shapes", message, how_to_learn_shapes(target, library.blas))
    elif card.doubt is Doubt.INDEX:
        message = f"The kernel index of {library.path} cannot be read: {card.fit.detail}."
        tune = TUNE._replace(remark=f"or reinstall {library.blas.title}")
        yield warning(
            "unreadable", f"{message} So the table may be for another build, and gain nothing.", tune
        )
    elif card.doubt is Doubt.NO_KERNEL_FILES:
        message = f"The kernel files of {library.path} were not found: it may have none."
        yield warning("kernels-not-found", message, f"if long prompts fail, reinstall {library.blas.title}")


def _engine_unknown(target: TargetPlan) -> Finding:
    engine = target.engine
    if not engine:
        cause = "The engine was not found"
    elif engine.abilities.readable:
        cause = f"{engine.exe} is unlike any engine that we know"
    else:
        cause = f"{engine.exe} cannot be read"
    return warning("engine-unknown", f"{cause}, so the verdict is uncertain: it may take no table.", _PROVE)


def _left_out(target: TargetPlan, card: CardPlan) -> Finding:
    served = some_of(placed.arch for placed in target.placements if placed.blas is card.planned.blas)
    message = f"A table fits {card.arch}, but the engine gets only {served}'s: {target.left_out[card.arch]}."
    if target.choices.table_mode == "single":
        return warning("table-unserved", message, WRITE.plus("--table-mode", "auto"))
    if not target.after.abilities.recognised:
        message += " To serve both, name Strata's folder with --engine, or use a list."
    remark = "only for an engine with Strata's pull request 2513: any other loses both tables"
    return warning("table-unserved", message, WRITE.plus("--table-mode", "list")._replace(remark=remark))

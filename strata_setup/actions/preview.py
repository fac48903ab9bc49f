"""A plan as far as it can be used without a write, that is, without the copies that it would make."""

from strata_setup.blas import BOTH, HIPBLASLT
from strata_setup.engine import model
from strata_setup.engine.variables import SWITCH
from strata_setup.host.paths import HostPath
from strata_setup.planner.cards import CardPlan
from strata_setup.planner.plan import TargetPlan
from strata_setup.planner.settings import Placement


def variables_now(target: TargetPlan) -> dict[str, str]:
    """Return the planned variables, naming only files that exist, by paths that hold from any folder."""
    variables = dict(target.variables)
    for blas in BOTH:
        placements = [placed for placed in target.placements if placed.blas is blas]
        in_place = [placed for placed in placements if target.is_in_place(placed)]
        if in_place and not variables.get(blas.variable):  # the engine finds them in its own folder
            continue
        if in_place != placements:
            variables = _without_copies(target, variables, placements)
        elif variables.get(blas.variable) and (config := target.config):
            entries = model.entries(target.after._replace(env=variables), blas)
            variables[blas.variable] = target.separator.join(str(config.cwd / entry) for entry in entries)
    return variables


def needs_a_write(target: TargetPlan) -> bool:
    """Tell whether `variables_now` leaves a card without the table that a write would give it."""
    values = " ".join(variables_now(target).values())
    waiting = (_path_now(target, placed) for placed in target.placements if not target.is_in_place(placed))
    return any(not path or str(path) not in values for path in waiting)


def table_path(target: TargetPlan, card: CardPlan) -> HostPath | None:
    """Return where the engine gets a card's table from; until a copy is made, where it lies now."""
    for placed in target.placements:
        if placed.arch == card.arch and placed.table == card.table:
            return _path_now(target, placed)
    return card.table.path if card.table and not card.table.is_new else None


def _path_now(target: TargetPlan, placed: Placement) -> HostPath | None:
    if target.is_in_place(placed):
        return placed.place
    return None if placed.table.is_new else placed.table.path


def _without_copies(
    target: TargetPlan, variables: dict[str, str], placements: list[Placement]
) -> dict[str, str]:
    blas = placements[0].blas
    paths = [str(path) for placed in placements if (path := _path_now(target, placed))]
    is_list = all(str(placed.place) in variables.get(blas.variable, "") for placed in placements)
    has_our_switch = blas is HIPBLASLT and SWITCH not in target.base_settings
    gone = (blas.variable, SWITCH) if has_our_switch else (blas.variable,)
    named = {blas.variable: target.separator.join(paths if is_list else paths[:1])} if paths else {}
    return named | {name: value for name, value in variables.items() if name not in gone}

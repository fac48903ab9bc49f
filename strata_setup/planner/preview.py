"""A plan as far as it can be used without a write, that is, without the copies that it would make."""

from strata_setup.blas import BOTH, HIPBLASLT
from strata_setup.engine import model
from strata_setup.engine.variables import SWITCH
from strata_setup.host.paths import HostPath
from strata_setup.planner.config_plan import ConfigPlan
from strata_setup.planner.delivery import Parcel
from strata_setup.planner.verdicts import Verdict


def settings_now(plan: ConfigPlan) -> dict[str, str]:
    """The planned variables, naming only files that exist, by paths that hold from any folder."""
    settings, host = dict(plan.delivery.settings), plan.facts.common.host
    cwd = plan.facts.config.cwd if plan.facts.config else None
    for blas in BOTH:
        parcels = [parcel for parcel in plan.delivery.parcels if parcel.blas is blas]
        placed = [parcel for parcel in parcels if plan.is_in_place(parcel)]
        if placed and not settings.get(blas.variable):  # the engine finds them in its own folder
            continue
        if placed == parcels and settings.get(blas.variable):
            entries = model.entries(plan.launch._replace(env=settings), blas)
            settings[blas.variable] = host.separator.join(str(host.path(entry, cwd)) for entry in entries)
        elif placed != parcels:
            settings = _without_copies(plan, settings, parcels)
    return settings


def needs_a_write(plan: ConfigPlan) -> bool:
    """Whether `settings_now` leaves a card without the table that a write would give it."""
    values = " ".join(settings_now(plan).values())
    waiting = (_path_now(plan, parcel) for parcel in plan.delivery.parcels if not plan.is_in_place(parcel))
    return any(not path or str(path) not in values for path in waiting)


def table_path(plan: ConfigPlan, verdict: Verdict) -> HostPath | None:
    """Where the engine gets the table from; until a copy is made, where it lies now."""
    for parcel in plan.delivery.parcels:
        if parcel.arch == verdict.arch and parcel.offer == verdict.offer:
            return _path_now(plan, parcel)
    return verdict.offer.file.path if verdict.offer and not verdict.offer.is_new else None


def _path_now(plan: ConfigPlan, parcel: Parcel) -> HostPath | None:
    if plan.is_in_place(parcel):
        return parcel.place
    return None if parcel.offer.is_new else parcel.offer.file.path


def _without_copies(plan: ConfigPlan, settings: dict[str, str], parcels: list[Parcel]) -> dict[str, str]:
    blas, separator = parcels[0].blas, plan.facts.common.host.separator
    paths = [str(path) for parcel in parcels if (path := _path_now(plan, parcel))]
    is_list = all(str(parcel.place) in settings.get(blas.variable, "") for parcel in parcels)
    has_our_switch = blas is HIPBLASLT and SWITCH not in plan.wishes.settings
    gone = (blas.variable, SWITCH) if has_our_switch else (blas.variable,)
    named = {blas.variable: separator.join(paths if is_list else paths[:1])} if paths else {}
    return named | {name: value for name, value in settings.items() if name not in gone}

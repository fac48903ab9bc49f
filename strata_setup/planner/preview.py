"""A plan as far as it can be used without a write, that is, without the copies that it would make."""

from strata_setup.blas import BOTH, HIPBLASLT
from strata_setup.engine.variables import SWITCH
from strata_setup.host.paths import HostPath
from strata_setup.planner.config_plan import ConfigPlan
from strata_setup.planner.delivery import Parcel
from strata_setup.planner.verdicts import Verdict


def settings_now(plan: ConfigPlan) -> dict[str, str]:
    """The planned variables, naming only files that exist."""
    settings = dict(plan.delivery.settings)
    for blas in BOTH:
        parcels = [parcel for parcel in plan.delivery.parcels if parcel.blas is blas]
        if all(map(plan.is_in_place, parcels)):
            continue
        paths = [str(path) for parcel in parcels if (path := _path_now(plan, parcel))]
        settings[blas.variable] = plan.facts.common.host.separator.join(
            paths if _is_list(plan, parcels) else paths[:1]
        )
        if not paths:
            del settings[blas.variable]
        if blas is HIPBLASLT and SWITCH not in plan.wishes.settings:
            settings.pop(SWITCH, None)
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


def _is_list(plan: ConfigPlan, parcels: list[Parcel]) -> bool:
    return all(
        str(parcel.place) in plan.delivery.settings.get(parcel.blas.variable, "") for parcel in parcels
    )

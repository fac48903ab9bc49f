"""How the matched tables reach the engine: the variables to set, and the files to copy first."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from strata_setup.blas import BOTH, HIPBLASLT, ROCBLAS, Blas
from strata_setup.catalog.files import ID_LENGTH, TableFile
from strata_setup.engine import model, variables
from strata_setup.engine.model import Launch
from strata_setup.engine.variables import FP16_ROUTE, OFF, SWITCH
from strata_setup.errors import BadInput
from strata_setup.facts.config import ConfigFacts
from strata_setup.facts.offers import Offer
from strata_setup.facts.shelf import Shelf
from strata_setup.host.paths import HostPath, digest
from strata_setup.planner.matching import Match
from strata_setup.planner.wishes import Wishes


class Situation(NamedTuple):
    """What a delivery starts from."""

    facts: ConfigFacts
    wishes: Wishes
    shelf: Shelf
    launch: Launch  # with the variables of `wishes`
    claimed: Mapping[HostPath, Offer]  # the tables that other configs' plans count on, by their places

    def lying_at(self, path: HostPath) -> TableFile | None:
        return self.claimed[path].file if path in self.claimed else self.shelf.places.get(path)

    def is_free_for(self, path: HostPath, offer: Offer) -> bool:
        there = self.lying_at(path)
        return not there or there.data in (None, offer.file.data)  # what cannot be read fails the write


class Parcel(NamedTuple):
    """A table on its way to a card."""

    arch: str
    blas: Blas
    name: str  # that the engine looks for in a folder
    offer: Offer
    place: HostPath  # where the engine is to find it

    @property
    def is_copy(self) -> bool:
        return self.place != self.offer.file.path or self.offer.is_new


class Delivery(NamedTuple):
    settings: Mapping[str, str]  # our variables, as the file is to have them
    parcels: Sequence[Parcel] = ()
    left_out: Mapping[str, str] = {}  # why the engine cannot be given an architecture's table as well

    @property
    def copies(self) -> dict[HostPath, Offer]:
        """Whether they have been made already or not."""
        return {parcel.place: parcel.offer for parcel in self.parcels if parcel.is_copy}


def deliver(situation: Situation, matches: Sequence[Match]) -> Delivery:
    """`matches` are in the order of the cards."""
    delivery = Delivery(situation.wishes.settings)
    if situation.wishes.choices.off:
        return Delivery({**delivery.settings, **OFF})
    for blas in BOTH:
        own = [each for each in matches if each.library.blas is blas]
        parcels = [_parcel(situation, each, offer) for each in own if (offer := _to_send(each))]
        if any(each.hands_off and (each.misses or each.switched_off) for each in own):
            continue
        if parcels:
            delivery = (_rocblas if blas.takes_folder else _hipblaslt)(situation, delivery, parcels)
        elif own and not any(each.hands_off for each in own):
            delivery = _withdraw(situation, delivery, blas, own)
    return delivery


def launch_after(situation: Situation, delivery: Delivery) -> Launch:
    """What the engine would be started with, once the delivery is made."""
    env, files = situation.facts.env_with(delivery.settings), dict(situation.launch.files)
    for parcel in delivery.parcels:
        file = parcel.offer.file._replace(path=parcel.place)
        files[str(parcel.place)] = files[model.inside(str(parcel.place.parent), parcel.place.name)] = file
    return situation.launch._replace(env=env, files=files)


def _to_send(match: Match) -> Offer | None:
    """A table that the user made for shapes of their own is no tuning, but is better than none."""
    own = (miss.offer for miss in match.misses if miss.objection.cause == "shapes" and miss.offer.kept)
    return match.offer or (None if match.found_nothing else next(own, None))


def _parcel(situation: Situation, match: Match, offer: Offer) -> Parcel:
    place = offer.file.path
    if offer.origin == "shipped":
        folder = situation.facts.common.state.shipped_copies
        is_free = situation.is_free_for(folder / match.name, offer)
        place = folder / match.name if is_free else folder / offer.file.id / match.name
    return Parcel(match.arch, match.library.blas, match.name, offer, place)


def _withdraw(situation: Situation, delivery: Delivery, blas: Blas, matches: Sequence[Match]) -> Delivery:
    """No table fits, so a path that is there is stale."""
    settings = dict(delivery.settings)
    if settings.get(blas.variable):
        settings = _without_path(situation, settings, blas)
    is_retired = any(each.found_nothing for each in matches)
    if is_retired and blas is HIPBLASLT and situation.facts.we_set(SWITCH):
        del settings[SWITCH]
    return delivery._replace(settings=settings)


def _without_path(situation: Situation, settings: Mapping[str, str], blas: Blas) -> dict[str, str]:
    """A path in the shell would show through, and only an empty value silences it."""
    if situation.facts.common.host.env.get(blas.variable):
        return {**settings, blas.variable: ""}
    return {name: value for name, value in settings.items() if name != blas.variable or not value}


def _named(
    situation: Situation, delivery: Delivery, blas: Blas, value: str, parcels: Sequence[Parcel]
) -> Delivery:
    """Set a library's variable, unless the file's own spelling of it leads to the same tables."""
    spelled = delivery.settings.get(blas.variable)
    launch = situation.launch._replace(env={blas.variable: spelled or ""})
    reached = [model.opened(launch, blas, parcel.arch) if spelled else None for parcel in parcels]
    leads_there = all(
        file and file.path == parcel.place for file, parcel in zip(reached, parcels, strict=True)
    )
    has_more = len(model.entries(launch, blas)) > len(parcels)
    if not leads_there or has_more or situation.facts.common.env_file:
        delivery = delivery._replace(settings={**delivery.settings, blas.variable: value})
    return delivery._replace(parcels=[*delivery.parcels, *parcels])


def _first_only(delivery: Delivery, parcels: Sequence[Parcel], why: str) -> Delivery:
    return delivery._replace(left_out={**delivery.left_out, **{parcel.arch: why for parcel in parcels[1:]}})


def _rocblas(situation: Situation, delivery: Delivery, parcels: list[Parcel]) -> Delivery:
    wishes, launch = situation.wishes, situation.launch
    if wishes.choices.table_mode == "single":
        delivery, parcels = _first_only(delivery, parcels, "--table-mode is single"), parcels[:1]
    if len(parcels) == 1:
        delivery = _named(situation, delivery, ROCBLAS, str(parcels[0].place), parcels)
    else:
        folder = _rocblas_folder(situation, parcels)
        parcels = [parcel._replace(place=folder / parcel.name) for parcel in parcels]
        delivery = _named(situation, delivery, ROCBLAS, str(folder), parcels)
    # A 1 in the shell is written too: a service will not have this shell.
    by_itself = launch._replace(env={})
    is_needed = not all(model.takes_fp16_route(by_itself, parcel.arch) for parcel in parcels)
    is_silenced = variables.fp16_route(launch.env) is False
    if (is_needed or is_silenced) and not wishes.against_fp16 and FP16_ROUTE not in delivery.settings:
        return delivery._replace(settings={**delivery.settings, FP16_ROUTE: "1"})
    return delivery


def _rocblas_folder(situation: Situation, parcels: Sequence[Parcel]) -> HostPath:
    """One that holds them all under the engine's names, else one of ours in which nothing is written over."""
    folder = parcels[0].offer.file.path.parent
    if all(not parcel.is_copy and parcel.place == folder / parcel.name for parcel in parcels):
        return folder
    folder = situation.facts.common.state.rocblas_copies
    if all(situation.is_free_for(folder / parcel.name, parcel.offer) for parcel in parcels):
        return folder
    return folder / digest(" ".join(parcel.offer.file.id for parcel in parcels).encode())[:ID_LENGTH]


def _hipblaslt(situation: Situation, delivery: Delivery, parcels: list[Parcel]) -> Delivery:
    obstacle = _folder_obstacle(situation, parcels)
    mode = _hipblaslt_mode(situation, parcels, obstacle)
    if mode == "folder":
        return _by_switch(situation, delivery, parcels)
    if mode == "single":
        is_asked = situation.wishes.choices.table_mode == "single"
        if not is_asked:  # never take a working table away to serve another card
            parcels = sorted(parcels, key=lambda parcel: not _has_table(situation, parcel))
        why = "--table-mode is single" if is_asked else obstacle or "we cannot tell whether it reads lists"
        delivery, parcels = _first_only(delivery, parcels, why), parcels[:1]
    separator = situation.facts.common.host.separator
    paths = list(dict.fromkeys(str(parcel.place) for parcel in parcels))
    if len(paths) > 1 and (odd := [path for path in paths if separator in path]):
        fix = "move the table, or use --table-mode folder or single"
        raise BadInput(f"a list of tables cannot hold {odd[0]}, which has a {separator!r} in it", fix)
    return _named(situation, delivery, HIPBLASLT, separator.join(paths), parcels)


def _hipblaslt_mode(situation: Situation, parcels: Sequence[Parcel], obstacle: str | None) -> str:
    launch, engine = situation.launch, situation.facts.engine
    mode, asked_now = situation.wishes.choices.table_mode, situation.facts.common.options.table_mode
    if asked_now == "folder" and obstacle:
        raise BadInput(f"--table-mode folder is not possible: {obstacle}", "use --table-mode list or single")
    if mode != "auto" and not (mode == "folder" and obstacle):
        return mode
    paths = model.entries(launch, HIPBLASLT)
    # Leaving `list` for `auto` asks us to choose anew.
    leaves_list = asked_now and situation.facts.line.choices.table_mode == "list"
    if len(paths) > 1 and len(parcels) > 1 and not leaves_list:
        return "list"
    if engine and not obstacle:
        in_place = all(_lies_in_tuning(situation, parcel) for parcel in parcels)
        is_switched_on = variables.switch(launch.env) and not paths
        # A path into a package would go stale at its next update.
        if in_place and (is_switched_on or (engine.packaged and launch.abilities.switch)):
            return "folder"
    if len(parcels) == 1:
        return "list"
    if launch.abilities.recognised:
        return "single" if obstacle else "folder"
    could_lose_one = any(_has_table(situation, parcel) for parcel in parcels)
    return "single" if could_lose_one and not asked_now else "list"


def _has_table(situation: Situation, parcel: Parcel) -> bool:
    return model.predict(model.at_best(situation.launch), parcel.arch).broken in (None, "route")


def _lies_in_tuning(situation: Situation, parcel: Parcel) -> bool:
    engine = situation.facts.engine
    there = situation.lying_at(engine.tuning / parcel.name) if engine else None
    return bool(there and there.data == parcel.offer.file.data)


def _folder_obstacle(situation: Situation, parcels: Sequence[Parcel]) -> str | None:
    engine, abilities = situation.facts.engine, situation.launch.abilities
    if not engine or not engine.folder.is_dir():
        return "no engine was found"
    if abilities.recognised and not abilities.switch:
        return f"this engine does not know {SWITCH}"
    for parcel in parcels:
        target = engine.tuning / parcel.name
        may_yield = len(parcels) > 1 and parcel.offer.provenance not in ("option", "config")
        if _lies_in_tuning(situation, parcel) or (may_yield and _engines_own(situation, parcel)):
            continue
        is_anothers = situation.lying_at(target) and target not in situation.shelf.ours
        if is_anothers or target in situation.claimed or target in engine.listed:
            return f"{target} is not ours to replace"
        if not situation.shelf.tuning_is_writable:
            return f"{engine.tuning} is read-only"
    return None


def _engines_own(situation: Situation, parcel: Parcel) -> Offer | None:
    """The engine's own table in `tuning/`, if it serves the card too."""
    assert situation.facts.engine
    there = situation.shelf.given.get(situation.facts.engine.tuning / parcel.name)
    if not there or there.file.path in situation.shelf.ours:
        return None
    return None if model.judge(situation.launch, there.file, HIPBLASLT, parcel.arch) else there


def _by_switch(situation: Situation, delivery: Delivery, parcels: Sequence[Parcel]) -> Delivery:
    facts = situation.facts
    assert facts.engine
    placed = [
        parcel._replace(
            offer=_engines_own(situation, parcel) or parcel.offer, place=facts.engine.tuning / parcel.name
        )
        for parcel in parcels
    ]
    settings = _without_path(situation, delivery.settings, HIPBLASLT)  # any path beats the switch
    by_key = facts.config and facts.config.is_component and facts.config.hipblaslt_table
    if not (variables.switch(settings) or (by_key and variables.switch(facts.env_with(settings)))):
        settings[SWITCH] = "on"
    return delivery._replace(settings=settings, parcels=[*delivery.parcels, *placed])

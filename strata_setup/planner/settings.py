"""How the matched tables reach the engine: the variables to set, and the files to copy first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from strata_setup.blas import BOTH, HIPBLASLT, Blas
from strata_setup.catalog.files import ID_LENGTH, TableFile
from strata_setup.engine import model, variables
from strata_setup.engine.model import Cause, EngineInputs
from strata_setup.engine.variables import FP16_ROUTE, OFF, SWITCH
from strata_setup.errors import BadInput
from strata_setup.host.paths import HostPath, digest
from strata_setup.planner.draft import Draft
from strata_setup.planner.tables import Match


class Placement(NamedTuple):
    """A card's table, and where the engine is to find it."""

    arch: str
    blas: Blas
    name: str  # that the engine looks for in a folder
    table: TableFile
    place: HostPath

    @property
    def is_copy(self) -> bool:
        return self.place != self.table.path or self.table.is_new


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What a write gives a target."""

    variables: Mapping[str, str]  # ours, as the file is to have them
    placements: Sequence[Placement] = ()
    left_out: Mapping[str, str] = field(
        default_factory=dict
    )  # why an architecture's table cannot be given too

    @property
    def copies(self) -> dict[HostPath, TableFile]:
        """The tables to copy, by their places, whether that has been done already or not."""
        return {placed.place: placed.table for placed in self.placements if placed.is_copy}


def make_settings(draft: Draft, matches: Sequence[Match]) -> Settings:
    """Return the settings that give each card its table. `matches` are in the order of the cards."""
    settings = Settings(variables=draft.base_settings)
    if draft.choices.off:
        return Settings(variables={**draft.base_settings, **OFF})
    for blas in BOTH:
        own = [match for match in matches if match.library.blas is blas]
        if _leaves_as_it_is(own):
            continue
        if placements := [_place(draft, match, table) for match in own if (table := _to_give(match))]:
            settings = (_for_rocblas if blas.takes_folder else _for_hipblaslt)(draft, settings, placements)
        elif not any(match.hands_off for match in own):
            settings = _withdraw(draft, settings, blas, own)
    return settings


def held_settings(draft: Draft, matches: Sequence[Match]) -> Settings:
    """Return today's settings, less a table of ours that can reset the GPU and serves no other card.

    That risk is known, whatever else is not.
    """
    settings = Settings(variables=draft.base_settings)
    users = [match for match in matches if match.library.blas is HIPBLASLT]
    given = [name for name in (HIPBLASLT.variable, SWITCH) if draft.base_settings.get(name)]
    is_ours = bool(given) and all(map(draft.we_set, given)) and not draft.is_elsewhere
    if is_ours and users and all(match.is_unsafe for match in users):
        return _withdraw(draft, settings, HIPBLASLT, users)
    return settings


def inputs_with(draft: Draft, settings: Settings) -> EngineInputs:
    """Return what the engine would be started with, once these settings are written."""
    files = dict(draft.base.files)
    for placed in settings.placements:
        place, file = placed.place, replace(placed.table, path=placed.place)
        files[str(place)] = files[model.inside(str(place.parent), place.name)] = file
    return draft.base._replace(env=draft.env_with(settings.variables), files=files)


def _leaves_as_it_is(matches: Sequence[Match]) -> bool:
    """Tell whether one library's variables stay untouched, since any value of ours holds for every card."""
    is_users_business = any(match.hands_off and (match.rejected or match.switched_off) for match in matches)
    would_override = any(match.logged and not match.best for match in matches)
    return is_users_business or would_override or all(match.logged for match in matches)


def _to_give(match: Match) -> TableFile | None:
    """Return the table that fits, else one that the user made for shapes of their own."""
    own = (file for file, cause in match.rejected if cause is Cause.SHAPES and file.is_kept)
    return match.best or (None if match.is_better_without else next(own, None))


def _lying_at(draft: Draft, path: HostPath) -> TableFile | None:
    return draft.claimed[path].table if path in draft.claimed else draft.places.get(path)


def _is_free(draft: Draft, path: HostPath, table: TableFile) -> bool:
    there = _lying_at(draft, path)
    return not there or there.data is None or there.is_cut_from(table)  # what cannot be read fails the write


def _place(draft: Draft, match: Match, table: TableFile) -> Placement:
    place, folder = table.path, draft.state.shipped_copies
    if table.origin == "shipped":
        is_free = _is_free(draft, folder / match.name, table)
        place = folder / match.name if is_free else folder / table.id / match.name
    return Placement(match.arch, match.library.blas, match.name, table, place)


def _withdraw(draft: Draft, settings: Settings, blas: Blas, matches: Sequence[Match]) -> Settings:
    """Take a stale path out, where no card gets a table."""
    env = dict(settings.variables)
    if env.get(blas.variable):
        env = _without_path(draft, env, blas)
    if any(match.is_better_without for match in matches) and blas is HIPBLASLT and draft.we_set(SWITCH):
        env.pop(SWITCH, None)
    return replace(settings, variables=env)


def _without_path(draft: Draft, env: Mapping[str, str], blas: Blas) -> dict[str, str]:
    """Take a library's path out. One in the shell would show through, and only an empty value silences it."""
    if draft.shell.get(blas.variable):
        return {**env, blas.variable: ""}
    return {name: value for name, value in env.items() if name != blas.variable or not value}


def _by_path(draft: Draft, settings: Settings, value: str, placements: Sequence[Placement]) -> Settings:
    """Set a library's variable, unless the file's own spelling of it leads to the same tables."""
    blas = placements[0].blas
    spelled = settings.variables.get(blas.variable)
    inputs = draft.base._replace(env={blas.variable: spelled or ""})
    reached = [(model.opened(inputs, blas, placed.arch), placed.place) for placed in placements]
    leads_there = spelled and all(file and file.path == place for file, place in reached)
    has_more = len(model.entries(inputs, blas)) > len(placements)
    if not leads_there or has_more or draft.env_file:
        settings = replace(settings, variables={**settings.variables, blas.variable: value})
    return replace(settings, placements=[*settings.placements, *placements])


def _leave_out(settings: Settings, placements: Sequence[Placement], why: str) -> Settings:
    return replace(settings, left_out={**settings.left_out, **{placed.arch: why for placed in placements}})


def _for_rocblas(draft: Draft, settings: Settings, placements: list[Placement]) -> Settings:
    if draft.choices.table_mode == "single":
        settings, placements = _leave_out(settings, placements[1:], "--table-mode is single"), placements[:1]
    if len(placements) == 1:
        settings = _by_path(draft, settings, str(placements[0].place), placements)
    else:
        folder = _rocblas_folder(draft, placements)
        placements = [placed._replace(place=folder / placed.name) for placed in placements]
        settings = _by_path(draft, settings, str(folder), placements)
    # A 1 in the shell is written too: a service will not have this shell.
    by_itself = draft.base._replace(env={})
    is_needed = not all(model.takes_fp16_route(by_itself, placed.arch) for placed in placements)
    is_silenced = variables.fp16_route(draft.base.env) is False
    if (is_needed or is_silenced) and not draft.fp16_losers and FP16_ROUTE not in settings.variables:
        return replace(settings, variables={**settings.variables, FP16_ROUTE: "1"})
    is_default = all(model.takes_fp16_route(by_itself, arch) for arch in draft.at_stake)
    if is_default and draft.we_set(FP16_ROUTE) and variables.fp16_route(draft.shell) is not False:
        return replace(
            settings,
            variables={name: value for name, value in settings.variables.items() if name != FP16_ROUTE},
        )
    return settings


def _rocblas_folder(draft: Draft, placements: Sequence[Placement]) -> HostPath:
    """Find a folder that holds them all under the engine's names, else one of ours that has room for them."""
    folder = placements[0].table.path.parent
    if all(not placed.is_copy and placed.place == folder / placed.name for placed in placements):
        return folder
    folder = draft.state.rocblas_copies
    if all(_is_free(draft, folder / placed.name, placed.table) for placed in placements):
        return folder
    return folder / digest(" ".join(placed.table.id for placed in placements).encode())[:ID_LENGTH]


def _for_hipblaslt(draft: Draft, settings: Settings, placements: list[Placement]) -> Settings:
    obstacle = _folder_obstacle(draft, placements)
    mode = _hipblaslt_mode(draft, placements, obstacle)
    if mode == "folder":
        return _by_switch(draft, settings, placements)
    if mode == "single":
        is_asked = draft.choices.table_mode == "single"
        if not is_asked:  # never take a working table away to serve another card
            placements = sorted(placements, key=lambda placed: not _has_table(draft, placed.arch))
        why = "--table-mode is single" if is_asked else obstacle or "we cannot tell what it does with several"
        settings, placements = _leave_out(settings, placements[1:], why), placements[:1]
    paths = list(dict.fromkeys(str(placed.place) for placed in placements))
    if len(paths) > 1 and (odd := [path for path in paths if draft.separator in path]):
        fix = "move the table, or use --table-mode folder or single"
        raise BadInput(f"a list of tables cannot hold {odd[0]}, which has a {draft.separator!r} in it", fix)
    return _by_path(draft, settings, draft.separator.join(paths), placements)


def _hipblaslt_mode(draft: Draft, placements: Sequence[Placement], obstacle: str | None) -> str:
    """Choose among "list" (of one path or more), "folder" and "single"."""
    inputs, mode, asked_now = draft.base, draft.choices.table_mode, draft.options.table_mode
    if asked_now == "folder" and obstacle:
        raise BadInput(f"--table-mode folder is not possible: {obstacle}", "use --table-mode list or single")
    if mode != "auto" and not (mode == "folder" and obstacle):
        return mode
    paths = model.entries(inputs, HIPBLASLT)
    leaves_list = asked_now and draft.record.choices.table_mode == "list"  # which asks us to choose anew
    if len(paths) > 1 and len(placements) > 1 and not leaves_list:
        return "list"
    if draft.engine and not obstacle:
        in_place = all(_lies_in_tuning(draft, placed) for placed in placements)
        is_switched_on = variables.switch(inputs.env) and not paths
        # A path into a package would go stale at its next update.
        if in_place and (is_switched_on or (draft.engine.packaged and inputs.abilities.switch)):
            return "folder"
    if len(placements) == 1:
        return "list"
    if inputs.abilities.recognised:
        return "single" if obstacle else "folder"
    return "single"  # a list would cost any engine that does not read one every table


def _has_table(draft: Draft, arch: str) -> bool:
    return model.predict(model.at_best(draft.base), arch).cause in (None, Cause.ROUTE)


def _in_tuning(draft: Draft, placed: Placement) -> HostPath:
    """Return where the engine looks for a table by its name."""
    return draft.engine.tuning / placed.name if draft.engine else placed.place


def _lies_in_tuning(draft: Draft, placed: Placement) -> bool:
    there = _lying_at(draft, _in_tuning(draft, placed))
    return bool(there and there.data == placed.table.data)


def _folder_obstacle(draft: Draft, placements: Sequence[Placement]) -> str | None:
    """Say why the tables cannot lie in the engine's `tuning/`."""
    engine, abilities = draft.engine, draft.base.abilities
    if not engine or draft.tuning_is_writable is None:
        return "no engine was found"
    if abilities.recognised and not abilities.switch:
        return f"this engine does not know {SWITCH}"
    chosen = [placed.arch for placed in placements]
    if unsafe := [arch for arch in draft.at_stake if draft.base.risks_reset(arch) and arch not in chosen]:
        return f"{SWITCH} holds for {unsafe[0]} too, which a table can reset"
    for placed in placements:
        place = _in_tuning(draft, placed)
        may_yield = len(placements) > 1 and placed.table.provenance not in ("option", "config")
        if _lies_in_tuning(draft, placed) or (may_yield and _engines_own(draft, placed)):
            continue
        if place in draft.claimed:
            return f"{draft.claimed[place].config} uses {place}"
        there = _lying_at(draft, place)
        is_anothers = there and place not in draft.our_places and not there.is_cut_from(placed.table)
        if is_anothers or place in engine.listed:
            return f"{place} is not ours to replace"
        if not draft.tuning_is_writable:
            return f"{engine.tuning} is read-only"
    return None


def _engines_own(draft: Draft, placed: Placement) -> TableFile | None:
    """Return the engine's own table in `tuning/`, if it serves the card too."""
    there = draft.base.files.get(model.inside(draft.base.tuning or "", placed.name))
    if (
        not there
        or there.path in draft.our_places
        or (there.is_cut_from(placed.table) and there.data != placed.table.data)
    ):
        return None
    return None if model.judge(draft.base, there, HIPBLASLT, placed.arch) else there


def _by_switch(draft: Draft, settings: Settings, placements: Sequence[Placement]) -> Settings:
    """Put the tables into `tuning/`, and tell the engine to look there."""
    in_tuning = [
        placed._replace(table=_engines_own(draft, placed) or placed.table, place=_in_tuning(draft, placed))
        for placed in placements
    ]
    env = _without_path(draft, settings.variables, HIPBLASLT)  # any path beats the switch
    by_key = draft.config and draft.config.is_component and draft.config.hipblaslt_table
    if not (variables.switch(env) or (by_key and variables.switch(draft.env_with(env)))):
        env[SWITCH] = "on"
    return replace(settings, variables=env, placements=[*settings.placements, *in_tuning])

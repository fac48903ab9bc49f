"""How the chosen tables reach the engine: the variables to set, and the files to copy first."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from strata_setup.catalog.search import Fit, TableFile
from strata_setup.catalog.table import HIPBLASLT, ROCBLAS
from strata_setup.engine import variables
from strata_setup.engine.variables import FP16_ROUTE, PATHS, SWITCH
from strata_setup.errors import BadInput
from strata_setup.host.paths import HostPath
from strata_setup.planner.context import Context
from strata_setup.planner.findings import WRITE, Finding, note, warning
from strata_setup.planner.matching import Choice, judge


@dataclass
class Delivery:
    env: dict[str, str | None] = field(default_factory=dict)  # None removes the variable
    kept: set[str] = field(default_factory=set)  # variables whose present spelling means the same
    copies: dict[HostPath, bytes] = field(default_factory=dict)  # still to be made
    paths: dict[str, HostPath] = field(default_factory=dict)  # of each served architecture's table
    findings: list[Finding] = field(default_factory=list)

    def changes(self, name: str, now: Mapping[str, str]) -> bool:
        return (
            name in self.env and name not in self.kept and (self.env[name] or None) != (now.get(name) or None)
        )

    @property
    def variables(self) -> dict[str, str]:
        return {name: value for name, value in self.env.items() if value is not None}


def deliver(context: Context, choices: Sequence[Choice], *, copy: bool) -> Delivery:
    """`choices` are in card order. Without `copy`, the variables name only files that exist now."""
    courier = _Courier(context, copy)
    for kind, send in ((HIPBLASLT, courier.hipblaslt), (ROCBLAS, courier.rocblas)):
        mine = [choice for choice in choices if choice.library.kind == kind]
        if parcels := [(choice, choice.file) for choice in mine if choice.state == "matched" and choice.file]:
            send(parcels)
        elif any(
            choice.state == "missing" or (choice.state == "not-needed" and choice.record) for choice in mine
        ):
            courier.delivery.env[PATHS[kind]] = None
            if kind == ROCBLAS and context.we_set(FP16_ROUTE):  # it was only for the table's sake
                courier.delivery.env[FP16_ROUTE] = None
        elif mine:  # off or unknown: what is there stays
            courier.delivery.env |= {
                name: context.own[name] for name in variables.BY_LIBRARY[kind] if name in context.own
            }
    return courier.delivery


Parcel = tuple[Choice, TableFile]


class _Courier:
    def __init__(self, context: Context, copy: bool) -> None:
        self.context, self.copy, self.delivery = context, copy, Delivery()
        self.mode = context.table_mode

    def hipblaslt(self, parcels: list[Parcel]) -> None:
        mode = self._hipblaslt_mode(parcels)
        if mode == "folder":
            self._by_switch(parcels)
            return
        if mode == "single":
            parcels = self._first_only(parcels)
        paths = list(dict.fromkeys(self._place(*parcel) for parcel in parcels))
        self._name(HIPBLASLT, paths)
        if len(paths) > 1:
            separator = self.context.host.separator
            if odd := [path for path in paths if separator in str(path)]:
                fix = "move the table, or use --table-mode folder or single"
                raise BadInput(f"a list of tables cannot hold {odd[0]}, which has a {separator!r} in it", fix)
            message = (
                f"{PATHS[HIPBLASLT]} is a list of {len(paths)} tables. Only engines with Strata's "
                "pull request 2513 read lists; any other then loses every table."
            )
            fix = "confirm it with `strata-setup check --log FILE`, or use --table-mode folder or single"
            self.delivery.findings.append(warning("table-list", message, fix))

    def rocblas(self, parcels: list[Parcel]) -> None:
        store = self.context.survey.store
        if self.mode == "single":
            parcels = self._first_only(parcels)
        folders = [folder for folder in self.context.configured(ROCBLAS) if folder.is_dir()]
        folders += (
            [parcels[0][1].path.parent] if len(parcels) > 1 and parcels[0][1].origin != "shipped" else []
        )
        for folder in folders:  # one that already holds them all, under the names that the engine looks for
            if all(self._holds(folder / choice.name, file) for choice, file in parcels):
                self.delivery.paths |= {choice.arch: folder / choice.name for choice, _ in parcels}
                self._name(ROCBLAS, [folder])
                break
        else:
            several = len(parcels) > 1
            paths = [
                self._place(choice, file, store.rocblas_set if several else None) for choice, file in parcels
            ]
            self._name(ROCBLAS, [paths[0].parent if several else paths[0]])
        # A 1 in the shell is written too: a service will not have this shell.
        self.delivery.env[FP16_ROUTE] = self.context.own.get(FP16_ROUTE, "1")

    def _hipblaslt_mode(self, parcels: list[Parcel]) -> str:
        context, engine = self.context, self.context.engine
        obstacle = self._folder_obstacle(parcels)
        if self.mode == "folder" and obstacle:
            raise BadInput(
                f"--table-mode folder is not possible: {obstacle}", "use --table-mode list or single"
            )
        if self.mode != "auto":
            return self.mode
        if len(context.configured(HIPBLASLT)) > 1 and len(parcels) > 1:
            return "list"
        if engine and not obstacle:
            switched_on = variables.switch(context.env) and not context.configured(HIPBLASLT)
            in_place = all(self._holds(engine.tuning / choice.name, file) for choice, file in parcels)
            if in_place and (switched_on or (engine.packaged and engine.abilities)):
                return "folder"  # a path into a package would go stale at its next update
        if len(parcels) == 1 or not context.abilities:
            return "list"
        return "single" if obstacle else "folder"

    def _folder_obstacle(self, parcels: list[Parcel]) -> str | None:
        engine = self.context.engine
        if not engine or not engine.folder.is_dir():
            return "no engine was found"
        if engine.abilities and not engine.abilities.switch:
            return f"this engine does not know {SWITCH}"
        for choice, file in parcels:
            target, named = engine.tuning / choice.name, file.origin in ("option", "config")
            if self._holds(target, file) or (
                len(parcels) > 1 and not named and self._serves_as_it_is(target, choice)
            ):
                continue
            if target in engine.listed or (target.exists() and not self.context.survey.is_ours(target)):
                return f"{target} is not ours to replace"
            folder = engine.tuning if engine.tuning.exists() else engine.folder
            if not self.context.host.observe(f"writable {folder}", partial(os.access, folder.local, os.W_OK)):
                return f"{folder} is read-only"
        return None

    def _by_switch(self, parcels: list[Parcel]) -> None:
        context = self.context
        assert context.engine
        for choice, file in parcels:
            target = self.delivery.paths[choice.arch] = context.engine.tuning / choice.name
            if self._holds(target, file):
                continue
            if self._serves_as_it_is(target, choice):
                message = (
                    f"{choice.arch} gets the engine's own {target} and not {file.path}: we never replace it."
                )
                self.delivery.findings.append(
                    note("table-not-replaced", message, f"{WRITE} --table-mode list")
                )
            else:
                self.delivery.copies[target] = file.data
        # Any path beats the switch, and a config can silence the shell's only by setting it empty.
        self.delivery.env[PATHS[HIPBLASLT]] = "" if context.host.env.get(PATHS[HIPBLASLT]) else None
        self.delivery.env[SWITCH] = "on"
        by_key = context.config and context.config.hipblaslt_table and context.config.is_component
        if variables.switch(context.own) or (by_key and variables.switch(context.env)):
            self.delivery.kept.add(SWITCH)

    def _first_only(self, parcels: list[Parcel]) -> list[Parcel]:
        if self.mode == "auto":  # never take a working table away to serve another card
            parcels = sorted(parcels, key=lambda parcel: not parcel[0].active)
        why = "--table-mode is single" if self.mode == "single" else self._folder_obstacle(parcels)
        for choice, file in parcels[1:]:
            message = f"{file.path.name} fits, but the engine gets only {parcels[0][0].arch}'s table: {why}."
            fix = f"{WRITE} --table-mode list"
            if choice.library.kind == HIPBLASLT:
                message += " An engine with Strata's pull request 2513 can take both, with --table-mode list."
            self.delivery.findings.append(warning("table-unserved", message, fix))
        return parcels[:1]

    def _place(self, choice: Choice, file: TableFile, folder: HostPath | None = None) -> HostPath:
        """Where the engine is to find a table: where it is, unless it is ours or must be in `folder`."""
        folder = folder or (self.context.survey.store.copies if file.origin == "shipped" else None)
        path = folder / choice.name if folder else file.path
        if not self._holds(path, file):
            if self.copy:
                self.delivery.copies[path] = file.data
            else:
                path = file.path
        self.delivery.paths[choice.arch] = path
        return path

    def _name(self, kind: str, paths: list[HostPath]) -> None:
        name = PATHS[kind]
        self.delivery.env[name] = self.context.host.separator.join(map(str, paths))
        present = {path.resolve() for path in self.context.configured(kind)}
        if name in self.context.own and present == {path.resolve() for path in paths}:
            self.delivery.kept.add(name)

    def _holds(self, path: HostPath, file: TableFile) -> bool:
        return path.is_file() and self.context.catalog.load(path, "engine").data == file.data

    def _serves_as_it_is(self, path: HostPath, choice: Choice) -> bool:
        if not path.is_file() or self.context.survey.is_ours(path):
            return False
        return isinstance(
            judge(self.context, self.context.catalog.load(path, "engine"), choice.arch, choice.library), Fit
        )

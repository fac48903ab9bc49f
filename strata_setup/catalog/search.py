"""Table files: where they are looked for, what they hold, and whether their ids fit."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from strata_setup.catalog import kernels
from strata_setup.catalog.table import Refusal, Table, parse
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.host.versions import Library

Origin = Literal["option", "config", "state", "engine", "shipped"]
Ids = Literal["fit", "misfit", "unchecked"]


class TableFile(NamedTuple):
    path: HostPath
    origin: Origin
    data: bytes = b""
    table: Table | None = None
    problem: str | None = None  # why the engine would not load it


class Fit(NamedTuple):
    ids: Ids
    detail: str = ""


def load(path: HostPath, origin: Origin) -> TableFile:
    try:
        data = path.read()
    except OSError as error:
        return TableFile(path, origin, problem=error.strerror)
    try:
        return TableFile(path, origin, data, parse(data))
    except Refusal as cause:
        return TableFile(path, origin, data, problem=str(cause))


class Catalog:
    """The table folders in the order of search. A file is read when it is first needed, and once."""

    def __init__(self, folders: Sequence[tuple[HostPath, Origin]]) -> None:
        unique = {folder.resolve(): (folder, origin) for folder, origin in reversed(folders)}
        self.folders = [entry for entry in dict.fromkeys(folders) if entry in unique.values()]
        self._files: dict[HostPath, TableFile] = {}

    def load(self, path: HostPath, origin: Origin) -> TableFile:
        if path not in self._files:
            self._files[path] = load(path, origin)
        return self._files[path]._replace(origin=origin)

    def named(self, *names: str) -> Iterator[TableFile]:
        paths = ((folder / name, origin) for folder, origin in self.folders for name in dict.fromkeys(names))
        return (self.load(path, origin) for path, origin in paths if path.exists())

    def everything(self) -> Iterator[TableFile]:
        """Text files that are, or are named as, tables."""
        for folder, origin in self.folders:
            for file in (self.load(path, origin) for path in folder.glob("*.txt")):
                if file.table or "-hipblaslt-" in file.path.name or "-rocblas-" in file.path.name:
                    yield file


def check_ids(host: Host, file: TableFile, library: Library, arch: str, env: Mapping[str, str]) -> Fit:
    def check() -> Fit:
        folder = kernels.kernel_folder(library, arch, env)
        if library.source == "option" and library.header != library.version:
            return Fit("unchecked", "the installed library may not be the version given")
        if not folder or not file.table:
            return Fit("unchecked", "the library's kernel files were not found")
        from strata_setup.catalog.fit import KernelIndex
        from strata_setup.catalog.shards import Doubt

        try:
            wrong, instead = KernelIndex(folder, arch).misfits(file.table)
        except Doubt as doubt:
            return Fit("unchecked", str(doubt))
        if wrong:
            return Fit("misfit", f"the ids of {wrong} of its {len(file.table.rows)} rows name {instead}")
        return Fit("fit")

    # Our own folder differs between machines, and a report is read on another one.
    where = file.path.name if file.origin == "shipped" else file.path
    override = env.get(f"{library.kind.upper()}_TENSILE_LIBPATH", "")
    return Fit(*host.observe(f"ids {where} {arch} {library.path} {override}", check))

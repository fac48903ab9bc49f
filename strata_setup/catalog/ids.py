"""The id check's verdict on a table, without the cost of the kernel index until one is needed."""

from typing import TYPE_CHECKING, Literal, NamedTuple

from strata_setup.catalog.files import TableFile
from strata_setup.catalog.kernels import Kernels
from strata_setup.findings import counted
from strata_setup.host.machine import Host
from strata_setup.host.paths import digest
from strata_setup.host.versions import Library, build_identity

if TYPE_CHECKING:
    from strata_setup.catalog.index import KernelIndex

Ids = Literal["fit", "misfit", "unchecked"]


class Fit(NamedTuple):
    ids: Ids
    detail: str = ""


class Build:
    """One installed build of a library, as far as one architecture goes."""

    def __init__(self, host: Host, library: Library, arch: str, kernels: Kernels) -> None:
        self.host, self.library, self.arch, self.kernels = host, library, arch, kernels
        self._index: KernelIndex | None = None

    @property
    def obstacle(self) -> str | None:
        """Why its kernel index cannot be consulted."""
        if self.library.source == "option" and self.library.header != self.library.version:
            return "the installed library may not be the version given"
        if not self.kernels.folder or self.kernels.lack:
            return "the library's kernel files were not found"
        return None

    @property
    def identity(self) -> str | None:
        return build_identity(self.host, self.library.path)

    @property
    def index(self) -> "KernelIndex":
        """Only where there is no `obstacle`."""
        from strata_setup.catalog.index import KernelIndex

        assert self.kernels.folder
        self._index = self._index or KernelIndex(self.kernels.folder, self.arch)
        return self._index

    def key(self, file: TableFile) -> str:
        """Under which a report keeps an answer about a table. It hides names in comments, but not rows."""
        rows = repr(file.table.rows if file.table else None).encode()
        return f"{digest(rows)[:16]} {self.arch} {self.kernels.folder}"

    def check(self, file: TableFile) -> Fit:
        if answer := self._in_first_reports(file):
            return answer
        if self.obstacle:
            return Fit("unchecked", self.obstacle)
        return Fit(*self.host.observe(f"ids {self.key(file)}", lambda: self._check(file)))

    def _check(self, file: TableFile) -> Fit:
        from strata_setup.catalog.fit import misfits
        from strata_setup.catalog.shards import Doubt

        assert file.table
        try:
            wrong, instead = misfits(self.index, file.table)
        except Doubt as doubt:
            return Fit("unchecked", str(doubt))
        if wrong:
            rows = counted(len(file.table.rows), "row")
            return Fit("misfit", f"the ids of {wrong} of its {rows} name {instead}")
        return Fit("fit")

    def _in_first_reports(self, file: TableFile) -> Fit | None:
        """The first release kept its answers by path. They hold while a file has the archive's date of 0."""
        if not self.host.captured:
            return None
        packed = file.path.tree is self.host.tree
        if packed and file.path.modified():
            return None
        prefix = f"ids {file.path if packed else file.path.name} {self.arch} {self.library.path} "
        answers = (answer for key, answer in self.host.observations.items() if key.startswith(prefix))
        return next((Fit(*answer) for answer in answers), None)

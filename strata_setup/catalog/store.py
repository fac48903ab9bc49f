"""The state folder, and the versioned files in it. docs/files.md describes them."""

from typing import Any, NamedTuple

from strata_setup.catalog.table import Case
from strata_setup.errors import BadInput
from strata_setup.host.paths import HostPath

FORMAT_VERSION = 1
Entry = dict[str, Any]  # what one write did to one file
Shape = dict[str, type | tuple[type, ...]]
_TEXT = (str, type(None))
_ENTRY: Shape = {"path": str, "kind": str, "outside_root": bool}
_KINDS: dict[str, Shape] = {
    "config": {"env": dict, "edits": list},
    "env": {"env": dict, "format": str, "sha256": str, "before": _TEXT},
    "copy": {"sha256": str, "before": _TEXT},
}
_RECORD: Shape = {"identity": _TEXT, "rows": int, "sha256": _TEXT, "replaces": list, "measurements": list}


class Record(NamedTuple):
    """How a local table was made."""

    identity: str | None  # of the library's build
    rows: int  # 0: nothing beat the default
    sha256: str | None
    replaces: list[str]  # the digests of the tables that were in use when it was tuned
    measurements: list[dict[str, Any]]

    def cases(self, *verdicts: str) -> list[Case]:
        return [Case(*each["case"]) for each in self.measurements if each["verdict"] in verdicts]


class Store(NamedTuple):
    """Tuned and added tables lie in `folder` itself."""

    folder: HostPath

    @property
    def env_file(self) -> HostPath:
        return self.folder / "engine.env"

    @property
    def journal(self) -> HostPath:
        return self.folder / "undo.json"

    @property
    def copies(self) -> HostPath:
        """Copies of shipped tables, so that upgrading or moving this tool breaks no config."""
        return self.folder / "shipped"

    @property
    def rocblas_set(self) -> HostPath:
        """The one folder that rocBLAS's loader takes for several architectures."""
        return self.folder / "rocblas"

    @property
    def work(self) -> HostPath:
        return self.folder / "tuning"

    def record_file(self, table_name: str) -> HostPath:
        return self.folder / (table_name.removesuffix(".txt") + ".json")

    def record(self, table_name: str) -> Record | None:
        stored = read_stored(self.record_file(table_name), _RECORD)
        return Record(*(stored[field] for field in Record._fields)) if stored else None

    def writes(self) -> list[list[Entry]]:
        """Oldest first."""
        writes = (read_stored(self.journal, {"writes": list}) or {}).get("writes", [])
        for write in writes:
            if not isinstance(write, list) or not all(map(_is_entry, write)):
                raise _damaged(self.journal)
        return list(writes)

    def history(self) -> dict[str, list[Entry]]:
        """Our writes to each file, oldest first."""
        history: dict[str, list[Entry]] = {}
        for entry in (entry for write in self.writes() for entry in write):
            history.setdefault(entry["path"], []).append(entry)
        return history


def read_stored(file: HostPath, shape: Shape) -> dict[str, Any] | None:
    if not file.exists():
        return None
    stored = file.read_json()
    if _has(stored, {"version": int}) and stored["version"] > FORMAT_VERSION:
        raise BadInput(f"{file} was written by a newer strata-setup", "upgrade strata-setup")
    if not _has(stored, {"version": int, **shape}):
        raise _damaged(file)
    return dict(stored)


def digest(data: bytes) -> str:
    import hashlib

    return hashlib.sha256(data).hexdigest()


def _is_entry(entry: Any) -> bool:
    return _has(entry, _ENTRY) and entry["kind"] in _KINDS and _has(entry, _KINDS[entry["kind"]])


def _has(stored: object, shape: Shape) -> bool:
    return isinstance(stored, dict) and all(
        isinstance(stored.get(key, ...), kind) for key, kind in shape.items()
    )


def _damaged(file: HostPath) -> BadInput:
    return BadInput(f"{file} is not as strata-setup wrote it", "move the file aside and run again")

"""Paths as the target machine sees them, whether it is this one or lies under `--root`."""

import errno
import fnmatch
import hashlib
import json
import ntpath
import os
import posixpath
import stat
from typing import IO, Any, Protocol, cast

from strata_setup.errors import BadInput

MAX_FILE = 8 << 20
MAX_NESTING = 100
_MAX_LINKS = 40


class Syntax(Protocol):
    """What we use of `posixpath` and `ntpath`: a capture from one system can be read on the other."""

    def join(self, path: str, other: str, /) -> str: ...
    def split(self, path: str, /) -> tuple[str, str]: ...
    def normpath(self, path: str, /) -> str: ...
    def normcase(self, path: str, /) -> str: ...
    def isabs(self, path: str, /) -> bool: ...


class Tree:
    """One machine's files.

    It remembers what was looked at, which is what a report holds; and what is there but could not be read.
    """

    def __init__(self, root: str | None, windows: bool) -> None:
        self.root = root
        self.windows = windows
        self.syntax = cast(Syntax, ntpath if windows else posixpath)
        self.seen: dict[str, bytes | None] = {}
        self.unread: dict[str, str] = {}  # why, by the path
        self._real: dict[str, str] = {}

    def on_disk(self, text: str) -> str:
        """Return where a path without links lies on the running machine. Under a root, `C:\\x` is `C/x`."""
        if self.root is None:
            return text
        return os.sep.join([self.root.rstrip(os.sep), *self.parts(text)]) or os.sep

    def parts(self, text: str) -> list[str]:
        if self.windows:
            text = text.replace(":", "").replace("\\", "/")
        return [part for part in text.split("/") if part]

    def real(self, text: str, links: int = 0) -> str:
        """Resolve symbolic links, never leaving the root."""
        if self.root is None:
            return os.path.realpath(text)
        if text not in self._real:
            folder, name = self.syntax.split(text)
            if folder == text:
                return self.syntax.normpath(text)
            real = self.syntax.normpath(self.syntax.join(self.real(folder, links), name))
            if os.path.islink(self.on_disk(real)):
                if links >= _MAX_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), text)
                target = os.readlink(self.on_disk(real))
                real = self.real(self.syntax.join(self.syntax.split(real)[0], target), links + 1)
            self._real[text] = real
        return self._real[text]


class HostPath:
    """An absolute path. `str` gives it as the target sees it, `local` as the running machine does."""

    __slots__ = ("_text", "tree")

    def __init__(self, tree: Tree, text: str) -> None:
        self.tree, self._text = tree, text

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"HostPath({self._text!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, HostPath) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[str | None, str]:
        return self.tree.root, self.tree.syntax.normcase(self._text)

    def __truediv__(self, other: str) -> "HostPath":
        syntax = self.tree.syntax
        joined = HostPath(self.tree, syntax.join(self._text, other))
        # After a link, `..` is the parent of the link's target.
        return HostPath(self.tree, syntax.normpath(str(joined.resolve() if ".." in other else joined)))

    @property
    def name(self) -> str:
        return self.tree.syntax.split(self._text)[1]

    @property
    def parent(self) -> "HostPath":
        return HostPath(self.tree, self.tree.syntax.split(self._text)[0])

    @property
    def local(self) -> str:
        return self._text if self.tree.root is None else self.tree.on_disk(self.tree.real(self._text))

    @property
    def argument(self) -> str:
        """The path as our command line takes it. Unlike `local`, it follows no link, and reads nothing."""
        return self.tree.on_disk(self._text)

    def resolve(self) -> "HostPath":
        try:
            real = self.tree.real(self._text)
        except (OSError, ValueError):
            return self
        self.tree.seen.setdefault(self._text, None)
        return HostPath(self.tree, real)

    def same(self, other: "HostPath") -> bool:
        return self == other or self.resolve() == other.resolve()

    def exists(self) -> bool:
        return self._mode() != 0

    def is_dir(self) -> bool:
        return stat.S_ISDIR(self._mode())

    def is_file(self) -> bool:
        return stat.S_ISREG(self._mode())

    def _mode(self) -> int:
        try:
            mode = os.stat(self.local).st_mode
        except (OSError, ValueError) as error:
            self.note_unread(error)
            return 0
        self.tree.seen.setdefault(self._text, None)
        return mode

    def note_unread(self, error: Exception) -> None:
        """Remember a failure to read this path, unless that only shows that nothing is there."""
        if why := why_unread(error):
            self.tree.unread[self._text] = why

    def is_within(self, folder: "HostPath") -> bool:
        """Tell whether it is that folder or lies below it, by their spelling."""
        return self == folder or (self != self.parent and self.parent.is_within(folder))

    def names(self) -> list[str]:
        """List a folder. Return nothing where we cannot look."""
        try:
            return os.listdir(self.local)
        except (OSError, ValueError) as error:
            self.note_unread(error)
            return []

    def glob(self, pattern: str) -> "list[HostPath]":
        """Return the sorted matches of a pattern whose parts are joined by `/`; none where we cannot look."""
        first, _, rest = pattern.partition("/")
        names = sorted(fnmatch.filter(self.names(), first))
        matches = [HostPath(self.tree, self.tree.syntax.join(self._text, name)) for name in names]
        if rest:
            return [path for match in matches for path in match.glob(rest)]
        for match in matches:
            self.tree.seen.setdefault(str(match), None)
        return matches

    def why_unlisted(self) -> str | None:
        """Say why a folder that may well be there cannot be listed."""
        try:
            os.scandir(self.local).close()
        except (OSError, ValueError) as error:
            return why_unread(error)
        return None

    def require_folder(self, what: str) -> None:
        """Raise `BadInput` unless it can be listed: it must not pass for an empty folder."""
        try:
            os.scandir(self.local).close()
        except PermissionError as error:
            raise BadInput(f"cannot read {what} {self}: {error.strerror}", "run as a user who may") from None
        except (OSError, ValueError):
            raise BadInput(f"{what} {self} is not a folder") from None

    def modified(self) -> float:
        """Return the time of its last change; 0 for no file."""
        return os.stat(self.local).st_mtime if self.exists() else 0

    def open(self) -> IO[bytes]:
        """Open a regular file. A FIFO or a device, which could block for ever, is an `OSError`."""
        try:
            if not self.is_file():
                os.stat(self.local)  # raises the precise cause, if there is one
                raise OSError(errno.EISDIR, "not a regular file", self._text)
            return open(self.local, "rb")
        except OSError as error:
            self.note_unread(error)
            raise

    def read(self) -> bytes:
        with self.open() as file:
            data = file.read(1 << 16)
            if len(data) == 1 << 16:  # most files end before, and spare us the large buffer
                data += file.read(MAX_FILE)
        if len(data) > MAX_FILE:
            raise OSError(errno.EFBIG, f"larger than the limit of {MAX_FILE >> 20} MiB", self._text)
        self.tree.seen[self._text] = data
        return data

    def peek(self) -> str:
        """Read a system file that may well be absent or unreadable, and then return nothing."""
        try:
            return self.read().decode("utf-8-sig", "replace").strip()
        except OSError as error:
            self.note_unread(error)
            return ""

    def read_text(self) -> str:
        """Read a file that the user keeps, with its BOM if it has one. Raises `BadInput`."""
        try:
            return self.read().decode()
        except OSError as error:
            raise BadInput(f"cannot read {self}: {error.strerror}") from None
        except UnicodeDecodeError:
            fix = "save it as UTF-8 (PowerShell's > writes UTF-16)"
            raise BadInput(f"{self} is not UTF-8 text", fix) from None

    def read_json(self) -> Any:
        return parse_json(self.read_text(), self)

    def peek_json(self) -> dict[str, Any]:
        """Read the object in an optional file of the engine's. It is empty where there is none to be had."""
        try:
            document = self.read_json()
        except BadInput:
            if self.is_file():
                self.tree.unread.setdefault(self._text, "it is not valid JSON")
            return {}
        return document if isinstance(document, dict) else {}


def why_unread(error: Exception) -> str | None:
    """Say why something that may well be there could not be read. None: it is absent."""
    is_absent = isinstance(error, (FileNotFoundError, NotADirectoryError, ValueError))
    if is_absent or not isinstance(error, OSError) or error.errno in (errno.ENAMETOOLONG, errno.EINVAL):
        return None  # the last two are for names that no file can have
    return error.strerror


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def parse_json(text: str, source: object) -> Any:
    too_deep = BadInput(f"{source} is nested deeper than the limit of {MAX_NESTING} levels")
    try:
        document = json.loads(text.removeprefix("\ufeff"))
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise BadInput(f"{source} is not valid JSON: {error}") from None
    level = [document]
    for _ in range(MAX_NESTING):
        groups = (item.values() if isinstance(item, dict) else item for item in level if _nests(item))
        level = [child for group in groups for child in group if _nests(child)]
    if level:
        raise too_deep
    return document


def _nests(item: object) -> bool:
    return isinstance(item, (dict, list))

"""The machine that we plan for: its files, its environment, and what only running it can tell."""

import contextlib
import copy
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, TypeVar, cast

from strata_setup.errors import BadInput
from strata_setup.host.paths import HostPath, Tree
from strata_setup.options import StrPath

T = TypeVar("T")
CAPTURE, CAPTURE_VERSION = "strata-setup-capture.json", 1

# A report cannot hold large files, and cannot run anything. It keeps our answers instead, each under its kind
# and its subjects, joined by spaces. Changing a kind or its subjects changes the format of reports.
Observation = Literal[
    "access",  # device: what keeps us from opening it
    "adapters",  # Windows' display adapters
    "ask",  # library or program, HSA overrides: its answer
    "boot line",  # the kernel's parameters for the driver
    "carry",  # digest of a table's rows, architecture, kernel folder: its ids in that build
    "cmake",  # CMakeCache.txt: whether it lacked hipBLASLt
    "distro",  # its names in distros.yaml
    "elf",  # file: its dynamic segment
    "env file",  # file: the variables in it that bear on tables
    "folder",  # a folder below the user's home: where it is
    "homeless",  # whether the user has no home of their own
    "identity",  # file: what tells its build from others
    "ids",  # as for "carry": the id check's answer
    "kernels",  # library, architecture, value of its kernel variable: what it lacks, and its targets
    "launch",  # run config: its newest launch copy, after any newer one that cannot be read
    "ld.so.cache",  # the ROCm libraries in it
    "marks",  # executable: the names of the strings found in it
    "moved",  # as for "carry": whether its ids name other kernels than they did
    "named",  # table: the other run configs that use it
    "nearby",  # folders that look like Strata's
    "options",  # those of the run that made the report
    "ours",  # file: whether it is as we left it
    "outdated",  # run config: whether its log is older. Log, or launch copy: whether its source is newer
    "presets",  # run config: the active presets that may be for it
    "python",  # the prefix of the Python that ran us
    "unread",  # run config or env file: what bears on its plan, and could not be read
    "running",  # run config or env file: a Strata that was started before it changed
    "unreadable",  # KFD node: why
    "writable",  # folder: whether it is
]


class Host:
    """The running machine, or the one under `root`, from which nothing is ever loaded or run.

    A root that `report` made holds a capture file, whose environment and observations stand in for ours.
    """

    def __init__(self, root: StrPath | None = None, named: Iterable[StrPath | None] = ()) -> None:
        self.here = Tree(None, sys.platform == "win32")
        self.cwd: str | None = None  # ours, at the start; it may have been deleted
        with contextlib.suppress(FileNotFoundError):
            self.cwd = os.getcwd()
        self.root = os.path.realpath(root) if root else None
        if self.root:
            HostPath(self.here, self.root).require_folder("--root")
        capture = self._capture()
        self.live = self.root is None
        self.captured = bool(capture)
        self.windows: bool = capture.get("windows", self.live and sys.platform == "win32")
        self.env: Mapping[str, str] = capture.get("env", dict(os.environ))
        self.observations: dict[str, Any] = capture.get("observations", {})
        self.probed: dict[str, Any] = {}  # those observations that no write of ours can change
        self.tree = self.here if self.live else Tree(self.root, self.windows)
        self.separator = ";" if self.windows else ":"
        self.loader_variable = "PATH" if self.windows else "LD_LIBRARY_PATH"
        places = [self.locate(path) for path in named if path and not self.live]
        self._is_outside = {str(path): path.tree is self.here for path in places}

    def anew(self) -> "Host":
        """Return the same host after a write: its files are read again, but nothing is run twice."""
        host = copy.copy(self)
        host.here = Tree(None, self.here.windows)
        host.tree = host.here if self.tree is self.here else Tree(self.root, self.windows)
        host.observations = self._capture().get("observations", {}) | self.probed
        return host

    def path(self, text: str, base: HostPath | None = None) -> HostPath:
        """Make a path of text in one of the target's files. A relative one is taken from `base`."""
        if base and not self.tree.syntax.isabs(text):
            return base / text
        # A folder that the command line names outside the root is still itself when a config names it.
        # Where two named folders hold it, the nearer one decides.
        holders = [folder for folder in self._is_outside if f"{text}{os.sep}".startswith(folder + os.sep)]
        if holders and self._is_outside[max(holders, key=len)]:
            return HostPath(self.here, text)
        return HostPath(self.tree, "/") / text

    def locate(self, path: StrPath) -> HostPath:
        """Make a path of the running machine, as the target sees it if it lies inside the root."""
        full = os.path.abspath(os.path.join(self.cwd or "", os.path.expanduser(path)))
        folder, names = full, list[str]()
        while self.root and folder != os.path.dirname(folder):
            if os.path.realpath(folder) == self.root:
                drive = names.pop(0) + ":" if self.windows and names else ""
                return HostPath(self.tree, "/") / (drive + "/" + "/".join(names))
            folder, name = os.path.split(folder)
            names.insert(0, name)
        return HostPath(self.tree if self.root == os.sep else self.here, full)

    def path_from_env(self, text: str) -> HostPath:
        """Make a path of a variable's value, which under a root may be spelled either way."""
        if self.captured:
            return self.path(text)
        located = self.locate(text)
        return located if located.tree is self.tree else self.path(text)

    def search_path(self, value: str, cwd: HostPath | None = None) -> list[HostPath]:
        """Return the folders of a PATH-like value. Relative ones count only where `cwd` is known."""
        folders = []
        for entry in re.split(";" if self.windows else "[:;]", value):
            if self.tree.syntax.isabs(entry):
                folders.append(self.path_from_env(entry))
            elif cwd and entry not in ("", "."):  # a shell's profile leaves these, never meant for ROCm
                folders.append(cwd / entry)
        return folders

    def program(self, name: str, folders: Iterable[HostPath]) -> HostPath | None:
        candidates = (folder / (name + ".exe" * self.windows) for folder in folders)
        found = (path for path in candidates if path.is_file())
        return next((path for path in found if not self.live or os.access(path.local, os.X_OK)), None)

    @contextlib.contextmanager
    def noting(self, unread: dict[HostPath, str]) -> Iterator[None]:
        """Add to `unread` all that is there but cannot be read meanwhile, and why."""
        for tree in (self.tree, self.here):
            tree.unread.clear()
        yield
        for tree in (self.tree, self.here):
            unread |= {HostPath(tree, text): why for text, why in tree.unread.items()}

    def observe(self, kind: Observation, *subjects: object, look: Callable[[], T]) -> T:
        """Look once, and keep the answer, which must be JSON, for a report."""
        key = observation_key(kind, *subjects)
        if key not in self.observations:
            self.observations[key] = look()
        return cast(T, self.observations[key])

    def probe(self, kind: Observation, *subjects: object, ask: Callable[[], T]) -> T | None:
        """Observe something that takes running a program. Under a root, only a report can answer."""
        key = observation_key(kind, *subjects)
        if not self.live and key not in self.observations:
            return None
        self.probed[key] = self.observe(kind, *subjects, look=ask)
        return cast(T, self.probed[key])

    def _capture(self) -> dict[str, Any]:
        file = HostPath(self.here, os.path.join(self.root or "", CAPTURE))
        if not self.root or not file.exists():
            return {}
        capture = file.read_json()
        if not isinstance(capture, dict) or capture.get("version") != CAPTURE_VERSION:
            raise BadInput(f"{file} is not a version {CAPTURE_VERSION} capture", "upgrade strata-setup")
        return capture


def observation_key(kind: Observation, *subjects: object) -> str:
    return " ".join(map(str, (kind, *subjects)))

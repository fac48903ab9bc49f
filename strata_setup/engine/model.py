"""The one model of the engine: what it would do about tables on a card, if it started now.

It is a pure function of `EngineInputs`. Today's settings, a plan, a log and the arms of `bench` are all held
against it. It follows Strata's source, and has not been compared with a running engine.
"""

import re
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from strata_setup.blas import BOTH, HIPBLASLT, ROCBLAS, Blas
from strata_setup.catalog.files import TableFile
from strata_setup.catalog.ids import Fit
from strata_setup.catalog.kernels import Kernels
from strata_setup.catalog.table import Shape, Table, table_name
from strata_setup.engine import variables
from strata_setup.engine.abilities import Abilities
from strata_setup.host import chips
from strata_setup.host.loader import Loaded
from strata_setup.host.paths import HostPath
from strata_setup.host.versions import Library

_FIRST_V2_VERSION = 100500  # from here on, a V2 table's kernel names carry it across versions


class Cause(Enum):
    """Why a card runs no table, in the order in which the engine comes to each."""

    NOT_BUILT = auto()  # the engine has no code for the card
    NO_LOADER = auto()  # it reads no tables for this library
    NO_KERNELS = auto()  # the library has none for the card
    NO_VERSION = auto()  # we do not know which library it loads
    OPTED_OUT = auto()  # a variable tells it to refuse every table for this card and library
    NOT_GIVEN = auto()  # no variable leads to a file
    UNREADABLE = auto()
    DAMAGED = auto()  # a kept table is not what its record says, whatever the engine makes of it
    NEWER = auto()  # the file's format is newer than we know
    GRAMMAR = auto()
    LIBRARY = auto()  # the header names the other library
    ARCH = auto()  # or another card
    VERSION = auto()  # or another version
    V2 = auto()  # this engine reads no V2 tables
    SIBLING = auto()  # it is for a related card, whose ids are not known to be this one's
    EMPTY = auto()  # no row names a kernel
    MISFIT = auto()  # its ids are another build's
    SHAPES = auto()  # it covers none of the shapes that the engine computes
    ROUTE = auto()  # the card's prompts do not go through that library


NO_TABLE_HELPS = (Cause.NOT_BUILT, Cause.NO_LOADER, Cause.NO_KERNELS, Cause.NO_VERSION)
WRONG_HEADER = (Cause.LIBRARY, Cause.ARCH, Cause.VERSION)
LOADED_IN_VAIN = (Cause.SIBLING, Cause.EMPTY, Cause.MISFIT, Cause.SHAPES, Cause.ROUTE)


class Doubt(Enum):
    """What may stop a table, and cannot be seen. The model knows the first five, and the planner the rest."""

    LIST = auto()  # only some engines read a list of tables
    NO_EXECUTABLE = auto()
    ODD_EXECUTABLE = auto()
    SIBLING = auto()  # only some engines load a related card's table
    SHAPES = auto()  # we do not know which shapes it computes
    NO_KERNEL_FILES = auto()
    START = auto()  # the runtime may not start
    DIES = auto()  # rocBLAS, which computes all that no table covers, has no kernels for the card
    UNREAD = auto()  # something that bears on it could not be read
    INDEX = auto()  # the library's kernel index is there, but could not be read
    NAMES = auto()  # the table's names file is damaged, or is for another table
    OTHER_LIBRARY = auto()  # its log shows a table for another library than we expect it to load
    OVERLAY = auto()  # a preset or a launch copy cannot be read
    OLD_START = auto()  # only a start from before the config's last change shows the table


class EngineInputs(NamedTuple):
    """All that decides what the engine does about tables."""

    libraries: Mapping[Blas, Library]
    env: Mapping[str, str] = {}
    # What presets, a launch and replicas lay over `env`: by architecture, for each engine on such a card.
    overlays: Mapping[str, Sequence[Mapping[str, str]]] = {}
    files: Mapping[str, TableFile] = {}  # by their spelling in a variable, or by `inside`
    kernels: Mapping[tuple[Blas, str], Kernels] = {}  # by library and architecture
    fits: Mapping[tuple[bytes | None, str], Fit] = {}  # by a table's content and the card's architecture
    abilities: Abilities = Abilities()
    built_for: tuple[str, ...] = ()  # none: unknown
    shapes: frozenset[Shape] | None = None  # that it computes; None: unknown
    tuning: str | None = None  # the folder beside its executable
    finds_own_table: frozenset[str] = frozenset()  # for these its log shows that it looks there unasked
    windows: bool = False
    cwsr: bool | None = False  # None: the plan is for another machine, whose driver we cannot ask
    integrated: frozenset[str] = frozenset()  # the architectures that integrated cards report
    lib_dirs: Sequence[str] = ()  # as the file that we write has them
    folders: Sequence[HostPath] = ()  # as the engine searches them
    loaded: Mapping[str, Loaded] = {}  # every ROCm library, by its short name

    @property
    def starts(self) -> bool:
        """Whether the loader finds every ROCm library that the executable asks for."""
        return all(library.path for library in self.loaded.values())

    @property
    def is_rocm7(self) -> bool | None:
        """Whether it is ROCm 7 or newer, which began with hipBLASLt 1 and rocBLAS 5. None: unknown."""
        hipblaslt, rocblas = (re.match(r"\d+", self.libraries[blas].version or "") for blas in BOTH)
        if hipblaslt:
            return int(hipblaslt[0]) >= 100000
        return int(rocblas[0]) >= 5 if rocblas else None

    def risks_reset(self, arch: str) -> bool:
        """Tell whether a hipBLASLt table can reset a card, as long as the driver may pause its work."""
        return self.cwsr is not False and arch in chips.CWSR_UNSAFE

    @property
    def is_rocm5(self) -> bool:
        """Whether it is from before ROCm 6, which began with rocBLAS 4. The built-in tuner cannot load it."""
        return bool(re.match(r"[0-3]\.", self.libraries[ROCBLAS].version or ""))

    def fit(self, file: TableFile, arch: str) -> Fit:
        if file.is_new:  # its ids were taken from the index
            return Fit("fit")
        return self.fits.get((file.data, arch), Fit("unchecked", "it is for another version"))


class Prediction(NamedTuple):
    """What the engine would do on one card."""

    arch: str
    fp16_route: bool
    blas: Blas  # whose table would speed this card up
    file: TableFile | None = None  # that the engine opens for that library
    cause: Cause | None = None  # of its running no table
    doubt: Doubt | None = None

    @property
    def tuned(self) -> bool:
        return not self.cause

    @property
    def loads(self) -> bool:
        """Whether the log will say "tuning enabled", which it also does for a table that gains nothing."""
        return self.tuned or self.cause in LOADED_IN_VAIN

    @property
    def has_bad_file(self) -> bool:
        """Whether the fault lies with the file that it is given."""
        return bool(self.file) and self.cause not in (None, Cause.ROUTE)


class Enabled(NamedTuple):
    """A line of the log that says that a table was loaded."""

    blas: Blas
    arch: str
    version: str
    rows: int


def predict(inputs: EngineInputs, arch: str) -> Prediction:
    """Say what the engine would do on a card. Of several replicas, one that runs no table counts."""
    cards = (_follow(engine, arch) for engine in engines_on(inputs, arch))
    return min(cards, key=lambda card: card.tuned)


def engines_on(inputs: EngineInputs, arch: str) -> list[EngineInputs]:
    """Return the inputs of each engine that runs on such a card, with what is laid over its variables."""
    if arch not in inputs.overlays:
        return [inputs]
    return [inputs._replace(env={**inputs.env, **env}, overlays={}) for env in inputs.overlays[arch]]


def _follow(inputs: EngineInputs, arch: str) -> Prediction:
    """Follow the engine from its start to a tuned kernel, and stop at the first thing that fails."""
    fp16, blas = takes_fp16_route(inputs, arch), blas_for(inputs, arch)
    card = Prediction(arch, fp16, blas)
    if inputs.built_for and not any(chips.serves(target, arch) for target in inputs.built_for):
        return card._replace(cause=Cause.NOT_BUILT)
    lacks_kernels, version = inputs.kernels[blas, arch].lack, inputs.libraries[blas].version
    dies = lacks_kernels and blas is ROCBLAS  # the engine can do without hipBLASLt, but not without rocBLAS
    if _lacks_loader(inputs.abilities, blas, arch) and not dies:
        return card._replace(cause=Cause.NO_LOADER)
    if lacks_kernels:
        return card._replace(cause=Cause.NO_KERNELS)
    if not version:
        return card._replace(cause=Cause.NO_VERSION)
    if inputs.env.get(variables.COMMUNITY) == "0" and version in chips.COMMUNITY_BUILDS.get(arch, ()):
        return card._replace(cause=Cause.OPTED_OUT)
    file = opened(inputs, blas, arch)
    if not file:
        return card._replace(cause=Cause.NOT_GIVEN)
    off_route = None if fp16 == (blas is ROCBLAS) else Cause.ROUTE
    cause = judge(inputs, file, blas, arch) or off_route
    return card._replace(file=file, cause=cause, doubt=_doubt(inputs, blas, file, arch))


def expected_line(inputs: EngineInputs, arch: str) -> Enabled | None:
    """Return the "tuning enabled" line that the engine would log for a card."""
    card = predict(inputs, arch)
    if not (card.loads and card.file):
        return None
    return Enabled(card.blas, arch, inputs.libraries[card.blas].version or "", len(card.file.rows))


def expected_lines(inputs: EngineInputs, arch: str) -> set[Enabled | None]:
    """Return that line for each engine on such a card, since replicas may have tables of their own."""
    return {expected_line(engine, arch) for engine in engines_on(inputs, arch)}


def at_best(inputs: EngineInputs) -> EngineInputs:
    """Assume that an engine that we do not know finds tables by itself: a plan must not rob it of them."""
    if inputs.abilities.recognised:
        return inputs
    return inputs._replace(abilities=inputs.abilities._replace(switch=True, gfx11_defaults=True))


def judge(inputs: EngineInputs, file: TableFile, blas: Blas, arch: str) -> Cause | None:
    """Say what would be wrong with a file for a card, if the engine were given it."""
    table, ids = file.table, inputs.fit(file, arch).ids
    if file.data is None:
        return Cause.UNREADABLE
    if file.is_damaged:
        return Cause.DAMAGED
    if not table:
        return Cause.NEWER if file.newer else Cause.GRAMMAR
    if mismatch := judge_header(table, arch, inputs.libraries[blas]):
        return mismatch
    if table.revision == 2 and inputs.abilities.recognised and not inputs.abilities.v2:
        return Cause.V2
    if table.arch != arch and ids != "fit":
        return Cause.SIBLING
    tuned_shapes = {row.case.shape for row in table.rows if row.solution is not None}
    if not tuned_shapes:
        return Cause.EMPTY
    if ids == "misfit":
        return Cause.MISFIT
    return Cause.SHAPES if inputs.shapes is not None and not inputs.shapes & tuned_shapes else None


def judge_header(table: Table, arch: str, library: Library) -> Cause | None:
    if table.blas is not library.blas:
        return Cause.LIBRARY
    if table.arch != arch and not (table.blas is HIPBLASLT and chips.are_family(table.arch, arch)):
        return Cause.ARCH
    is_v2 = table.revision == 2 and min(int(table.version), int(library.version or 0)) >= _FIRST_V2_VERSION
    return None if table.version == library.version or is_v2 else Cause.VERSION


def takes_fp16_route(inputs: EngineInputs, arch: str) -> bool:
    """Tell whether a card takes the FP16 route. Its variable holds for all; else each has its default."""
    asked = variables.fp16_route(inputs.env)
    if asked is not None:
        return asked
    return inputs.abilities.fp16_by_default and _suits_fp16(inputs, arch)


def blas_for(inputs: EngineInputs, arch: str) -> Blas:
    """Return the library whose table would speed a card up."""
    if arch in chips.ROCBLAS_ONLY:
        return ROCBLAS
    if not takes_fp16_route(inputs, arch):
        return HIPBLASLT
    return ROCBLAS if _suits_fp16(inputs, arch) or has_own_table(inputs, ROCBLAS, arch) else HIPBLASLT


def has_own_table(inputs: EngineInputs, blas: Blas, arch: str) -> bool:
    """Tell whether the file that the engine tries for a card was made for that architecture."""
    file = opened(inputs, blas, arch)
    return bool(file and file.table and file.table.arch == arch)


def opened(inputs: EngineInputs, blas: Blas, arch: str) -> TableFile | None:
    """Return the file that the engine tries for a card and a library."""
    value = inputs.env.get(blas.variable, "")
    name = table_name(arch, blas, inputs.libraries[blas].version or "")
    if not value:
        if blas is HIPBLASLT and inputs.tuning and _looks_in_tuning(inputs, arch):
            return inputs.files.get(inside(inputs.tuning, name))
        return None
    if blas.takes_folder:
        return inputs.files.get(inside(value, name)) or inputs.files.get(value)
    files = [inputs.files[entry] for entry in entries(inputs, blas) if entry in inputs.files]
    own = (file for file in files if file.table and file.table.arch == arch)
    unread = (file for file in files if not file.table)
    return next(own, None) or next(unread, None) or next(iter(files), None)


def entries(inputs: EngineInputs, blas: Blas) -> list[str]:
    """List the paths in a library's variable. Only engines with Strata's pull request 2513 split a list."""
    value = inputs.env.get(blas.variable, "")
    whole = inputs.files.get(value)
    if blas.takes_folder or (whole and whole.data is not None):
        return [value] if value else []
    return [entry for entry in value.split(";" if inputs.windows else ":") if entry]


def inside(folder: str, name: str) -> str:
    """Return the key in `EngineInputs.files` of a file that the engine finds by its name."""
    return f"{folder}\0{name}"


def _suits_fp16(inputs: EngineInputs, arch: str) -> bool:
    if arch in chips.FP16_BY_DEFAULT_ON_LINUX:
        return not inputs.windows
    return arch in chips.FP16_BY_DEFAULT and arch not in inputs.integrated


def _lacks_loader(abilities: Abilities, blas: Blas, arch: str) -> bool:
    if blas in abilities.loaders:
        return False
    if blas is HIPBLASLT and abilities.built_without_hipblaslt:
        return True
    is_stock_build = abilities.readable and arch in chips.STOCK_BUILD_TAKES_NO_TABLE
    return abilities.recognised or is_stock_build


def _looks_in_tuning(inputs: EngineInputs, arch: str) -> bool:
    abilities, switch = inputs.abilities, variables.switch(inputs.env)
    if switch is not None:
        return switch and (abilities.switch or not abilities.recognised)
    if arch in inputs.finds_own_table:
        return True
    if not abilities.switch or inputs.risks_reset(arch):
        return False
    if arch in chips.TABLE_ON_IN_NEWEST:
        return abilities.gfx11_defaults and inputs.env.get(variables.GFX11_DEFAULTS) != "0"
    return arch in chips.TABLE_ON_BY_DEFAULT


def _doubt(inputs: EngineInputs, blas: Blas, file: TableFile, arch: str) -> Doubt | None:
    if len(entries(inputs, blas)) > 1:
        return Doubt.LIST
    if not inputs.abilities.recognised:
        return Doubt.ODD_EXECUTABLE if inputs.abilities.readable else Doubt.NO_EXECUTABLE
    if file.table and file.table.arch != arch:
        return Doubt.SIBLING
    return Doubt.SHAPES if inputs.shapes is None else None

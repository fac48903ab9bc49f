"""The one model of the engine: what it would do about tables on a card, if it started now.

It is a pure function of a `Launch`. Today's settings, a plan, a log and the arms of `bench` are all held
against it. It follows Strata's source, and has not been compared with a running engine.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from strata_setup.blas import HIPBLASLT, ROCBLAS, Blas
from strata_setup.catalog.files import TableFile
from strata_setup.catalog.ids import Fit
from strata_setup.catalog.kernels import Kernels
from strata_setup.catalog.table import Shape, table_name
from strata_setup.engine import variables
from strata_setup.engine.abilities import Abilities
from strata_setup.engine.objections import Objection, objection_to
from strata_setup.host import chips, hardware
from strata_setup.host.versions import Library

# The links of the chain from a start to a tuned kernel, in its order.
Break = Literal[
    "not-built",  # the engine has no code for the card
    "no-loader",  # it reads no tables for this library
    "no-kernels",  # the library has none for the card
    "no-version",  # we do not know which library it loads
    "opted-out",  # a variable tells it to refuse every table for this card and library
    "not-given",  # no variable leads to a file
    "objection",  # it refuses the file, or would gain nothing from it
    "route",  # it loads the table, but its prompts do not go through that library
]
Doubt = Literal["engine", "list", "sibling", "shapes"]  # what a prediction assumes, and cannot know
_COMMUNITY_BUILDS = (("gfx1030", "5.4.0.ad84daa81c"), ("gfx1030", "5.2.0.dabb6df2b98-dirty"))


class Launch(NamedTuple):
    """All that decides what the engine does about tables."""

    abilities: Abilities
    built_for: tuple[str, ...]  # none: unknown
    shapes: frozenset[Shape] | None  # that it computes; None: unknown
    windows: bool
    cwsr: bool
    integrated: frozenset[str]  # the architectures that integrated cards report, with any override
    tuning: str | None  # the folder beside its executable
    env: Mapping[str, str]
    libraries: Mapping[Blas, Library]
    kernels: Mapping[tuple[Blas, str], Kernels]  # by library and architecture
    files: Mapping[str, TableFile]  # by their spelling in a variable, or by `inside`
    fits: Mapping[tuple[bytes | None, str], Fit]  # by a table's content and the card's architecture


class Prediction(NamedTuple):
    arch: str
    fp16_route: bool
    blas: Blas  # whose table would speed this card up
    file: TableFile | None = None  # that the engine opens for that library
    broken: Break | None = None  # the first link that fails
    objection: Objection | None = None
    doubt: Doubt | None = None

    @property
    def tuned(self) -> bool:
        return not self.broken

    @property
    def loads(self) -> bool:
        """Whether the log will say "tuning enabled", which it also does for a table that gains nothing."""
        return self.broken in (None, "route") or bool(self.objection and not self.objection.refused)


def predict(launch: Launch, arch: str) -> Prediction:
    fp16, blas = takes_fp16_route(launch, arch), blas_for(launch, arch)
    card = Prediction(arch, fp16, blas)
    if launch.built_for and not any(hardware.serves(target, arch) for target in launch.built_for):
        return card._replace(broken="not-built")
    lacks_kernels, version = launch.kernels[blas, arch].lack, launch.libraries[blas].version
    dies = lacks_kernels and blas is ROCBLAS  # the engine can do without hipBLASLt, but not without rocBLAS
    if _lacks_loader(launch.abilities, blas, arch) and not dies:
        return card._replace(broken="no-loader")
    if lacks_kernels:
        return card._replace(broken="no-kernels")
    if not version:
        return card._replace(broken="no-version")
    if launch.env.get(variables.COMMUNITY) == "0" and (arch, version) in _COMMUNITY_BUILDS:
        return card._replace(broken="opted-out")
    file = opened(launch, blas, arch)
    if not file:
        return card._replace(broken="not-given")
    card = card._replace(file=file, doubt=_doubt(launch, blas, file, arch))
    if objection := judge(launch, file, blas, arch):
        return card._replace(broken="objection", objection=objection)
    return card if fp16 == (blas is ROCBLAS) else card._replace(broken="route")


def at_best(launch: Launch) -> Launch:
    """An engine that we do not know may find tables by itself, and a plan must not rob it of them."""
    if launch.abilities.recognised:
        return launch
    return launch._replace(abilities=launch.abilities._replace(switch=True, gfx11_defaults=True))


def judge(launch: Launch, file: TableFile, blas: Blas, arch: str) -> Objection | None:
    """What would be wrong with this file for a card, if the engine were given it."""
    fit = launch.fits.get((file.data, arch), Fit("unchecked"))
    return objection_to(file, arch, launch.libraries[blas], launch.abilities, fit, launch.shapes)


def takes_fp16_route(launch: Launch, arch: str) -> bool:
    """The variable holds for every card. Without it, each has a default of its own."""
    asked = variables.fp16_route(launch.env)
    if asked is not None:
        return asked
    return launch.abilities.fp16_by_default and _suits_fp16(launch, arch)


def blas_for(launch: Launch, arch: str) -> Blas:
    if arch in chips.ROCBLAS_ONLY:
        return ROCBLAS
    if not takes_fp16_route(launch, arch):
        return HIPBLASLT
    return ROCBLAS if _suits_fp16(launch, arch) or has_own_table(launch, ROCBLAS, arch) else HIPBLASLT


def has_own_table(launch: Launch, blas: Blas, arch: str) -> bool:
    """Whether the file that the engine tries for a card was made for that architecture."""
    file = opened(launch, blas, arch)
    return bool(file and file.table and file.table.arch == arch)


def opened(launch: Launch, blas: Blas, arch: str) -> TableFile | None:
    """The file that the engine tries for a card and a library."""
    value = launch.env.get(blas.variable, "")
    name = table_name(arch, blas, launch.libraries[blas].version or "")
    if not value:
        if blas is HIPBLASLT and launch.tuning and _looks_in_tuning(launch, arch):
            return launch.files.get(inside(launch.tuning, name))
        return None
    if blas.takes_folder:
        return launch.files.get(inside(value, name)) or launch.files.get(value)
    files = [launch.files[entry] for entry in entries(launch, blas) if entry in launch.files]
    own = (file for file in files if file.table and file.table.arch == arch)
    unread = (file for file in files if not file.table)
    return next(own, None) or next(unread, None) or next(iter(files), None)


def entries(launch: Launch, blas: Blas) -> list[str]:
    """The paths in a library's variable. Only engines with Strata's pull request 2513 split a list."""
    value = launch.env.get(blas.variable, "")
    whole = launch.files.get(value)
    if blas.takes_folder or (whole and whole.data is not None):
        return [value] if value else []
    return [entry for entry in value.split(";" if launch.windows else ":") if entry]


def inside(folder: str, name: str) -> str:
    """The key in `Launch.files` of a file that the engine finds by its name."""
    return f"{folder}\0{name}"


def _suits_fp16(launch: Launch, arch: str) -> bool:
    if arch in chips.FP16_BY_DEFAULT_ON_LINUX:
        return not launch.windows
    return arch in chips.FP16_BY_DEFAULT and arch not in launch.integrated


def _lacks_loader(abilities: Abilities, blas: Blas, arch: str) -> bool:
    if blas in abilities.loaders:
        return False
    if blas is HIPBLASLT and abilities.built_without_hipblaslt:
        return True
    is_stock_build = abilities.readable and arch in chips.STOCK_BUILD_TAKES_NO_TABLE
    return abilities.recognised or is_stock_build


def _looks_in_tuning(launch: Launch, arch: str) -> bool:
    abilities, switch = launch.abilities, variables.switch(launch.env)
    if switch is not None:
        return switch and (abilities.switch or not abilities.recognised)
    if not abilities.switch or (launch.cwsr and arch in chips.CWSR_UNSAFE):
        return False
    if arch in chips.TABLE_ON_IN_NEWEST:
        return abilities.gfx11_defaults and launch.env.get(variables.GFX11_DEFAULTS) != "0"
    return arch in chips.TABLE_ON_BY_DEFAULT


def _doubt(launch: Launch, blas: Blas, file: TableFile, arch: str) -> Doubt | None:
    if len(entries(launch, blas)) > 1:
        return "list"
    if not launch.abilities.recognised:
        return "engine"
    if file.table and file.table.arch != arch:
        return "sibling"
    return "shapes" if launch.shapes is None else None

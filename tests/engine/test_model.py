"""The model of the engine, called directly."""

from dataclasses import replace

import pytest

from strata_setup.blas import BOTH, HIPBLASLT, ROCBLAS
from strata_setup.catalog.files import TableFile, from_bytes
from strata_setup.catalog.ids import Fit
from strata_setup.catalog.kernels import Kernels
from strata_setup.catalog.shapes import USUAL_MODEL
from strata_setup.engine.abilities import Abilities
from strata_setup.engine.model import Cause, Doubt, Enabled, EngineInputs, expected_line, inside, predict
from strata_setup.host.paths import HostPath, Tree
from strata_setup.host.versions import Library
from tests.support.hosts import FP16, LT, RB, SWITCH, table_text

PATH = HostPath(Tree(None, windows=False), "/table.txt")
RB_VERSION = "5.4.0.ad84daa81c"
TEXTS = {
    "own": table_text(),
    "r9700": table_text("gfx1201"),
    "sibling": table_text("gfx1101"),
    "older": table_text(version="100100"),
    "rocblas": table_text("gfx1030", RB_VERSION),
    "defaults": table_text("gfx1030", RB_VERSION, "default"),
    "garbage": "no table",
    "newer": table_text().replace("V1", "V9"),
    "v2": table_text(solution="7 name").replace("V1", "V2"),
    "other-model": table_text().replace("640 2560 640", "3 3 3"),
    "misfit": table_text(solution=8),
}
FILES = {name: from_bytes(PATH, text.encode()) for name, text in TEXTS.items()}
FILES["damaged"] = replace(FILES["own"], is_damaged=True)
FILES["gone"] = TableFile(PATH, "gone", problem="No such file")
FILES[inside("/tuning", "gfx1100-hipblaslt-100202.txt")] = FILES["own"]
FILES[inside("/tuning", "gfx1151-hipblaslt-100202.txt")] = from_bytes(PATH, table_text("gfx1151").encode())
FILES[inside("folder", f"gfx1030-rocblas-{RB_VERSION}.txt")] = FILES["rocblas"]
ENGINE = Abilities(readable=True, recognised=True, loaders=frozenset(BOTH), switch=True, fp16_route=True)
NEWEST = ENGINE._replace(v2=True, fp16_by_default=True, gfx11_defaults=True)
ARCHS = ("gfx1100", "gfx1151", "gfx1030")
KERNELS = {(blas, arch): Kernels() for blas in BOTH for arch in ARCHS}
LIBRARIES = {HIPBLASLT: Library(HIPBLASLT, version="100202"), ROCBLAS: Library(ROCBLAS, version=RB_VERSION)}
INPUTS = EngineInputs(
    LIBRARIES,
    files=FILES,
    kernels=KERNELS,
    fits={(FILES["misfit"].data, "gfx1100"): Fit("misfit")},
    abilities=ENGINE,
    shapes=USUAL_MODEL.shapes(HIPBLASLT) | USUAL_MODEL.shapes(ROCBLAS),
    tuning="/tuning",
)
CAUSES = [  # the card, its variables, what else differs, and why it runs no table
    ("gfx1100", {LT: "own"}, {}, None),
    ("gfx1100", {LT: "own"}, {"built_for": ("gfx11-generic",)}, None),
    ("gfx1100", {LT: "own"}, {"built_for": ("gfx1201",)}, Cause.NOT_BUILT),
    ("gfx1100", {LT: "own"}, {"abilities": ENGINE._replace(loaders=frozenset())}, Cause.NO_LOADER),
    ("gfx1100", {LT: "own"}, {"kernels": {(HIPBLASLT, "gfx1100"): Kernels(lack="arch")}}, Cause.NO_KERNELS),
    ("gfx1100", {LT: "own"}, {"libraries": {HIPBLASLT: Library(HIPBLASLT)}}, Cause.NO_VERSION),
    ("gfx1100", {}, {}, Cause.NOT_GIVEN),
    ("gfx1100", {LT: "gone"}, {}, Cause.UNREADABLE),
    ("gfx1100", {LT: "damaged"}, {}, Cause.DAMAGED),
    ("gfx1100", {LT: "newer"}, {}, Cause.NEWER),
    ("gfx1100", {LT: "garbage"}, {}, Cause.GRAMMAR),
    ("gfx1100", {LT: "rocblas"}, {}, Cause.LIBRARY),
    ("gfx1100", {LT: "r9700"}, {}, Cause.ARCH),
    ("gfx1100", {LT: "older"}, {}, Cause.VERSION),
    ("gfx1100", {LT: "v2"}, {}, Cause.V2),
    ("gfx1100", {LT: "v2"}, {"abilities": NEWEST}, None),
    ("gfx1100", {LT: "sibling"}, {}, Cause.SIBLING),
    ("gfx1100", {LT: "misfit"}, {}, Cause.MISFIT),
    ("gfx1100", {LT: "other-model"}, {}, Cause.SHAPES),
    ("gfx1100", {LT: "other-model"}, {"shapes": None}, None),
    ("gfx1100", {LT: "own", FP16: "1"}, {}, Cause.ROUTE),
    ("gfx1100", {LT: "r9700:own"}, {}, None),
    ("gfx1100", {LT: "r9700;own"}, {"windows": True}, None),
    ("gfx1100", {SWITCH: "on"}, {}, None),
    ("gfx1100", {SWITCH: "on"}, {"abilities": ENGINE._replace(switch=False)}, Cause.NOT_GIVEN),
    ("gfx1100", {SWITCH: "on", LT: "gone"}, {}, Cause.UNREADABLE),
    ("gfx1100", {SWITCH: "off", LT: "own"}, {}, None),
    ("gfx1100", {}, {"abilities": NEWEST}, None),
    ("gfx1100", {"STRATA_GFX11_DEFAULTS": "0"}, {"abilities": NEWEST}, Cause.NOT_GIVEN),
    ("gfx1100", {}, {"finds_own_table": frozenset({"gfx1100"})}, None),
    ("gfx1151", {}, {}, None),
    ("gfx1151", {SWITCH: "off"}, {}, Cause.NOT_GIVEN),
    ("gfx1030", {RB: "rocblas"}, {}, Cause.ROUTE),
    ("gfx1030", {RB: "rocblas", FP16: "1"}, {}, None),
    ("gfx1030", {RB: "folder", FP16: "1"}, {}, None),
    ("gfx1030", {RB: "defaults", FP16: "1"}, {}, Cause.EMPTY),
    ("gfx1030", {RB: "rocblas"}, {"abilities": NEWEST}, None),
    ("gfx1030", {RB: "rocblas", FP16: "0"}, {"abilities": NEWEST}, Cause.ROUTE),
    ("gfx1030", {RB: "rocblas"}, {"abilities": NEWEST, "integrated": frozenset({"gfx1030"})}, Cause.ROUTE),
    ("gfx1030", {RB: "rocblas", FP16: "1", "STRATA_AMD_COMMUNITY_TUNING": "0"}, {}, Cause.OPTED_OUT),
]


@pytest.mark.parametrize(("arch", "env", "more", "cause"), CAUSES)
def test_the_first_thing_that_fails(arch, env, more, cause):
    assert predict(INPUTS._replace(env=env, **more), arch).cause is cause


def test_every_cause_has_a_row():
    assert {row[-1] for row in CAUSES} == {None, *Cause}


@pytest.mark.parametrize(
    ("value", "more", "doubt"),
    [
        ("own", {}, None),
        ("r9700:own", {}, Doubt.LIST),
        ("own", {"abilities": Abilities()}, Doubt.NO_EXECUTABLE),
        ("own", {"abilities": Abilities(readable=True)}, Doubt.ODD_EXECUTABLE),
        ("sibling", {}, Doubt.SIBLING),
        ("own", {"shapes": None}, Doubt.SHAPES),
    ],
)
def test_what_it_cannot_see(value, more, doubt):
    assert predict(INPUTS._replace(env={LT: value}, **more), "gfx1100").doubt is doubt


@pytest.mark.parametrize(("value", "loads"), [("own", True), ("misfit", True), ("older", False), ("", False)])
def test_a_table_that_gains_nothing_is_logged_as_enabled_too(value, loads):
    line = Enabled(HIPBLASLT, "gfx1100", "100202", 1) if loads else None
    assert expected_line(INPUTS._replace(env={LT: value}), "gfx1100") == line

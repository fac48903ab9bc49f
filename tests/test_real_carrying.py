"""Carrying between Debian's two builds of hipBLASLt, held against the libraries' own word."""

import json
import re
from collections import Counter

import pytest

from scripts import record_kernel_names as script
from strata_setup.catalog.carry import Names, carry, names_in
from strata_setup.catalog.index import KernelIndex
from strata_setup.catalog.table import Case, Row, parse
from strata_setup.host.machine import Host
from tests.support.shared import OLDER_ROCM, REAL_ROCM, REPOSITORY
from tests.thin_hip.card import SimulatedCard
from tests.thin_hip.fixtures import each_rocm, newer_rocm  # noqa: F401

pytestmark = [
    pytest.mark.real_rocm,
    pytest.mark.skipif(
        not (REAL_ROCM.is_dir() and OLDER_ROCM.is_dir()),
        reason="TEST_ROCM and TEST_OLDER_ROCM must both be set",
    ),
]
TABLES = REPOSITORY / "tables"


def shipped(stem):
    listed = json.loads((TABLES / f"kernels/{stem}.json").read_text())
    names = Names({int(number): name for number, name in listed["kernels"].items()}, listed["words"].split())
    return parse((TABLES / f"{stem}.txt").read_bytes()), names


def test_the_shipped_names_are_what_the_script_records():
    assert script.ids_left_out(REAL_ROCM, OLDER_ROCM) == 2446
    recorded = dict(script.name_files(REAL_ROCM, OLDER_ROCM))
    assert recorded == {path: path.read_text() for path in TABLES.glob("kernels/*")}


@pytest.mark.parametrize("builds", [(REAL_ROCM, OLDER_ROCM), (OLDER_ROCM, REAL_ROCM)], ids=["down", "up"])
@pytest.mark.parametrize(("arch", "unique", "twins"), [("gfx1151", 16, 0), ("gfx1201", 1589, 2)])
def test_no_kernel_is_lost_between_the_two_builds(builds, arch, unique, twins):
    source, target = (script.index_of(rocm, arch) for rocm in builds)
    rows = [
        Row(Case(dtype, 1, 1, 1, 1), number) for dtype in ("bf16", "f16") for number in source.names(dtype)
    ]
    everything = shipped(f"{arch}-hipblaslt-100202")[0]._replace(rows=rows)
    uses = Counter(row.solution for row in carry(everything, names_in(source, everything), target, "1").rows)
    assert Counter(uses.values()) == Counter({1: unique, 2: twins // 2})


def kernels_by_the_oracle(rocm, table, offset=0):
    answers = SimulatedCard(rocm, table.arch).judge(
        f"{row.case} {row.solution - offset}" for row in table.rows
    )
    assert {answer.verdict for answer in answers} == {"accepted"}
    return [re.sub("_LDSTI0|_SKFTR0", "", answer.kernel) for answer in answers]  # all that 1.2.2 adds


@pytest.mark.parametrize("arch", ["gfx1101", "gfx1151", "gfx1200", "gfx1201"])
def test_the_library_accepts_each_carried_row_and_names_the_same_kernel(each_rocm, newer_rocm, arch):  # noqa: F811
    table, names = shipped(f"{arch}-hipblaslt-100202")
    index = KernelIndex(Host().locate(SimulatedCard(each_rocm, arch).kernel_folder("hipblaslt")), arch)
    measured = kernels_by_the_oracle(newer_rocm, table, 0 if arch == "gfx1101" else 2446)
    assert kernels_by_the_oracle(each_rocm, carry(table, names, index, "1")) == measured

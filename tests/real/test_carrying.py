"""Carrying between Debian's two builds of hipBLASLt, held against the libraries' own word."""

import json
import re
from collections import Counter

import pytest

from scripts import record_kernel_names as script
from strata_setup.catalog.carry import carry, names_in
from strata_setup.catalog.index import KernelIndex
from strata_setup.catalog.names import Names
from strata_setup.catalog.table import Case, Row, parse
from strata_setup.host.machine import Host
from tests.support.hosts import LT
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
    for file, names, _ in script.name_tables(REAL_ROCM, OLDER_ROCM):
        assert (names and names._replace(words=sorted(names.words))) == file.names


@pytest.mark.parametrize("builds", [(REAL_ROCM, OLDER_ROCM), (OLDER_ROCM, REAL_ROCM)], ids=["down", "up"])
@pytest.mark.parametrize(("arch", "unique", "twins"), [("gfx1151", 16, 0), ("gfx1201", 1589, 2)])
def test_no_kernel_is_lost_between_the_two_builds(builds, arch, unique, twins):
    source, target = (script.index_of(rocm, arch) for rocm in builds)
    rows = [
        Row(Case(dtype, 1, 1, 1, number), number)
        for dtype in ("bf16", "f16")
        for number in source.names(dtype)
    ]
    everything = shipped(f"{arch}-hipblaslt-100202")[0]._replace(rows=rows)
    uses = Counter(row.solution for row in carry(everything, names_in(source, everything), target, "1").rows)
    assert Counter(uses.values()) == Counter({1: unique, 2: twins // 2})


def in_both_builds(name):
    return re.sub("_LDSTI0|_SKFTR0", "", name)  # all that 1.2.2 adds


def kernels_by_the_oracle(rocm, table, offset=0):
    answers = SimulatedCard(rocm, table.arch).judge(
        f"{row.case} {row.solution - offset}" for row in table.rows
    )
    assert {answer.verdict for answer in answers} == {"accepted"}
    return [in_both_builds(answer.kernel) for answer in answers]


@pytest.mark.parametrize("arch", ["gfx1101", "gfx1151", "gfx1200", "gfx1201"])
def test_the_library_accepts_each_carried_row_and_names_the_same_kernel(each_rocm, newer_rocm, arch):  # noqa: F811
    table, names = shipped(f"{arch}-hipblaslt-100202")
    index = KernelIndex(Host().locate(SimulatedCard(each_rocm, arch).kernel_folder("hipblaslt")), arch)
    measured = kernels_by_the_oracle(newer_rocm, table, 0 if arch == "gfx1101" else 2446)
    assert kernels_by_the_oracle(each_rocm, carry(table, names, index, "1")) == measured


@pytest.mark.parametrize("arch", ["gfx1151", "gfx1200", "gfx1201"])
def test_on_debian_a_table_that_misfits_is_carried(cli, arch):
    [table] = cli("detect", "--json", "--root", REAL_ROCM, "--arch", arch)["tables"]
    assert table["state"] == "matched"
    assert table["provenance"] == "carried"
    assert table["ids"] == "fit"


@pytest.mark.parametrize("builds", [(REAL_ROCM, OLDER_ROCM), (OLDER_ROCM, REAL_ROCM)], ids=["down", "up"])
def test_a_write_before_each_start_heals_an_upgrade_of_the_users_table(host, builds):
    """The two builds take turns at one path."""

    def install(rocm):
        (host / "opt/rocm").unlink(missing_ok=True)
        host.link("/opt/rocm", f"/builds/{rocm.name}")

    def kernels(rocm, table):
        return [script.index_of(rocm, "gfx1151").names(row.case.dtype)[row.solution] for row in table.rows]

    for rocm in builds:
        copy_of_index(host, rocm, "gfx1151")
    before, after = builds
    install(before)
    version = host.cards("halo").checkout().run("detect")["libraries"]["hipblaslt"]["version"]
    ids = {dtype: max(script.index_of(before, "gfx1151").names(dtype)) for dtype in ("bf16", "f16")}
    rows = f"bf16 48 2560 96 4096 {ids['bf16']}\nf16 640 2560 640 4096 {ids['f16']}\n"
    mine = host.put("/mine.txt", f"STRATA_HIPBLASLT_TUNING_V1 gfx1151 {version}\n{rows}")
    host.checkout(env={LT: "/mine.txt"}).write()
    install(after)
    assert host.run("check").code == 5
    assert host.write().states == ["matched"]
    assert host.run("check").code == 0
    healed = parse((host / host.json()["env"][LT]).read_bytes())
    expected = kernels(before, parse(mine.read_bytes()))
    assert [*map(in_both_builds, kernels(after, healed))] == [*map(in_both_builds, expected)]
    install(before)
    assert parse((host / host.write()["env"][LT]).read_bytes()).rows == parse(mine.read_bytes()).rows


def copy_of_index(host, rocm, arch):
    """Under a root, a link cannot lead out to the real files."""
    version = {REAL_ROCM: "1.2.2", OLDER_ROCM: "1.1.0"}[rocm]
    host.rocm(f"/builds/{rocm.name}", hipblaslt=version)
    for pattern in ("*Mapping.dat", f"*Type_[BH]S_*Alik_Bljk*{arch}.dat"):
        for file in (rocm / script.KERNELS).glob(pattern):
            host.put(f"/builds/{rocm.name}/lib/hipblaslt/library/{file.name}", file.read_bytes())


def test_a_package_built_against_debians_rocm_holds_a_table_that_fits(cli, tmp_path, newer_rocm):  # noqa: F811
    flags = ("--root", tmp_path, "--arch", "gfx1201", "--rocm-path", REAL_ROCM / "usr")
    flags += ("--state-dir", tmp_path / "usr/share/strata-setup", "--output", tmp_path / "etc/engine.env")
    result = cli("configure", "--json", "--write-env", "--strict", *flags)
    assert result.code == 0
    assert kernels_by_the_oracle(newer_rocm, parse((tmp_path / result["env"][LT].lstrip("/")).read_bytes()))

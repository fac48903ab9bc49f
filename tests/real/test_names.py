"""Names on Debian's real builds: inferring them blind, and a table for every gfx11 chip."""

import random

import pytest

from scripts import record_kernel_names as script
from scripts.infer_kernel_names import offsets_from, weigh
from strata_setup.catalog.files import shipped_tables
from strata_setup.catalog.table import parse
from strata_setup.host.machine import Host
from tests.support import rewritten
from tests.support.hosts import LT
from tests.support.shared import OLDER_ROCM, REAL_ROCM
from tests.thin_hip.card import SimulatedCard
from tests.thin_hip.fixtures import each_rocm  # noqa: F401

pytestmark = [
    pytest.mark.real_rocm,
    pytest.mark.skipif(
        not (REAL_ROCM.is_dir() and OLDER_ROCM.is_dir()),
        reason="TEST_ROCM and TEST_OLDER_ROCM must both be set",
    ),
]


def moved(table, offsets, rows):
    return table._replace(
        rows=tuple(row._replace(solution=row.solution + offsets[row.case.dtype]) for row in rows)
    )


def blind_trials(share, hides_chip, count):
    """Hide a table's names, shift `share` of its rows, and infer. Yield "right", "wrong" or "abstained"."""
    known, chance = script.own_builds(REAL_ROCM, OLDER_ROCM), random.Random(1)
    named = script.named_choices(known)
    for hidden in named:
        table, (index, offset) = hidden.parsed, known[hidden]
        others = [
            choices
            for file, choices in named.items()
            if file is not hidden and not (hides_chip and choices.arch == table.arch)
        ]
        kernels = script.kernels_of(index)
        for _ in range(count):
            shifts = {dtype: chance.choice([1, 3, 100, 5000]) for dtype in kernels}
            rows = chance.sample(table.rows, round(share * len(table.rows)))
            answer = offsets_from(weigh(moved(table, shifts, rows), kernels, others))
            truth = {row.case.dtype: shifts[row.case.dtype] + offset for row in rows}
            yield "abstained" if answer is None else "right" if answer == truth else "wrong"


def test_blind_it_recovers_gfx1100s_two_tables_and_abstains_on_the_only_ones_of_their_chips():
    assert list(blind_trials(1, False, 1)) == ["right", "right", "abstained", "abstained"]


@pytest.mark.parametrize("share", [1, 0.75, 0.5, 0.25])
@pytest.mark.parametrize("hides_chip", [False, True], ids=["the table hidden", "its whole chip hidden"])
def test_blind_it_is_never_wrong(share, hides_chip):
    assert "wrong" not in blind_trials(share, hides_chip, 100)


def test_it_abstains_where_the_ids_are_no_known_kernels():
    known, chance = script.own_builds(REAL_ROCM, OLDER_ROCM), random.Random(1)
    named = list(script.named_choices(known).values())
    kernels = script.kernels_of(script.index_of(REAL_ROCM, "gfx1100"))
    tables = [file.parsed for file in shipped_tables(Host()) if file.parsed.arch.startswith("gfx12")]
    full = next(file.parsed for file in known if file.parsed.arch == "gfx1101")
    for _ in range(200):
        rows = (row._replace(solution=chance.choice(kernels[row.case.dtype][:4])) for row in full.rows)
        tables.append(full._replace(rows=tuple(rows)))
    assert not any(offsets_from(weigh(table, kernels, named)) for table in tables)


def kernels_by_the_library(rocm, table):
    answers = SimulatedCard(rocm, table.arch).judge(f"{row.case} {row.solution}" for row in table.rows)
    assert {answer.verdict for answer in answers} == {"accepted"}
    return [answer.kernel for answer in answers]


def tile(name):
    return name.partition("_SN_")[0]


@pytest.mark.parametrize("arch", rewritten.GFX11)
@pytest.mark.parametrize(
    "shift", [None, 1, 100, 5000], ids=lambda shift: f"AMD's, {shift}" if shift else "Debian's"
)
def test_each_gfx11_chip_gets_a_table_that_the_library_accepts(host, each_rocm, monkeypatch, arch, shift):  # noqa: F811
    debian, version = (OLDER_ROCM, "1.1.0") if "older" in each_rocm.name else (REAL_ROCM, "1.2.2")
    if arch not in rewritten.chips_of(debian):
        pytest.skip("this build has no kernels for it")
    write = rewritten.write_as_amd if shift else rewritten.write_as_debian
    write(debian, arch, shift or 0, host.rocm(hipblaslt=version) / "opt/rocm/lib/hipblaslt/library")
    host.put(rewritten.CWSR, "0\n")
    result = host.write("--arch", arch, "--strict")
    assert result.code == 0
    assert result["tables"][0]["ids"] == "fit"
    table = parse((host / result["env"][LT]).read_bytes())
    if shift:
        rewritten.write_as_debian(debian, arch, shift, host / "flat")
        monkeypatch.setenv("HIPBLASLT_TENSILE_LIBPATH", str(host / "flat"))
    source = next(
        file
        for file in shipped_tables(Host())
        if file.id in result.said("table-carried") + result["tables"][0]["id"]
    )
    assert [row.case for row in table.rows] == [row.case for row in source.rows]
    expected = [tile(source.names.kernels[row.solution]) for row in source.rows]
    assert [*map(tile, kernels_by_the_library(each_rocm, table))] == expected

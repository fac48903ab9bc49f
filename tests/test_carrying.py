"""Carrying a table to another build by its kernels' names, on made-up builds."""

import pytest

from strata_setup.catalog.carry import NotCarried, carry, names_in
from strata_setup.catalog.table import parse
from tests.support import builds
from tests.support.builds import kernel
from tests.support.hosts import FakeHost

ONE_ROW = parse(b"STRATA_HIPBLASLT_TUNING_V1 gfx1100 100600\nf16 640 2560 640 4096 100\n")


def found(tmp_path, old, new):
    """The place in `new` of the kernel that the first of `old` is carried to, or why there is none."""
    host = FakeHost(tmp_path)
    names = names_in(builds.install(host, "1.6.0", 100, old), ONE_ROW)
    try:
        return carry(ONE_ROW, names, builds.install(host, "1.7.0", 300, new), "100700").rows[0].solution - 300
    except NotCarried as cause:
        return "ambiguous" if "ambiguous" in str(cause) else "lost"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        pytest.param("A1_B2", "A2_B2 A1_B2", 1, id="renumbered"),
        pytest.param("A1_B2", "A1_C0_B3 A1_C0_B2", 1, id="a new parameter"),
        pytest.param("A1_C0_B2", "A1_B3 A1_B2", 1, id="a parameter that is gone"),
        pytest.param("A1_B2", "A2_TPSN_B2 A1_TPSN_B2", 1, id="a new word without a value"),
        pytest.param("A1_B2", "B1_A2 B2_A1", 1, id="another order"),
        pytest.param("A1_A8", "A8_A1 A1_A8", 1, id="a word twice"),
        pytest.param("WG32_4_1", "WG32_4_2 WG32_4_1_1 WG32_4_1", 2, id="a value in pieces"),
        pytest.param("NTn1_WG2_n1", "NTn2_WG2_n1 NTn1_WG2_n12 NTn1_WG2_n1", 2, id="negative values"),
        pytest.param("A1", "A2 A1 A1", 1, id="twins"),
        pytest.param("A1", "A16", "lost", id="a longer value"),
        pytest.param("A1_GSUAMB A1_GSUASB", "A1_GSUASB A2_GSUAMB", "lost", id="a word that both builds have"),
        pytest.param("A1 A1_TPSN", "A1_TPSN", "lost", id="a word that its own build has elsewhere"),
        pytest.param("A1", "A1_C0 A1_C1", "ambiguous", id="a new parameter that varies"),
    ],
)
def test_two_names_are_one_kernel_if_they_agree_in_all_that_both_builds_spell(tmp_path, old, new, expected):
    assert found(tmp_path, [*map(kernel, old.split())], [*map(kernel, new.split())]) == expected


def test_the_tile_must_be_the_same(tmp_path):
    assert (
        found(tmp_path, [kernel("A1")], [kernel("A1", "MT64x64x64"), kernel("A1", "MT64x64x32_CMS")])
        == "lost"
    )


def test_names_of_an_unknown_form_must_be_equal(tmp_path):
    assert found(tmp_path, ["kernel1"], ["kernel12", "kernel1"]) == 1


def test_a_kernel_is_looked_for_only_among_those_of_its_type(tmp_path):
    host, table = FakeHost(tmp_path), parse(builds.table(100600, 100).encode())
    names = names_in(builds.install(host, "1.6.0", 100), table)
    carried = carry(table, names, builds.install(host, "1.7.0", 300), "100700")
    assert (carried.version, [row.solution for row in carried.rows]) == ("100700", builds.ids(300))
    with pytest.raises(NotCarried, match="no longer has its kernel for bf16 48 2560 96 4096"):
        carry(table, names, builds.install(host, "1.7.0", 300, bf16=builds.names()[:1]), "100700")


def test_an_id_without_a_name_stops_it(tmp_path):
    index, table = builds.install(FakeHost(tmp_path), "1.6.0", 100), parse(builds.table(100600, 100).encode())
    with pytest.raises(NotCarried, match="names of its kernels are not known"):
        carry(table, names_in(index, ONE_ROW), index, "100600")
    with pytest.raises(NotCarried, match="does not name all"):
        names_in(index, parse(builds.table(100600, 101).encode()))

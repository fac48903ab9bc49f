"""The id check reads the kernel files. The oracle asks the libraries themselves, and the two must agree."""

import random
from collections import Counter

import pytest

from strata_setup.blas import BY_NAME
from strata_setup.catalog.ids import misfits
from strata_setup.catalog.index import IndexUnknown, KernelIndex
from strata_setup.catalog.table import Case, Row, Table
from strata_setup.host import versions
from strata_setup.host.machine import Host
from tests.thin_hip.card import SimulatedCard
from tests.thin_hip.fixtures import each_rocm  # noqa: F401

pytestmark = pytest.mark.real_rocm

SHAPE = (640, 2560, 640, 512)  # N, K, ldy, T: so round that no kernel refuses it for its size
RESERVED = range(-10, 0)  # rocBLAS's own kernels, which no file lists


def id_check(card, library, dtype, ids):
    """The library's version, and `fit`, `misfit` or `unchecked` for each id."""
    version = versions.header_version(BY_NAME[library], Host().locate(card.rocm))
    index = KernelIndex(Host().locate(card.kernel_folder(library)), card.arch)
    verdicts = []
    for solution in ids:
        table = Table(BY_NAME[library], card.arch, version, (Row(Case(dtype, *SHAPE), solution),))
        try:
            wrong_rows, _ = misfits(index, table)
            verdicts.append("misfit" if wrong_rows else "fit")
        except IndexUnknown:
            verdicts.append("unchecked")
    return version, verdicts


def sweep(offered, draws, seed):
    """Ids that work, their close neighbours, and ids from farther and farther away, all of the same sign."""
    draw = random.Random(seed)
    working = [min(offered), max(offered), *draw.choices(offered, k=draws)]
    ids = {solution + step for solution in working for step in (-1, 0, 1)}
    for reach in 300, 3_000, 30_000:
        ids |= {solution + draw.randint(-reach, reach) for solution in working}
    return sorted(number for number in ids if number * offered[0] > 0 and number not in RESERVED)


def compare(card, library, dtype, draws):
    """The version, and how often each pair occurs: our verdict, and whether the library accepts the id."""
    case = " ".join(map(str, (dtype, *SHAPE)))
    [offered] = card.offered([case])
    ids = sweep(offered, draws, seed=f"{card.arch} {dtype}")
    version, verdicts = id_check(card, library, dtype, ids)
    accepted = [answer.verdict == "accepted" for answer in card.judge(f"{case} {number}" for number in ids)]
    return version, Counter(zip(verdicts, accepted, strict=True))


@pytest.mark.parametrize(("arch", "dtype"), [("gfx1100", "f16"), ("gfx1100", "bf16"), ("gfx1201", "bf16")])
def test_hipblaslt(each_rocm, arch, dtype):  # noqa: F811
    _, pairs = compare(SimulatedCard(each_rocm, arch), "hipblaslt", dtype, draws=8)
    assert pairs.keys() == {("fit", True), ("misfit", False)}, pairs


def test_rocblas(each_rocm):  # noqa: F811
    version, pairs = compare(SimulatedCard(each_rocm, "gfx1030"), "rocblas", "f16o", draws=100)
    if [int(number) for number in version.split(".")[:2]] >= [5, 2]:
        assert pairs.keys() == {("fit", True), ("misfit", False)}, pairs
    else:  # earlier versions number their solutions in another way, and no table may be refused for that
        assert pairs.keys() == {("unchecked", True), ("unchecked", False)}, pairs

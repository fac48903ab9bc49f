import pytest

from tests.support import kernels
from tests.support.hosts import LT, STATE
from tests.support.kernels import F16, LIBRARY, shard, shard_name


@pytest.fixture
def card(host):
    return host.cards("7900xtx").rocm(hipblaslt="1.3.1")


def ids(host, solution, *flags, **keywords):
    host.table(STATE, version="100301", solution=solution)
    result = host.run("detect", *flags, **keywords)
    assert result.states == ["missing" if result["tables"][0]["ids"] == "misfit" else "matched"]
    return result["tables"][0]["ids"]


@pytest.mark.parametrize("per_arch", [False, True])
@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("version", [1, 2])
def test_every_layout(card, per_arch, compressed, version):
    kernels.install(card, per_arch=per_arch, compressed=compressed, version=version)
    assert [ids(card, solution) for solution in (100, 102, 103, 99)] == ["fit", "fit", "misfit", "misfit"]


@pytest.mark.parametrize(
    ("solution", "named"),
    [
        (5, "FP8 kernels"),
        (201, "f16 kernels for other transposes"),
        (301, "f16 kernels of gfx1101"),
        (150, "no kernel"),
    ],
)
def test_a_misfit_says_what_its_ids_name(card, solution, named):
    kernels.install(card)
    ids(card, solution)
    said = card.run("detect").said("table-misfit")
    assert named in said
    assert "tune-missing" in said


@pytest.mark.parametrize(
    "field",
    [{"groupedGemm": True}, {"dType": "Half"}, {"cType": "Half"}, {"transA": False}, {"transB": True}],
)
def test_the_name_of_a_shard_cannot_accept(card, field):
    kernels.install(card, problem=F16 | field)
    assert ids(card, 100) == "misfit"


@pytest.mark.parametrize(("solution", "expected"), [(501, "fit"), (100, "misfit")])
def test_a_bf16_row_needs_a_bf16_kernel(card, solution, expected):
    kernels.install(card)
    card.put("/mine.txt", f"STRATA_HIPBLASLT_TUNING_V1 gfx1100 100301\nbf16 48 2560 96 4096 {solution}\n")
    assert card.run("tables check", card / "mine.txt")["files"][0]["ids"] == expected


def test_a_mapping_that_lacks_a_shard_on_disk_is_doubted(card):
    kernels.install(card)
    card.put(f"{LIBRARY}/{shard_name('HS').replace('_X_', '_Y_')}.dat", shard([5]))
    assert ids(card, 5) == "unchecked"


def test_the_mapping_alone_can_refuse(card):
    kernels.install(card)
    card.put(f"{LIBRARY}/{shard_name('HS')}.dat", b"\x28\xb5\x2f\xfd zstd")
    assert ids(card, 5) == "misfit"
    assert ids(card, 100) == "unchecked"


@pytest.mark.parametrize("layout", [{"version": 3}, {"problem": {"aType": "Half"}}, {"first": 101}])
def test_doubt_about_a_shard_rejects_nothing(card, layout):
    kernels.install(card, **layout)
    assert ids(card, 150) == "unchecked"


def test_doubt_about_the_mapping_or_the_library_rejects_nothing(card):
    assert ids(card, 5) == "unchecked"
    kernels.install(card, first=101)
    assert ids(card, 5) == "unchecked"
    kernels.install(card)
    assert ids(card, 401) == "unchecked"
    assert ids(card, 2**30) == "unchecked"
    assert ids(card.rocm(hipblaslt="1.2.2"), 5, "--hipblaslt-version", "100301") == "unchecked"


def test_the_search_goes_on_past_a_misfit(card):
    kernels.install(card)
    wrong, right = (
        card.table("/mine", version="100301", solution=5),
        card.table(STATE, version="100301", solution=101),
    )
    result = card.checkout(env={LT: wrong}).write()
    assert card.json()["env"] == {LT: right}
    assert "table-misfit" in result.codes


@pytest.mark.parametrize(
    ("version", "solution", "expected"),
    [
        ("5.2.0.", -31, "fit"),
        ("5.2.0.", -41, "fit"),
        ("5.2.0.", -32, "misfit"),
        ("5.2.0.", -9, "unchecked"),
        ("5.2.0.", 20, "unchecked"),
        ("5.1.0.", -32, "unchecked"),
    ],
)
def test_rocblas(host, version, solution, expected):
    host.cards("6900xt").rocm(rocblas=version).table(STATE, "gfx1030", version, solution)
    half = dict.fromkeys(("aType", "bType", "cType", "dType"), "Half")
    for arch, index in (("gfx1030", 20), ("fallback", 30), ("gfx906", 21)):
        host.put(f"/opt/rocm/lib/rocblas/5/library/{shard_name('HH', arch)}.dat", shard([index], half))
    assert host.run("detect")["tables"][0]["ids"] == expected


def test_a_rocblas_id_of_another_type_is_a_misfit(host):
    host.cards("6900xt").rocm(rocblas="5.2.0.").table(STATE, "gfx1030", "5.2.0.", -31)
    wider = {"aType": "Half", "bType": "Half", "cType": "Float", "dType": "Float"}
    host.put(f"/opt/rocm/lib/rocblas/5/library/{shard_name('HH', 'gfx1030')}.dat", shard([20], wider))
    assert host.run("detect")["tables"][0]["ids"] == "misfit"

"""The server picks a package and a card, and the engine was built for it, with a loader."""

import json

import pytest

from tests.planner.support import (
    CURRENT_ENGINE,
    LIB,
    NEWEST_ENGINE,
    ODD_ENGINE,
    ROCBLAS,
    SWITCH_ENGINE,
    TUNING,
    as_chip,
    built_for,
    column,
    shown,
    words,
)
from tests.support.compile import compile_c
from tests.support.hosts import CHECKOUT, FP16, LT, NEW_ENGINE, OLD_ENGINE, RB, STATE, STORE, SWITCH

CACHE = f"{CHECKOUT}/build-hip/CMakeCache.txt"
NOT_FOUND = "hipblaslt_DIR:PATH=hipblaslt_DIR-NOTFOUND\n"
ONLY_ROCBLAS = "rocBLAS tuning enabled ("


def link_engine(host, *libraries, text=""):
    """A real executable that needs these libraries, and holds this text."""
    for name in libraries:
        compile_c("", host / f"built/{name}", "-shared", f"-Wl,-soname,{name}")
    source = f'const char *text = "{text}"; int main() {{}}'
    compile_c(source, host / f"{CHECKOUT}/engine/strata", *(host / f"built/{name}" for name in libraries))


@pytest.mark.parametrize("exe", [ODD_ENGINE, ONLY_ROCBLAS, f"{ONLY_ROCBLAS} {SWITCH}", None])
def test_a_build_without_hipblaslt_by_its_cache(xtx, exe):
    xtx.checkout(exe).put(CACHE, NOT_FOUND)
    result = xtx.write("--strict")
    assert result.code == 4
    assert column(result, "active") == [False]
    assert "env" not in xtx.json()
    assert "rebuild" in result.said("engine-lacks-hipblaslt")
    assert len(shown(xtx.text("check"))) == 1


def test_a_build_without_hipblaslt_by_what_it_links(xtx):
    link_engine(xtx.checkout(), "librocblas.so.5")
    assert "engine-lacks-hipblaslt" in xtx.run("detect").codes


def test_a_cache_from_an_earlier_build_does_not_count(xtx):
    link_engine(xtx.checkout(), "libhipblaslt.so.1", text="hipBLASLt tuning enabled (")
    xtx.put(CACHE, NOT_FOUND)
    assert column(xtx.write(), "active") == [True]


def test_a_card_without_use_for_hipblaslt_needs_no_rebuild(host):
    host.cards("6900xt").rocm(rocblas=ROCBLAS).checkout(ONLY_ROCBLAS).put(CACHE, NOT_FOUND)
    result = host.write()
    assert column(result, "active") == [True]
    assert "engine-lacks-hipblaslt" not in result.codes


def test_an_engine_that_will_not_start_has_no_active_table(xtx):
    link_engine(xtx.checkout(), "libhipblaslt.so.1", "libamdhip64.so.7", text="hipBLASLt tuning enabled (")
    result = xtx.write("--strict")
    assert result.code == 4
    assert column(result, "active") == [False]
    assert column(result, "evidence") == [None]
    assert "libamdhip64.so.7" in result.said("library-not-found")
    xtx.put("/opt/rocm/lib/libamdhip64.so.7")
    assert column(xtx.run("check"), "active") == [True]


@pytest.fixture
def radeon_vii(host):
    as_chip(host.cards("6900xt").rocm(), 0, 90006)
    host.table(STATE, "gfx906", "5.2.0.dabb6df2b9")
    return host


@pytest.mark.parametrize("exe", [ODD_ENGINE, "engine=0.1.59\n"])
def test_the_stock_gfx906_build_takes_no_table(radeon_vii, exe):
    result = radeon_vii.checkout(exe).write("--strict")
    assert result.code == 0
    assert result.states == ["not-needed"]
    assert column(result, "active") == [False]
    assert "engine-takes-no-table" in result.codes
    assert "env" not in radeon_vii.json()
    assert shown(radeon_vii.text("check")) == []


def test_a_gfx906_fork_does(radeon_vii):
    assert column(radeon_vii.checkout(ONLY_ROCBLAS).write(), "active") == [True]
    assert RB in radeon_vii.json()["env"]


def test_gfx906_with_no_engine_in_sight_is_uncertain(radeon_vii):
    assert "engine-unknown" in radeon_vii.write().codes


@pytest.mark.parametrize(("exe", "cause"), [(None, "cannot be read"), (ODD_ENGINE, "is unlike any engine")])
def test_an_unknown_executable_makes_the_verdict_uncertain(xtx, exe, cause):
    result = xtx.checkout(exe).write()
    assert cause in result.said("engine-unknown")
    assert all(column(result, "uncertain"))
    assert words(xtx.text("check")) == ["uncertain"]
    assert "engine-unknown" in xtx.rocm(hipblaslt="1.3.1").run("detect").codes


def test_a_known_executable_does_not(xtx):
    assert column(xtx.checkout(OLD_ENGINE).write(), "uncertain") == [None]


def package(host, name, shelf="engine", **facts):
    folder = f"{STORE}/components/{shelf}/{name}"
    manifest = {"version": name.partition("-")[0], "platform": "linux-x64", "backend": "hip", **facts}
    host.put(f"{folder}/engine-component.json", json.dumps(manifest))
    host.put(f"{folder}/BUILD.json", json.dumps({"lib_dirs": ["."], "hipblaslt_version": 100202}))
    host.put(f"{folder}/strata", NEW_ENGINE)
    host.put(f"{folder}/libhipblaslt.so.1")
    return folder


@pytest.fixture
def store(host):
    return host.config(f"{STORE}/install/strata-app.json", exe="component:strata-engine")


@pytest.mark.parametrize(("card", "variant"), [("7900xtx", "rx7900"), ("6900xt", "rx6000")])
def test_the_package_for_the_card_is_picked(store, card, variant):
    package(store, "0.1.59-linux-x64-hip-rx6000", archs=["gfx1030", "gfx1031"])
    package(store, "0.1.59-linux-x64-hip-rx7900", archs=["gfx1100"])
    package(store, "0.1.60-linux-x64-hip-rx9000", archs=["gfx1201"])
    assert store.cards("igpu", card).run("detect")["engine"].endswith(variant)


def test_at_equal_versions_a_package_for_rx6000_alone_loses(store):
    package(store, "0.1.59-linux-x64-hip-a", archs=["gfx1030"])
    wide = package(store, "0.1.59-linux-x64-hip-b", archs=["gfx1030", "gfx1100"])
    assert store.cards("6900xt").run("detect")["engine"] == wide


def test_a_local_package_is_skipped_and_a_pinned_one_wins(store):
    pinned = package(store, "0.1.9-linux-x64-hip", archs=["gfx1201"])
    newest = package(store, "0.1.59-linux-x64-hip")
    package(store, "0.1.60-linux-x64-hip", local=True)
    assert store.cards("7900xtx").run("detect")["engine"] == newest
    store.put(f"{STORE}/components/.updates/state.json", '{"engine": {"pinned": "0.1.9-linux-x64-hip"}}')
    result = store.write()
    assert result["engine"] == pinned
    assert column(result, "active") == [False]


def test_another_models_engine_is_its_own_package(store):
    package(store, "0.1.60-linux-x64-hip")
    lite = package(store, "0.1.59-linux-x64-hip", "shapes/q4_lite/engine")
    store.cards("7900xtx").config(f"{STORE}/install/strata-app.json", exe="component:strata-q4-lite")
    result = store.write()
    assert result["engine"] == lite
    assert "engine-other-shapes" in result.codes
    assert words(store.text("check")) == ["uncertain"]


@pytest.mark.parametrize(("by_path", "version"), [(True, 100401), (False, 100202)])
def test_only_a_component_gets_its_own_libraries_first(host, by_path, version):
    folder = package(host.cards("7900xtx").rocm(hipblaslt="1.4.1"), "0.1.59-linux-x64-hip")
    exe = f"{folder}/strata" if by_path else "component:strata-engine"
    result = host.config(f"{STORE}/install/strata-app.json", exe=exe, lib_dirs=LIB).write()
    assert result["libraries"]["hipblaslt"]["version"] == version
    assert result["env"][LT].endswith(f"{version}.txt")


@pytest.mark.parametrize(
    ("keys", "archs"),
    [
        ({"gpu_roles": {"0": "main", "1": "off"}}, ["gfx1100"]),
        ({"gpu_roles": {"0": "off"}}, ["gfx1201"]),
        ({"gpu_roles": {"0": "main", "1": "helper"}}, ["gfx1100"]),
        ({"gpu_roles": {"0": "main", "1": "off"}, "gpu": 1}, ["gfx1201"]),
        ({"gpu": 0, "hip_ordinal": 1}, ["gfx1201"]),
    ],
)
def test_the_cards_that_the_config_names(host, keys, archs):
    assert column(host.cards("7900xtx", "r9700").rocm().checkout(**keys).run("detect"), "arch") == archs


def test_every_card_switched_off(xtx):
    result = xtx.checkout(gpu_roles={"0": "off"}, gpu_none=True).run("detect")
    assert result.code == 3
    assert result["tables"] == []
    assert "gpu-all-off" in result.codes


@pytest.mark.parametrize(("wanted", "active"), [("1", [False]), ("all", [True, False])])
def test_a_card_that_the_config_leaves_out_is_never_active(host, wanted, active):
    result = host.cards("7900xtx", "r9700").rocm().checkout(CURRENT_ENGINE, gpu=0).write("--gpu", wanted)
    assert column(result, "active") == active
    assert "GPU 1" in result.said("gpu-not-used")


def test_an_engine_that_was_not_built_for_the_card(xtx):
    built_for(xtx.checkout(CURRENT_ENGINE), "gfx1200", "gfx1201")
    result = xtx.write("--strict")
    assert result.code == 4
    assert column(result, "active") == [False]
    assert "only for gfx1200, gfx1201" in result.said("engine-not-built")
    assert len(shown(xtx.text("check"))) == 1


@pytest.mark.parametrize("archs", [["gfx1100:xnack-"], ["gfx11-generic"], ["gfx1030;gfx1100"], []])
def test_other_spellings_of_an_engines_cards(xtx, archs):
    built_for(xtx.checkout(CURRENT_ENGINE), *archs)
    assert column(xtx.write(), "active") == [True]


@pytest.mark.parametrize(("exe", "is_read"), [(CURRENT_ENGINE, False), (NEWEST_ENGINE, True)])
def test_a_v2_table_needs_its_loader(xtx, exe, is_read):
    xtx.put("/v2.txt", "STRATA_HIPBLASLT_TUNING_V2 gfx1100 100202\nf16 640 2560 640 4096 7 Cijk\n")
    result = xtx.checkout(exe, lib_dirs=LIB, env={LT: "/v2.txt"}).run("check")
    assert column(result, "active") == [is_read]
    assert ("table-v2" in result.codes) == (not is_read)
    assert column(xtx.write(), "active") == [True]
    assert (xtx.json()["env"][LT] == "/v2.txt") == is_read


@pytest.mark.parametrize("exe", [OLD_ENGINE, NEWEST_ENGINE])
def test_a_gfx1100_table_does_nothing_for_strix_halo(host, exe):
    host.cards("halo").rocm().checkout(exe, lib_dirs=LIB, env={LT: host.table("/mine")})
    result = host.run("check")
    assert result.code == 5
    assert column(result, "active") == [False]
    assert result["tables"][0]["path"].endswith("gfx1151-hipblaslt-100202.txt")


@pytest.mark.parametrize(
    ("card", "arch", "exe", "env", "active"),
    [
        ("halo", "gfx1151", SWITCH_ENGINE, {}, True),
        ("halo", "gfx1151", OLD_ENGINE, {SWITCH: "on"}, False),
        ("7900xtx", "gfx1100", CURRENT_ENGINE, {}, False),
        ("7900xtx", "gfx1100", NEWEST_ENGINE, {}, True),
        ("7900xtx", "gfx1100", NEWEST_ENGINE, {"STRATA_GFX11_DEFAULTS": "0"}, False),
        ("780m", "gfx1103", NEWEST_ENGINE, {FP16: "0"}, False),  # while CWSR is on
        ("780m", "gfx1103", NEWEST_ENGINE, {FP16: "0", SWITCH: "on"}, True),
        ("r9700", "gfx1201", NEWEST_ENGINE, {SWITCH: "maybe"}, False),
        ("r9700", "gfx1201", NEWEST_ENGINE, {SWITCH: " Force "}, True),
        ("r9700", "gfx1201", NEWEST_ENGINE, {SWITCH: "on", LT: "/gone.txt"}, False),
    ],
    ids=range(10),
)
def test_when_the_engine_looks_in_its_own_folder(host, card, arch, exe, env, active):
    host.cards(card).rocm(hipblaslt="1.3.1").checkout(exe, lib_dirs=LIB, env=env).table(
        TUNING, arch, "100301"
    )
    assert column(host.run("detect"), "active") == [active]

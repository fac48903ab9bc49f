"""ROCm and cards as their sources have it: kernel folders, library order, old cards and distros."""

import pytest

from tests.planner.support import (
    CURRENT_ENGINE,
    LIB,
    ROCBLAS,
    as_chip,
    built_for,
    column,
    kernels,
    shown,
    words,
)
from tests.support.hosts import CHECKOUT, CONFIG, LT, OLD_ENGINE

LT_KERNELS, RB_KERNELS = "/opt/rocm/lib/hipblaslt/library", "/opt/rocm/lib/rocblas/library"
LT_MOVED, RB_MOVED = "HIPBLASLT_TENSILE_LIBPATH", "ROCBLAS_TENSILE_LIBPATH"
WHEELS = f"{CHECKOUT}/.venv/lib/python3.12/site-packages"
OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"


@pytest.fixture
def tarball(xtx):
    return xtx.rocm("/srv/therock", hipblaslt="1.4.1").table("/mine", version="100401")


@pytest.mark.parametrize("where", ["config", "shell"])
def test_a_rocm_on_the_loaders_path_whose_table_works_is_the_engines_own(xtx, tarball, where):
    loader = {"LD_LIBRARY_PATH": "/srv/therock/lib"}
    xtx.checkout(CURRENT_ENGINE, env={LT: tarball} | (loader if where == "config" else {}))
    result = xtx.write(env=loader if where == "shell" else {})
    assert result["written"] == []
    assert column(result, "active") == [True]
    assert result["libraries"]["hipblaslt"]["version"] == 100401
    assert ("rocm-kept" in result.codes) == (where == "shell")


@pytest.mark.parametrize("entry", ["../../../srv/therock/lib", ":gone:./rocm/lib"])
def test_a_relative_folder_there_starts_at_the_configs_cwd(xtx, tarball, entry):
    xtx.checkout(CURRENT_ENGINE, env={LT: tarball, "LD_LIBRARY_PATH": entry})
    xtx.link(f"{CHECKOUT}/rocm", "/srv/therock")
    result = xtx.write()
    assert result["written"] == []
    assert column(result, "active") == [True]
    assert "rocm-kept" not in result.codes


def test_a_working_tables_library_stays_though_the_other_has_a_table_too(xtx):
    xtx.rocm("/usr", hipblaslt="1.4.1").checkout(CURRENT_ENGINE, env={"STRATA_HIPBLASLT_TABLE": "on"})
    for version in ("100202", "100401"):
        xtx.table(f"{CHECKOUT}/engine/tuning", version=version)
    assert xtx.write()["libraries"]["hipblaslt"]["version"] == 100401


def test_the_configs_loader_path_counts_even_without_a_table(xtx, tarball):
    result = xtx.checkout(CURRENT_ENGINE, env={"LD_LIBRARY_PATH": "/srv/therock/lib"}).write()
    assert "lib_dirs" not in xtx.json()
    assert result["env"][LT].endswith("100401.txt")


def test_lib_dirs_comes_before_the_loaders_path(xtx, tarball):
    xtx.checkout(CURRENT_ENGINE, lib_dirs=LIB, env={LT: tarball, "LD_LIBRARY_PATH": "/srv/therock/lib"})
    result = xtx.run("check")
    assert column(result, "active") == [False]
    assert "table-stale" in result.codes


def test_the_rocm_that_the_user_names_goes_before_a_vanished_wheel(xtx, tarball):
    wheel = f"{WHEELS}/_rocm_sdk_devel/lib"
    xtx.checkout(CURRENT_ENGINE, lib_dirs=[wheel])
    assert xtx.run("configure")["lib_dirs"] == [wheel, "/opt/rocm/lib"]
    assert xtx.run("configure", "--rocm-path", xtx / "srv/therock")["lib_dirs"] == ["/srv/therock/lib", wheel]


@pytest.mark.parametrize("flaw", ["hipblaslt", "rocblas", "age"])
@pytest.mark.parametrize("exe", [CURRENT_ENGINE, "engine=0.1.20\n"])
def test_a_rocm_that_would_fail_the_card_is_not_put_first(host, flaw, exe):
    host.cards("7900xtx").rocm("/usr", hipblaslt="1.3.1").checkout(exe)
    if flaw == "age":
        host.rocm(hipblaslt="0.12.1", rocblas="4.4.1.")
    else:
        kernels(host.rocm(), f"/opt/rocm/lib/{flaw}/library", "gfx942")
    assert host.write()["written"] == []
    assert "rocm-kept" in host.run("check").codes


@pytest.mark.parametrize("stale", ["/gone.txt", "/mine/gfx1100-hipblaslt-100401.txt"])
def test_the_configs_path_beats_a_unit(xtx, tarball, stale):
    output = ["--output", xtx / "etc/strata.conf"]
    xtx.checkout(CURRENT_ENGINE, env={LT: stale}).write(*output, "--format", "systemd")
    result = xtx.run("check", "--strict", *output)
    assert result.code == 4
    assert column(result, "active") == [False]
    assert f"{LT}={stale}" in result.said("config-beats-output")
    assert len(shown(xtx.text("check", *output))) == 1


def test_a_unit_alone_serves(xtx):
    output = ["--output", xtx / "etc/strata.conf"]
    before = (xtx.checkout(CURRENT_ENGINE) / CONFIG).read_bytes()
    xtx.write(*output, "--format", "systemd")
    assert xtx.run("check", "--strict", *output).code == 0
    assert (xtx / CONFIG).read_bytes() == before


def lacks_kernels(host, cure, **keywords):
    result = host.write("--strict", **keywords)
    assert result.code == 4
    assert column(result, "active") == [False]
    assert cure in result.said("no-kernels")
    assert len(shown(host.text("check", **keywords))) == 1


def test_no_kernel_folder_beside_the_other_librarys(xtx):
    kernels(xtx.checkout(CURRENT_ENGINE), RB_KERNELS, "gfx1100")
    lacks_kernels(xtx, "reinstall hipBLASLt")


def test_a_tree_without_any_kernel_folder_stays_unchecked(xtx):
    result = xtx.checkout(CURRENT_ENGINE).write()
    assert column(result, "ids") == ["unchecked"]
    assert "no-kernels" not in result.codes


def test_kernels_for_other_cards_only(xtx):
    kernels(xtx.checkout(CURRENT_ENGINE), LT_KERNELS, "gfx1101", "gfx90a")
    lacks_kernels(xtx, "a ROCm that was built for gfx1100")


@pytest.mark.parametrize("below", ["", "/gfx1100"])
def test_hipblaslts_variable_must_name_the_very_folder(xtx, below):
    kernels(xtx.checkout(CURRENT_ENGINE), LT_KERNELS, "gfx1100")
    if below:
        kernels(xtx, "/moved/gfx1100", "gfx1100")
    lacks_kernels(xtx, f"unset {LT_MOVED}", env={LT_MOVED: "/moved"})


def test_a_relative_kernel_folder_starts_at_the_configs_cwd(xtx):
    kernels(xtx.checkout(CURRENT_ENGINE, env={LT_MOVED: "kernels"}), LT_KERNELS, "gfx1100")
    lacks_kernels(xtx, f"{CHECKOUT}/kernels")
    kernels(xtx, f"{CHECKOUT}/kernels", "gfx1100")
    assert column(xtx.write(), "active") == [True]


def test_of_a_later_hipblaslt_we_do_not_know_that(xtx):
    kernels(xtx.rocm(hipblaslt="1.4.1").checkout(CURRENT_ENGINE), "/moved/gfx1100", "gfx1100")
    result = xtx.write(env={LT_MOVED: "/moved"})
    assert column(result, "ids") == ["unchecked"]
    assert "no-kernels" not in result.codes


@pytest.fixture
def wheels(host):
    host.cards("7900xtx").rocm(f"{WHEELS}/_rocm_sdk_devel").rocm(f"{WHEELS}/_rocm_sdk_libraries")
    return host.checkout(CURRENT_ENGINE)


def test_wheels_without_the_cards_package(wheels):
    lacks_kernels(wheels, "pip install rocm-sdk-device-gfx1100")


@pytest.mark.parametrize("below", ["", "/gfx1100"])
def test_links_that_an_uninstalled_package_left_are_no_kernels(wheels, below):
    file = f"lib/hipblaslt/library{below}/TensileLibrary_lazy_gfx1100.dat"
    wheels.link(f"{WHEELS}/_rocm_sdk_devel/{file}", f"{WHEELS}/_rocm_sdk_libraries/{file}")
    lacks_kernels(wheels, "pip install rocm-sdk-device-gfx1100")
    wheels.put(f"{WHEELS}/_rocm_sdk_libraries/{file}")
    assert column(wheels.write(), "active") == [True]


def test_wheels_whose_kernels_are_not_linked(wheels):
    kernels(wheels, f"{WHEELS}/_rocm_sdk_libraries/lib/hipblaslt/library/gfx1100", "gfx1100")
    lacks_kernels(wheels, "does not link")
    wheels.link(f"{WHEELS}/_rocm_sdk_devel/lib/hipblaslt", "../../_rocm_sdk_libraries/lib/hipblaslt")
    assert column(wheels.write(), "active") == [True]


@pytest.mark.parametrize(
    ("file", "env"),
    [
        ("/moved/gfx1030/TensileLibrary_lazy_gfx1030.dat", {RB_MOVED: "/moved"}),
        ("/moved/TensileLibrary_lazy_gfx1030.dat", {RB_MOVED: "/moved"}),
        (f"{RB_KERNELS}/gfx1030-xnack-/TensileLibrary_lazy_gfx1030-xnack-.dat", {}),
        (f"{RB_KERNELS}/TensileLibrary_lazy_gfx10-3-generic.dat.zlib", {}),
        (f"{RB_KERNELS}/gfx10-3-generic/TensileLibrary.dat", {}),
    ],
)
def test_kernels_are_found_in_every_layout(host, file, env):
    host.cards("6900xt").rocm(rocblas=ROCBLAS).checkout(CURRENT_ENGINE, env=env).put(file)
    kernels(host, RB_KERNELS, "gfx1100")
    result = host.write()
    assert column(result, "active") == [True]
    assert "no-kernels" not in result.codes


@pytest.mark.parametrize(("target", "is_found"), [("gfx11-generic", True), ("gfx12-generic", False)])
def test_generic_kernels_serve_their_own_generation(xtx, target, is_found):
    kernels(xtx.checkout(CURRENT_ENGINE), LT_KERNELS, target)
    assert column(xtx.write(), "active") == [is_found]


@pytest.mark.parametrize("env", [{}, {RB_MOVED: "/gone"}])
def test_every_card_needs_rocblas_beneath_its_table(xtx, env):
    kernels(xtx.checkout(CURRENT_ENGINE, env=env), LT_KERNELS, "gfx1100")
    kernels(xtx, RB_KERNELS, "gfx1100" if env else "gfx1030")
    result = xtx.write("--strict")
    assert result.code == 4
    assert "will die" in result.said("no-kernels")
    assert words(xtx.text("check")) == ["uncertain"]


@pytest.mark.parametrize("exe", [CURRENT_ENGINE, OLD_ENGINE])
@pytest.mark.parametrize("archs", [[], ["gfx1030"], ["gfx1100"]])
def test_an_rx_6700_where_rocblas_has_only_gfx1030(host, exe, archs):
    kernels(host.cards("6700xt").rocm(rocblas=ROCBLAS).checkout(exe, lib_dirs=LIB), RB_KERNELS, "gfx1030")
    built_for(host, *archs)
    assert "die on a long prompt" in host.run("check").said("no-kernels")
    text = host.text("check")
    assert text.code == 4
    assert len(shown(text)) == 1
    assert f'"{OVERRIDE}": "10.3.0"' in text.out


def test_it_has_nothing_to_tune_until_it_poses_as_gfx1030(host, as_live):
    kernels(host.cards("6700xt").rocm(rocblas=ROCBLAS).checkout(CURRENT_ENGINE), RB_KERNELS, "gfx1030")
    result = host.text("tune-missing", "--dry-run")
    assert "f16o" not in result.out
    assert "10.3.0" in result.out
    assert column(host.checkout(env={OVERRIDE: "10.3.0"}).write(), "active") == [True]


def test_rocm_6_is_too_old(host):
    host.cards("7900xtx").rocm(hipblaslt="0.6.0", rocblas="4.0.0.abc").checkout(CURRENT_ENGINE, lib_dirs=LIB)
    assert "needs ROCm 7" in host.run("detect").said("rocm-too-old")
    assert len(shown(host.text("detect"))) == 1
    host.checkout(lib_dirs=LIB, env={LT: host.table("/mine", version="600")})
    assert words(host.text("check")) == ["uncertain"]


def test_a_malformed_override_may_keep_the_engine_from_starting(xtx):
    xtx.checkout(CURRENT_ENGINE, env={OVERRIDE: "gfx1100"}).write()
    assert words(xtx.text("check")) == ["uncertain"]


@pytest.mark.parametrize("capability", ["", f"capability {1 << 12 | 0x280}\n"])
def test_rocm_7_refuses_an_rx_580_and_numbers_the_rest_without_it(host, capability):
    as_chip(host.cards("6600", "7900xtx").rocm().checkout(CURRENT_ENGINE, gpu=0), 0, 80003, capability)
    result = host.write()
    assert column(result, "arch") == ["gfx1100"]
    assert "card-refused" in result.codes
    assert words(host.text("check")) == ["uncertain"]
    assert {"card-refused", "gpu-not-found"} <= host.checkout(gpu=1).run("detect").codes


def test_an_rx_580_alone_with_no_rocm_yet(host):
    as_chip(host.cards("6600"), 0, 80003)
    result = host.run("detect")
    assert result.code == 3
    assert "card-refused" in result.codes


def test_the_doorbell_type_decides(xtx):
    as_chip(xtx, 0, 110000, f"capability {2 << 12 | 0x280}\n")
    assert "card-refused" not in xtx.run("detect").codes


@pytest.mark.parametrize("target", [110700, 110501 + 1, 100306])
def test_an_integrated_chip_beside_a_discrete_card_is_left_out(host, target):
    as_chip(host.cards("igpu", "7900xtx").rocm(), 0, target)
    assert [gpu["selected"] for gpu in host.run("detect")["gpus"]] == [False, True]


@pytest.mark.parametrize(("top", "is_mixed"), [("/nix/store", False), ("/srv", True)])
def test_one_rocm_in_several_store_paths_is_no_mix(host, top, is_mixed):
    host.cards("7900xtx").rocm(f"{top}/aaa-hipblaslt", rocblas=None).rocm(
        f"{top}/bbb-rocblas", hipblaslt=None
    )
    folders = f"{top}/aaa-hipblaslt/lib:{top}/bbb-rocblas/lib"
    result = host.checkout(CURRENT_ENGINE).write(env={"LD_LIBRARY_PATH": folders})
    assert column(result, "active") == [True]
    assert ("mixed-installs" in result.codes) == is_mixed


@pytest.mark.parametrize(
    ("release", "is_image", "wanted", "unwanted"),
    [
        ("ID=debian\nVERSION_ID=13", False, "amdrocm-core-sdk", "libhipblaslt-dev"),
        ("ID=debian\nVERSION_CODENAME=forky", False, "-t sid", "amdrocm"),
        ("ID=linuxmint\nID_LIKE='ubuntu debian'\nVERSION_ID=22", False, "apt install", "libhipblaslt-dev"),
        ("ID=fedora\nVERSION_ID=44", False, "dnf install", "rpm-ostree"),
        ("ID=bazzite\nID_LIKE=fedora\nVERSION_ID=44", True, "rpm-ostree install", "dnf"),
        (
            "ID=rocky\nID_LIKE='rhel centos fedora'\nVERSION_ID=10",
            False,
            "amdrocm-core-sdk",
            "hipblaslt-devel",
        ),
        ("ID=cachyos\nID_LIKE=arch", False, "pacman", "apt"),
        ("ID=steamos\nID_LIKE=arch\nVERSION_ID=3.7", False, "packaged engine", "pacman"),
    ],
)
def test_the_install_command_works_on_that_release(host, release, is_image, wanted, unwanted):
    host.cards("7900xtx").put("etc/os-release", release)
    if is_image:
        host.put("run/ostree-booted")
    said = host.run("detect").said("no-rocm")
    assert wanted in said
    assert unwanted not in said

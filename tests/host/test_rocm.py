"""Installs, their order, and library versions."""

import json

import pytest

from strata_setup.blas import ROCBLAS
from strata_setup.host import probes
from strata_setup.host.versions import parse_header
from tests.support.compile import compile_c
from tests.support.hosts import CHECKOUT, CONFIG, DEBIAN, LT

WHEELS = f"{CHECKOUT}/.venv/lib/python3.12/site-packages"


def version(result):
    return result["libraries"]["hipblaslt"]["version"]


def test_the_whole_order(host):
    host.cards("7900xtx").checkout().rocm("/usr", "1.0.0", lib="lib64")
    assert version(found := host.run("detect")) == 100000
    assert found["lib_dirs"] == []
    host.rocm("/opt/rocm-7.9.0", "1.0.1").rocm("/opt/rocm-7.10.0", "1.0.2")
    assert host.run("detect")["lib_dirs"] == ["/opt/rocm-7.10.0/lib"]
    host.rocm("/opt/rocm/core-10.0", "1.0.3").rocm("/opt/rocm/core-asan-11.0", "9.0.0")
    assert host.run("detect")["lib_dirs"] == ["/opt/rocm/core-10.0/lib"]
    host.link("opt/rocm/lib", "/opt/rocm-7.9.0/lib")
    assert version(found := host.run("detect")) == 100001
    assert found["lib_dirs"] == ["/opt/rocm/lib"]
    assert [(install["root"], install["wins"]) for install in found["installs"]] == [
        ("/opt/rocm", True),
        ("/opt/rocm/core-10.0", False),
        ("/opt/rocm-7.10.0", False),
        ("/usr", False),
    ]
    env = {"ROCM_PATH": "/a"}
    assert version(host.rocm("/a", "1.0.4").run("detect", env=env)) == 100004
    host.rocm("/b", "1.0.5").put(f"{CHECKOUT}/engine/BUILD.json", json.dumps({"lib_dirs": ["/b/lib"]}))
    assert version(host.run("detect", env=env)) == 100005
    found = host.rocm("/c", "1.0.6").checkout(lib_dirs=["/mine", "/c/lib"]).run("detect", env=env)
    assert version(found) == 100006
    assert found["lib_dirs"] == ["/mine", "/c/lib"]
    found = host.rocm("/d", "1.0.7").run("detect", "--rocm-path", host / "d", env=env)
    assert version(found) == 100007
    assert found["lib_dirs"] == ["/d/lib", "/mine", "/c/lib"]


def test_a_system_folder_moves_behind_rocm_and_the_rest_keep_their_order(xtx):
    xtx.rocm("/usr", "1.1.0", lib=DEBIAN).checkout(
        lib_dirs=["/a", f"/usr/{DEBIAN}", "/b", "/opt/rocm/lib/", "/c"]
    )
    result = xtx.run("configure")
    assert result["lib_dirs"] == ["/a", "/b", "/opt/rocm/lib/", f"/usr/{DEBIAN}", "/c"]
    assert "/a" in result.said("lib-dir-dead")


def test_wheels_in_the_config_beat_opt_rocm(xtx):
    xtx.rocm(f"{WHEELS}/_rocm_sdk_devel", "1.4.1", lib="elsewhere")
    xtx.put(f"{WHEELS}/_rocm_sdk_devel/lib/libamdhip64.so.7")
    xtx.put(f"{WHEELS}/_rocm_sdk_libraries_gfx110X_all/lib/libhipblaslt.so.1")
    assert [install["origin"] for install in xtx.checkout().run("detect")["installs"]] == ["/opt", "wheel"]
    lib_dirs = [f"{WHEELS}/_rocm_sdk_devel/lib", f"{WHEELS}/_rocm_sdk_libraries_gfx110X_all/lib"]
    result = xtx.checkout(lib_dirs=lib_dirs).run("detect")
    assert version(result) == 100401
    assert result["lib_dirs"] == lib_dirs


def test_opt_rocm_stays_behind_a_wheel_that_is_gone(xtx):
    gone = f"{WHEELS}/_rocm_sdk_devel/lib"
    assert xtx.checkout(lib_dirs=[gone]).run("detect")["lib_dirs"] == [gone, "/opt/rocm/lib"]


def test_links_resolve_inside_the_root(host, tmp_path):
    host.cards("7900xtx").rocm("/opt/rocm-7.2.4").put("/opt/rocm-7.2.4/.info/version", "7.2.4\n")
    host.link("opt/rocm", "/etc/alternatives/rocm")
    host.link("etc/alternatives/rocm", "../../../../../../../opt/rocm-7.2.4")
    host.link("opt/rocm-9", "rocm-9")
    assert [(install["root"], install["release"]) for install in host.run("detect")["installs"]] == [
        ("/opt/rocm", "7.2.4")
    ]


def test_an_unknown_version_leaves_the_configured_table_alone(xtx):
    (xtx / "opt/rocm/include/hipblaslt/hipblaslt-version.h").unlink()
    result = xtx.checkout(env={LT: "/mine.txt"}).write()
    assert result.states == ["unknown"]
    assert xtx.json()["env"] == {LT: "/mine.txt"}
    assert "--hipblaslt-version" in result.said("version-unknown")
    assert xtx.run("check").code == 4


def test_headers_alone_serve_a_build(host):
    (host.rocm("/dev-output", rocblas=None) / "dev-output/lib/libhipblaslt.so.1").unlink()
    assert host.run("detect", "--arch", "gfx1100", "--rocm-path", host / "dev-output").states == ["matched"]
    assert host.run("detect", "--arch", "gfx1100", "--rocm-path", host / "typo").code == 2


@pytest.mark.parametrize("tweak", ["", "8d1ae90e", "dabb6df2b98-dirty", "20250912-42-1205-g554bb20204"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_rocblas_tweaks(tweak, newline):
    parts = {"H": "", "MAJOR": 5, "MINOR": 2, "PATCH": 0, "TWEAK": tweak}
    lines = [f"#define ROCBLAS_VERSION_{name}     {value}" for name, value in parts.items()]
    assert parse_header(ROCBLAS, newline.join([*lines, "#endif"])) == f"5.2.0.{tweak}"


def build_hipblaslt(host, body):
    source = f"#include <stdlib.h>\n#include <stdio.h>\nint hipblasLtGetVersion(void *h, int *v) {{ {body} }}"
    compile_c(source, host / "opt/rocm/lib/libhipblaslt.so.1", "-shared")


def test_the_library_outranks_its_header(xtx, as_live):
    build_hipblaslt(xtx, 'printf("noise"); fflush(0); *v = 100401; return h == 0;')
    result = xtx.run("detect")
    assert version(result) == 100401
    assert result["libraries"]["hipblaslt"]["source"] == "library"
    assert "header says 100202" in result.said("header-disagrees")


@pytest.mark.parametrize(
    "body", ["abort();", "exit(0);", "for (;;);", 'for (;;) puts("flood");', "return 3;"]
)
def test_a_library_that_misbehaves_costs_only_its_answer(xtx, as_live, monkeypatch, body):
    monkeypatch.setattr(probes, "TIME_LIMIT", 1)
    build_hipblaslt(xtx, body)
    result = xtx.run("detect")
    assert version(result) == 100202
    assert result["libraries"]["hipblaslt"]["source"] == "header"
    assert "library-not-asked" in result.codes


def test_nothing_under_a_root_is_loaded(xtx):
    build_hipblaslt(xtx, "*v = 100401; return 0;")
    assert version(xtx.run("detect")) == 100202


def test_the_distros_rocm_cannot_be_put_ahead_of_another(xtx):
    result = (
        xtx.rocm("/usr", "1.1.0")
        .checkout(lib_dirs=["/opt/rocm/lib"])
        .run("detect", "--rocm-path", xtx / "usr")
    )
    assert version(result) == 100202
    assert "remove /opt/rocm/lib" in result.said("system-rocm-shadowed")


def test_a_users_dead_folder_stays_however_the_config_spells_it(xtx):
    text = json.dumps(xtx.checkout(lib_dirs=["/größe", "/a/b"]).json(), ensure_ascii=False)
    xtx.put(CONFIG, text.replace("/a/b", r"\/a\/b"))
    xtx.write()
    assert xtx.write()["lib_dirs"] == ["/opt/rocm/lib", "/größe", "/a/b"]


def test_rocm_path_goes_ahead_of_a_wheel_that_is_gone(xtx):
    gone = f"{WHEELS}/_rocm_sdk_devel/lib"
    result = xtx.checkout(lib_dirs=[gone]).run("detect", "--rocm-path", xtx / "opt/rocm")
    assert result["lib_dirs"] == ["/opt/rocm/lib", gone]

"""Our prediction against the real loader, on small programs."""

import os
import re
import shutil
import subprocess

import pytest

from strata_setup.host import loader
from strata_setup.host.machine import Host
from tests.support.compile import compile_c
from tests.support.hosts import CHECKOUT

RPATH, RUNPATH = "-Wl,--disable-new-dtags,-rpath,", "-Wl,--enable-new-dtags,-rpath,"


def library(path, *flags):
    return compile_c("", path, "-shared", f"-Wl,-soname,{path.name}", *flags)


def program(path, *flags):
    return compile_c("int main(void) { return 0; }", path, *flags)


@pytest.fixture(scope="module")
def libs(tmp_path_factory):
    top = tmp_path_factory.mktemp("libs")
    for folder in ("A", "B", "origin"):
        library(top / folder / "librocblas.so.5")
    library(top / "old/librocblas.so.4")
    library(top / "B/libhipblas.so.3", top / "B/librocblas.so.5")
    library(top / "origin/libhipblas.so.3", top / "B/librocblas.so.5", RPATH + "$ORIGIN")
    library(top / "runpath/libhipblas.so.3", top / "B/librocblas.so.5", RUNPATH + "${ORIGIN}/../A")
    return top


@pytest.mark.parametrize(
    ("needs", "embedded", "search", "expected"),
    [
        ("librocblas.so.5", "", "A:B", "A"),
        ("librocblas.so.5", RUNPATH + "@/B", "A", "A"),
        ("librocblas.so.5", RUNPATH + "@/B", "", "B"),
        ("librocblas.so.5", RPATH + "@/B", "A", "B"),
        ("librocblas.so.5", RPATH + "/nowhere:$ORIGIN/../B", "A", "B"),
        ("librocblas.so.5", "", "old:B", "B"),
        ("librocblas.so.5", "", "old;A", "A"),
        ("libhipblas.so.3", RPATH + "@/B", "A", "B"),
        ("libhipblas.so.3", RUNPATH + "@/B", "", None),
        ("libhipblas.so.3", "", "A:origin", "origin"),
        ("libhipblas.so.3", RPATH + "@/runpath:@/B", "", "A"),
    ],
)
def test_we_predict_what_the_loader_does(libs, needs, embedded, search, expected):
    flags = [embedded.replace("@", str(libs))] * bool(embedded)
    exe = program(libs / "bin/strata", libs / "B" / needs, f"-Wl,-rpath-link,{libs}/B", *flags)
    env = {"LD_LIBRARY_PATH": re.sub(r"\w+", lambda name: f"{libs}/{name[0]}", search)}
    trace = subprocess.run([exe], env={**env, "LD_TRACE_LOADED_OBJECTS": "1"}, capture_output=True, text=True)
    really = re.search(r"librocblas.so.5 => (/\S+)?", trace.stdout)[1]
    host = Host()
    loader_path = host.search_path(env.get("LD_LIBRARY_PATH", ""))
    predicted = loader.find_loaded(host, host.path(str(exe)), [], loader_path, env)["rocblas"].path
    assert (predicted and os.path.realpath(str(predicted))) == (really and os.path.realpath(really))
    if expected:
        assert predicted.parent.name == expected


def test_the_loader_cache_is_read_under_a_root(host, libs):
    ldconfig = shutil.which("ldconfig") or pytest.skip("there is no ldconfig")
    if os.geteuid():
        pytest.skip("ldconfig -r needs root")
    host.cards("6900xt").checkout().put("etc/ld.so.conf", "/vendor/lib\n")
    library(host / "vendor/lib/librocblas.so.5")
    program(host / f"{CHECKOUT}/engine/strata", libs / "B/librocblas.so.5")
    subprocess.run([ldconfig, "-r", host.root], check=True)
    assert host.run("detect")["libraries"]["rocblas"]["path"] == "/vendor/lib/librocblas.so.5"


def test_an_rpath_decides_the_version_and_is_reported(host, libs):
    host.cards("6900xt").checkout().rocm(rocblas="5.6.0.8d1ae90e").rocm("/opt/rocm-7.1", rocblas="5.1.0.abc")
    program(host / f"{CHECKOUT}/engine/strata", libs / "B/librocblas.so.5", RPATH + "/opt/rocm-7.1/lib")
    result = host.run("detect")
    assert result["libraries"]["rocblas"]["version"] == "5.1.0.abc"
    assert result.states == ["missing"]
    assert {"rpath-wins", "mixed-installs"} <= result.codes


def test_order_cannot_cross_sonames(host, libs):
    host.cards("6900xt").checkout().rocm(rocblas="5.6.0.8d1ae90e")
    program(host / f"{CHECKOUT}/engine/strata", libs / "old/librocblas.so.4")
    assert "will not start" in host.run("detect").said("soname-mismatch")
    result = host.rocm("/usr", None, "4.4.1.").run("detect")
    assert result["libraries"]["rocblas"]["version"] == "4.4.1."
    assert "/usr/lib/librocblas.so.4 instead" in result.said("soname-mismatch")


def test_a_library_that_nothing_provides(xtx, libs):
    program(xtx.checkout() / f"{CHECKOUT}/engine/strata", libs / "origin/libhipblas.so.3")
    assert "libhipblas.so.3" in xtx.run("detect").said("library-not-found")


def test_a_damaged_executable_is_only_no_help(xtx):
    assert xtx.checkout(exe=b"\x7fELF\x02\x01\x01" + b"\xff" * 200).run("detect").states == ["matched"]

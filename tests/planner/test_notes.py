"""What is on the screen, and what only --verbose shows."""

import pytest

from tests.planner.support import CURRENT_ENGINE, LIB, as_chip, column, shown, words
from tests.support import kernels
from tests.support.compile import compile_c
from tests.support.hosts import CHECKOUT, LT, OLD_ENGINE, STATE


def test_a_tuned_gaming_pc_has_nothing_to_read(host):
    host.cards("igpu", "r9700").rocm().rocm("/opt/rocm-7.1.0").checkout(CURRENT_ENGINE)
    assert "change-pending" in host.run("check").codes
    assert {"integrated-skipped", "rocm-shadowed", "rounding"} == host.write().codes
    assert shown(host.text("detect")) == []
    assert len(shown(host.text("detect", "--verbose"))) == 3


def test_one_without_a_table_has_one_thing_to_do(host):
    host.cards("igpu", "r9700").rocm(hipblaslt="1.4.2").checkout(CURRENT_ENGINE, lib_dirs=LIB)
    (finding,) = shown(host.text("detect"))
    assert finding.startswith("warning: No table fits gfx1201 with hipBLASLt 1.4.2.")


def test_a_card_on_which_nothing_beats_the_default(untuned):
    untuned.checkout(CURRENT_ENGINE).run("tune-missing", "--write-env", env=untuned.knobs(slow="all"))
    assert "nothing-to-gain" in untuned.run("check").codes
    assert shown(untuned.text("check")) == []


def test_a_checkout_nearby_is_offered(xtx, cli):
    xtx.checkout(CURRENT_ENGINE)
    result = cli("detect", "--json", "--root", xtx.root, "--state-dir", xtx / STATE)
    assert f"--engine {xtx / CHECKOUT}" in result.said("engine-nearby")


def test_a_card_of_no_known_architecture(xtx):
    as_chip(xtx, 0, 0, "device_id 1\n")
    assert "--arch" in xtx.run("detect").said("arch-unknown")


def test_a_library_that_loads_but_has_no_kernel_folder(xtx, as_live):
    source = "int hipblasLtGetVersion(void *handle, int *version) { *version = 100202; return 0; }"
    compile_c(source, xtx / "opt/rocm/lib/libhipblaslt.so.1", "-shared")
    assert "kernels-not-found" in xtx.checkout(CURRENT_ENGINE).write().codes
    assert words(xtx.text("check")) == ["uncertain"]


@pytest.mark.parametrize("names_rocm", [False, True])
def test_a_plan_that_would_cost_a_card_its_table_is_withheld(host, names_rocm):
    flags = ["--rocm-path", host / "opt/rocm"] if names_rocm else []
    kernels.install(host.cards("7900xtx", "r9700").rocm())
    host.put(f"{kernels.LIBRARY}/TensileLibrary_lazy_gfx1201.dat")
    borrowed = host.table("/mine", "gfx1101", solution=100)
    result = host.checkout(OLD_ENGINE, lib_dirs=LIB, gpu=[0, 1], env={LT: borrowed}).write(
        "--gpu", "1", *flags
    )
    assert host.json()["env"] == {LT: borrowed}
    assert column(result, "active") == [False]
    assert "would leave gfx1100 worse off" in result.said("plan-withheld")

import errno
import os

import pytest

from strata_setup.host import hardware, kfd
from strata_setup.host.hardware import Gpu
from tests.support.hosts import LT, NODES

ABC = [Gpu("gfx1100", uuid=f"GPU-{letter * 16}") for letter in "abc"]


def selected(result):
    return [gpu["index"] for gpu in result["gpus"] if gpu["selected"]]


def test_a_card_is_described_without_rocm(host):
    result = host.cards("7900xtx").run("detect")
    assert result["gpus"] == [
        {
            "index": 0,
            "arch": "gfx1100",
            "physical_arch": "gfx1100",
            "name": "AMD Radeon RX 7900 XTX",
            "vram_bytes": 24 << 30,
            "pci": "0000:03:00.0",
            "integrated": False,
            "selected": True,
        }
    ]
    assert result.code == 0
    assert result.states == ["unknown"]


def test_the_hosts_own_list_names_a_card(host):
    host.cards("6900xt").put(
        "usr/share/libdrm/amdgpu.ids", "# ids\n1.0.0\n73BF,\tC1,\tNot it\n73BF,\tC0,\tRX 6900 XT\n"
    )
    assert host.run("detect")["gpus"][0]["name"] == "RX 6900 XT"


def test_nodes_are_in_numeric_order_and_an_odd_one_costs_no_other(host):
    host.cards(*["7900xtx"] * 10, "r9700")
    host.put(f"{NODES}/3/properties", b"\xff\xfe\x00junk")
    (host / f"{NODES}/4/properties").unlink()
    os.mkfifo(host / f"{NODES}/4/properties")
    result = host.run("detect")
    assert [gpu["arch"] for gpu in result["gpus"]] == ["gfx1100"] * 8 + ["gfx1201"]
    assert "node-unreadable" in result.codes


@pytest.mark.parametrize(
    ("cards", "expected"),
    [
        (("igpu", "7900xtx"), [1]),
        (("780m",), [0]),
        (("halo", "7900xtx"), [0, 1]),
        (("r9700", "igpu", "6600"), [0, 2]),
    ],
)
def test_default_selection(host, cards, expected):
    assert selected(host.cards(*cards).run("detect")) == expected


def test_gpu_flag_beats_hip_ordinal_beats_gpu(host):
    host.cards("igpu", "7900xtx", "r9700").checkout(gpu=1, hip_ordinal=2)
    assert selected(host.run("detect")) == [2]
    assert selected(host.run("detect", "--gpu", "0")) == [0]
    assert selected(host.run("detect", "--gpu", "all")) == [0, 1, 2]
    assert host.run("detect", "--gpu", "7").code == 2
    assert selected(host.checkout(gpu=[0, 1], hip_ordinal=2).run("detect")) == [0, 1]


@pytest.mark.parametrize(
    ("mask", "rocr", "hip", "windows"),
    [
        ("1,0", [1, 0], [1, 0], [0, 1]),
        ("", [], [], []),
        ("0,-1,1", [0], [0], [0]),
        ("1,7,0", [1], [1], [1]),
        ("0,0,1", [0], [0, 1], [0, 1]),
        ("0, 1", [0, 1], [0], [0]),
        ("01", [1], [], [1]),
        ("0x1", [1], [], []),
        ("0,", [0], [0], [0]),
        ("0,,1", [0], [0], [0, 1]),
        ('"0"', [], [0], [0]),
        ("GPU-BB", [1], [], []),
    ],
)
def test_each_mask_has_its_own_grammar(mask, rocr, hip, windows):
    assert hardware.rocr_mask(mask, ABC) == rocr
    assert hardware.hip_mask(mask, ABC) == hip
    assert hardware.hip_mask(mask, ABC, windows=True) == windows


def test_the_hip_mask_indexes_what_the_rocr_mask_left(host):
    host.cards("7900xtx", "6600", "r9700")
    result = host.run(
        "detect", env={"ROCR_VISIBLE_DEVICES": "2,0", "HIP_VISIBLE_DEVICES": "1", "CUDA_VISIBLE_DEVICES": "0"}
    )
    assert [(gpu["index"], gpu["arch"]) for gpu in result["gpus"]] == [
        (0, "gfx1100"),
        (None, "gfx1032"),
        (None, "gfx1201"),
    ]
    nothing = host.run("detect", env={"ROCR_VISIBLE_DEVICES": "1", "HIP_VISIBLE_DEVICES": "1"})
    assert nothing.code == 3
    assert nothing.codes == {"gpu-hidden"}


def test_the_configs_gpu_replaces_the_shells_mask_and_its_env_beats_both(host):
    host.cards("7900xtx", "r9700").checkout(gpu=1)
    assert host.run("detect", env={"HIP_VISIBLE_DEVICES": "0"})["tables"][0]["arch"] == "gfx1201"
    host.checkout(gpu=1, env={"HIP_VISIBLE_DEVICES": 0})
    assert [table["arch"] for table in host.run("detect")["tables"]] == ["gfx1100"]


def test_a_config_for_an_absent_card_is_left_alone(xtx):
    before = xtx.checkout(gpu=3, env={LT: "/kept.txt"}).snapshot()
    result = xtx.write()
    assert result.code == 3
    assert "gpu-not-found" in result.codes
    assert xtx.snapshot() == before


def test_tables_follow_an_override(host):
    host.cards("6600").rocm(rocblas="5.6.0.8d1ae90e").checkout(env={"HSA_OVERRIDE_GFX_VERSION": "10.3.0"})
    result = host.run("detect")
    assert result["gpus"][0]["arch"] == "gfx1030"
    assert result["gpus"][0]["physical_arch"] == "gfx1032"
    assert result.states == ["matched"]
    assert "override-active" in result.codes


@pytest.mark.parametrize(
    ("env", "archs", "code"),
    [
        ({"": "10.3.0"}, ["gfx1030", "gfx1030"], "override-risky"),
        ({"_1": "10.3.0"}, ["gfx1030", "gfx1100"], "override-active"),
        ({"": "11.0.0", "_1": "10.3.0"}, ["gfx1030", "gfx1100"], "override-active"),
        ({"_1": "9.0.10"}, ["gfx90a", "gfx1100"], "override-risky"),
        ({"": ""}, ["gfx1032", "gfx1100"], "override-invalid"),
        ({"": "gfx1030"}, ["gfx1032", "gfx1100"], "override-invalid"),
    ],
)
def test_overrides(host, env, archs, code):
    env = {f"HSA_OVERRIDE_GFX_VERSION{suffix}": value for suffix, value in env.items()}
    result = host.cards("6600", "7900xtx").run("detect", env=env)
    assert [gpu["arch"] for gpu in result["gpus"]] == archs
    assert {found for found in result.codes if found.startswith("override")} == {code}


@pytest.mark.parametrize(
    ("release", "command"),
    [("ID=fedora", "dnf install"), ('ID=cachyos\nID_LIKE="arch"', "pacman -S"), ("ID=debian", "apt install")],
)
def test_no_driver_and_no_rocm_get_this_distros_command(host, release, command):
    host.put("etc/os-release", release)
    result = host.run("detect")
    assert result.code == 3
    assert command in result.said("no-driver")
    assert command in host.cards("7900xtx").run("detect").said("no-rocm")


def test_a_driver_without_a_compute_device(host):
    assert host.cards().run("detect").codes == {"no-gpu"}


def test_a_device_that_is_not_passed_in_moves_the_others_down(host, as_live):
    (host.cards("r9700", "7900xtx").rocm() / "dev/dri/renderD128").unlink()
    assert [(gpu["index"], gpu["arch"]) for gpu in host.run("detect")["gpus"]] == [(0, "gfx1100")]
    (host / "dev/kfd").unlink()
    result = host.run("detect")
    assert result.code == 3
    assert "--device /dev/kfd" in result.said("device-not-passed")


def test_device_access_is_not_judged_under_a_root(xtx):
    (xtx / "dev/kfd").unlink()
    assert xtx.run("detect").code == 0


def test_no_permission_names_the_numeric_group(host, as_live, monkeypatch):
    host.cards("7900xtx", "r9700")
    real_open = os.open

    def denied(path, *rest):
        if path.endswith("renderD129"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return real_open(path, *rest)

    monkeypatch.setattr(kfd.os, "open", denied)
    result = host.run("detect")
    assert result.code == 3
    assert f"usermod -aG {(host / 'dev/dri/renderD129').stat().st_gid} " in result.said("no-permission")


def test_wsl_asks_rocminfo(host, as_live):
    host.rocm().put("dev/dxg")
    host.script("opt/rocm/bin/rocminfo", "echo 'hsa_init Failed'; exit 1")
    assert "HSA_ENABLE_DXG_DETECTION" in host.run("detect").said("wsl-no-gpu")
    host.script("opt/rocm/bin/rocminfo", r"printf 'Agent 2\n  Name: gfx1100\n  Device Type: GPU\n'")
    assert host.run("detect").states == ["matched"]


def test_arch_looks_at_no_gpu(host):
    result = host.run("configure", "--arch", "gfx1201", "--hipblaslt-version", "1.5.0")
    assert result.code == 0
    assert result["gpus"] == []
    assert result["tables"][0]["rows"] == 32
    assert result["libraries"]["hipblaslt"] == {"version": 100500, "path": None, "source": "option"}

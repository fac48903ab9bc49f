"""Other causes of slow prompts are told on evidence alone, and change no verdict."""

import pytest

from tests.planner.support import CURRENT_ENGINE, column, enabled, with_log

GPU = "strata generate: GPU 0: A card ({})\n"
PROBE = "strata generate: PCIe probe: {} GB/s host->device (best of 1 2 3 4) -> pcie_frac 0.15\n"


@pytest.mark.parametrize(
    ("line", "is_told"),
    [
        ("the graphics driver paused the GPU for 245 ms during this request", True),
        ("the graphics driver paused the GPU for 133000 ms between requests", True),
        ("the graphics driver paused the GPU for 145 ms between requests", False),
        ("GPU work paused by the graphics driver: 146500 ms since the engine started", True),
        ("GPU work paused by the graphics driver: 16 ms since the engine started", False),
    ],
)
def test_the_drivers_pauses(host, line, is_told):
    result = with_log(host, f"{enabled(26)}strata serve: {line}\n")
    assert result.code == 0
    assert ("GPU_PINNED_MIN_XFER_SIZE" in result.said("driver-pauses")) == is_told


@pytest.mark.parametrize(
    ("speed", "arch", "is_told"),
    [
        ("6.4", "gfx1100", True),
        ("12.6", "gfx1100", False),
        ("28.2", "gfx1100", False),
        ("6.4", "gfx1103", False),
    ],
)
def test_a_narrow_link(host, speed, arch, is_told):
    result = with_log(host, (PROBE.format(speed) + GPU.format(arch) + enabled(26, arch)) * 2)
    assert result.code == 0
    assert (speed in result.said("pcie-narrow")) == is_told


@pytest.mark.parametrize(
    ("card", "gtt", "boot", "is_told"),
    [
        ("halo", 32, "quiet", True),
        ("halo", 48, "quiet", False),
        ("halo", 32, "ttm.pages_limit=8388608", False),
        ("7900xtx", 32, "quiet", False),
    ],
)
def test_an_integrated_cards_default_limit(host, card, gtt, boot, is_told):
    host.cards(card).rocm().put("proc/meminfo", f"MemTotal:       {64 << 20} kB\n")
    host.put("proc/cmdline", boot)
    host.put("sys/class/drm/renderD128/device/mem_info_gtt_total", f"{gtt << 30}\n")
    result = host.checkout(CURRENT_ENGINE).write("--strict")
    assert result.code == 0
    assert ("ttm.pages_limit=12582912" in result.said("gtt-default")) == is_told


@pytest.mark.parametrize(("value", "is_told"), [("0", True), ("1", False)])
def test_a_left_over_sdma_switch(xtx, value, is_told):
    result = xtx.checkout(CURRENT_ENGINE).write("--strict", env={"HSA_ENABLE_SDMA": value})
    assert result.code == 0
    assert column(result, "active") == [True]
    assert ("unset HSA_ENABLE_SDMA" in result.said("sdma-off")) == is_told

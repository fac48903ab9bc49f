"""Other causes of slow prompts. Each is told only on evidence, and never changes a verdict."""

from collections.abc import Iterator

from strata_setup.engine.log import LONG_PAUSE_MS, Start
from strata_setup.facts.config import ConfigFacts
from strata_setup.findings import Finding, note
from strata_setup.host import kfd
from strata_setup.planner.wording import how_to_remove

_SDMA = "HSA_ENABLE_SDMA"
_NARROW_LINK = 10  # GB/s. Eight lanes of PCIe 4.0, which some cards have by design, give 12.6 or more
_GIB, _PAGES_IN_A_GIB = 1 << 30, 1 << 18


def on_host(facts: ConfigFacts) -> Iterator[Finding]:
    if facts.today.shelf.launch.env.get(_SDMA) == "0":
        message = f"{_SDMA}=0, a common cure for hangs, is reported to cost 10 to 24% of prompt speed."
        yield note("sdma-off", message, f"unless you still need it, {how_to_remove(facts, _SDMA)}")
    for card in facts.cards.selected:
        if found := kfd.default_gtt_limit(facts.common.host, card.gpu):
            limit, ram = found
            pages = ram * 3 // 4 // _GIB * _PAGES_IN_A_GIB
            yield note(
                "gtt-default",
                f"{card} may use only {limit // _GIB} of {ram // _GIB} GiB of RAM, Linux's default (GTT).",
                f"if the model does not fit, boot with ttm.pages_limit={pages} ttm.page_pool_size={pages}",
            )


def on_log(start: Start, *, only_integrated: bool) -> Iterator[Finding]:
    if start.pauses or start.paused_in_all >= LONG_PAUSE_MS:
        in_all = max(start.paused_in_all, sum(start.pauses))
        yield note(
            "driver-pauses",
            f"The graphics driver paused the GPU for {in_all} ms in all, while Linux moved its memory.",
            'free some RAM; "GPU_PINNED_MIN_XFER_SIZE": "1048576" in the config\'s "env" helped others',
        )
    if start.pcie_speeds and min(start.pcie_speeds) < _NARROW_LINK and not only_integrated:
        yield note(
            "pcie-narrow",
            f"The engine measured {min(start.pcie_speeds):g} GB/s to the card; a full slot gives 28. "
            "That slows it down, and can hide a table's gain.",
            "move the card to a slot with 16 lanes, or check the slot's setting in the BIOS",
        )

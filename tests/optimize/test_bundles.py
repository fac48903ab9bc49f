"""Which bundles suit a host, and what `check` says of them."""

import shutil
from dataclasses import replace

import pytest

from strata_setup.engine.switches import BUNDLES, NAMES
from tests.bench.rig import LOG
from tests.optimize.support import (
    GDN,
    GUARD_LINE,
    IGPU,
    IGPU_LINE,
    NEWEST_ENGINE,
    RING,
    SWITCHES_ENGINE,
    names,
)
from tests.support.hosts import NEW_ENGINE

STARTED = "[strata] 2026-11-21 10:00:00 engine started: strata --serve\n"


def bundles(host, cli, **how):
    return [
        name for name in names(cli("optimize", "--dry-run", "--json", *host.flags, **how)) if name != "table"
    ]


@pytest.mark.parametrize(
    ("cards", "exe", "expected"),
    [
        (["halo"], SWITCHES_ENGINE, ["igpu-prompt-set"]),
        (["halo"], f"{NEW_ENGINE}{IGPU}_LATER\0", []),
        (["halo", "7900xtx"], SWITCHES_ENGINE, []),
        (["7900xtx"], SWITCHES_ENGINE, ["rdna3-prompt-set"]),
        (["igpu", "7800xt"], NEWEST_ENGINE, ["prefill-ring", "gdn-chunked"]),
        (["r9700"], NEWEST_ENGINE, []),
        (["6600"], SWITCHES_ENGINE, ["fp16-route"]),
        (["6600"], SWITCHES_ENGINE + "STRATA_HIP_PROMPT_F16=0 keeps the old route", []),
    ],
    ids=range(8),
)
def test_the_card_and_the_executable_decide(bare, cli, cards, exe, expected):
    assert bundles(bare.cards(*cards).rocm().install(exe), cli) == expected


@pytest.mark.parametrize(("card", "expected"), [("r9700", ["wmma-attention"]), ("halo", [])])
def test_so_does_the_system(bare, card, expected):
    (target,) = bare.cards(card).rocm().install(NEWEST_ENGINE).plan().targets
    assert [bundle.name for bundle in replace(target, windows=True).bundles] == expected


def test_a_switch_that_the_user_has_set_is_left_out(bare, cli):
    bare.cards("7900xtx").rocm().install(NEWEST_ENGINE, env={RING: ""})
    assert bundles(bare, cli) == ["gdn-chunked"]
    assert bundles(bare, cli, env={GDN: "0"}) == []


def test_the_rest_of_its_bundle_is_still_tried(bare, cli):
    bare.cards("7900xtx").rocm().install(SWITCHES_ENGINE, env={"STRATA_PF_GEMM": "0"})
    env = cli("optimize", "--dry-run", "--json", *bare.flags)["optimize"]["trials"][1]["env"]
    assert "STRATA_PF_GEMM" not in env
    assert env["STRATA_HIP_WMMA"] == "1"


def test_what_the_user_has_opted_out_of_or_the_log_shows_at_work_is_skipped(bare, cli):
    bare.cards("halo").rocm().install(SWITCHES_ENGINE)
    assert bundles(bare, cli, env={"STRATA_IGPU_DEFAULTS": "0"}) == []
    bare.put(LOG, f"{STARTED}{IGPU_LINE}\n")
    assert bundles(bare, cli) == []


def test_check_names_an_untried_bundle_with_the_gain_that_owners_report(bare, cli):
    bare.cards("halo").rocm().install(SWITCHES_ENGINE).write()
    said = cli("check", "--json", *bare.flags).said("optimize-untried")
    assert "48 to 64%" in said
    assert "strata-setup optimize" in said


@pytest.mark.parametrize(("card", "fix"), [("7900xtx", "strata-setup optimize"), ("r9700", "free some RAM")])
def test_check_names_the_ram_guard(bare, cli, card, fix):
    bare.cards(card).rocm().install(NEWEST_ENGINE)
    bare.put(LOG, f"{STARTED}{GUARD_LINE}\n")
    assert fix in cli("check", "--json", *bare.flags).said("ram-guard")
    assert ("large-chunks" in bundles(bare, cli)) == (card == "7900xtx")


def test_a_line_on_a_switch_is_no_start_and_no_error(bare, cli):
    bare.cards("halo").rocm().install(SWITCHES_ENGINE)
    bare.put(LOG, f"{IGPU_LINE}\n")
    assert bare.plan().targets[0].log.start is None
    bare.put(LOG, f"{STARTED}{IGPU_LINE}\n")
    assert bare.plan().targets[0].log.start.library_errors == []


def test_a_report_replays_the_notes(host, cli, tmp_path):
    host.cards("7900xtx").rocm().checkout(NEWEST_ENGINE, env={RING: "256"}, log=LOG)
    host.put(LOG, f"{STARTED}{GUARD_LINE}\n")
    host.run("report")
    shutil.unpack_archive(tmp_path / "strata-setup-report.tar.gz", tmp_path / "unpacked", filter="data")
    replayed = cli("detect", "--json", "--root", tmp_path / "unpacked/strata-setup-report")
    assert "ram-guard" in replayed.codes
    assert "gdn-chunked" in replayed.said("optimize-untried")
    assert "prefill-ring" not in replayed.said("optimize-untried")


def test_no_bundle_holds_a_switch_that_is_not_ours_to_try():
    assert not {"STRATA_SH_STREAM", "STRATA_KVA", "STRATA_PF_HCDOWN", "STRATA_ADAPT_OVERLAP"} & set(NAMES)
    assert all(set(bundle.proofs) <= set(bundle.env) for bundle in BUNDLES)


def test_a_switch_that_the_log_lists_as_a_default_is_skipped(bare, cli):
    bare.cards("7900xtx").rocm().install(NEWEST_ENGINE)
    listed = f"24 exact speed switches on by default ({RING} is yours to set): PREFILL_RING_2 GDN_CHUNKED"
    bare.put(LOG, f"{STARTED}strata: gfx11 (RDNA3): {listed}\n")
    assert bundles(bare, cli) == ["prefill-ring"]

"""When `bench` starts no server, or stores no result."""

import contextlib
import json
import os

import pytest

from strata_setup.actions.bench import can_bench
from strata_setup.actions.tables import keep
from strata_setup.benchmark.errors import BenchRefused
from strata_setup.errors import BadInput, Exit
from strata_setup.listener import Listener
from strata_setup.state.folder import BadState
from tests.bench.rig import GAIN, RESULTS, comparison, gains, said
from tests.support.hosts import CHECKOUT, CONFIG, SECRET, SWITCH
from tests.support.live import alone_in


def test_it_refuses_while_strata_runs_and_leaves_that_alone(rig):
    with rig.serving() as url:
        with pytest.raises(BenchRefused, match=r"a Strata server \(process") as failure:
            rig.bench()
        assert "--url" in failure.value.fix
        rig.install(port=int(url.removesuffix("/v1").rpartition(":")[2]))
        with alone_in("another container"), pytest.raises(BenchRefused, match=r"a Strata server \(port"):
            rig.bench()
        assert len(rig.survivors()) == 2
    assert len(rig.recorded("argv")) == 1


def test_nor_does_it_go_on_if_strata_was_started_while_it_asked(rig):
    class Slow(Listener):
        def confirm(self, question):
            return stack.enter_context(rig.serving())

    with contextlib.ExitStack() as stack, pytest.raises(BenchRefused, match="a Strata server"):
        rig.bench(listener=Slow())


def test_it_does_not_risk_a_reset_of_the_gpu(bare):
    table = bare.cards("780m").rocm().install().table(f"{CHECKOUT}/tools/hip", "gfx1103")
    assert not can_bench(bare.plan())
    with pytest.raises(BenchRefused, match="CWSR"):
        bare.bench()
    with bare.serving() as url, pytest.raises(BenchRefused, match="CWSR"):
        bare.bench({"url": url, "arm": "table"})
    keep.use_table(bare.options(), Listener(), bare / table)
    with pytest.raises(BenchRefused, match="CWSR"):
        bare.bench()
    assert "bench-refused" in said(bare.bench({"dry_run": True}))
    bare.put("sys/module/amdgpu/parameters/cwsr_enable", "0\n")
    assert can_bench(bare.plan())
    assert comparison(bare.bench())


def test_with_no_table_or_no_card_nothing_is_started(bare):
    bare.rocm(hipblaslt="1.3.1").install()
    assert bare.bench().exit_code == Exit.NO_GPU
    benched = bare.cards("7900xtx").bench()
    assert benched.exit_code == 4
    assert "tune-missing" in said(benched)["bench-no-table"]
    assert can_bench(bare.plan()) is False
    assert bare.recorded("argv") == []


def test_neither_a_no_nor_a_dry_run_nor_arch_starts_anything(rig):
    class Declining(Listener):
        def confirm(self, question):
            return False

    before = rig.snapshot()
    assert comparison(rig.bench(listener=Declining())) is None
    plain, table = rig.bench({"dry_run": True}).keys["bench"]["starts"]
    with pytest.raises(BadInput, match="neither --root nor --arch"):
        rig.bench(options={"arch": ["gfx1100"]})
    assert rig.snapshot() == before
    assert rig.recorded("argv") == []
    assert table["command"][1:4] == [str(rig / f"{CHECKOUT}/serve/server.py"), "--engine", "strata"]
    assert {"drop api_key", "drop --api-key from args", f'set env.{SWITCH} = "off"'} <= set(plain["changes"])
    assert SECRET not in json.dumps([plain, table])


@pytest.mark.parametrize("text", ['{"version": 2}', "{", '{"version": 1, "results": []}'])
def test_a_newer_or_damaged_file_of_results_is_not_written_over(rig, text):
    rig.put(RESULTS, text)
    with pytest.raises(BadState):
        rig.bench()
    assert (rig / RESULTS).read_text() == text
    assert rig.recorded("argv") == []


def test_nor_is_one_that_appears_meanwhile_and_the_figures_are_still_shown(rig):
    class Meddling(Listener):
        def progress(self, stage, detail=""):
            rig.put(RESULTS, '{"version": 2}')

    benched = rig.bench(listener=Meddling(), table=GAIN)
    assert gains(benched) == [(512, 1.5)]
    assert benched.exit_code == Exit.FAILED
    assert rig.json(RESULTS) == {"version": 2}


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="needs root")
def test_root_does_not_run_another_users_server(rig):
    os.chown(rig / CONFIG, 1234, 1234)
    with pytest.raises(BenchRefused, match="as root"):
        rig.bench()


def test_a_card_that_the_config_does_not_use_is_not_credited(rig):
    rig.cards("7900xtx", "7900xtx").install(gpu=0)
    with pytest.raises(BadInput, match=r"GPU 1 .* is not one of them"):
        rig.bench(options={"gpu": "1"})

"""`bench` when its own server fails, is the wrong arm, or has to be stopped."""

import signal

import pytest

from strata_setup.benchmark import measure, server
from strata_setup.benchmark.errors import ServerFailed, WrongArm
from strata_setup.errors import Exit
from strata_setup.listener import Listener
from tests.bench.rig import GAIN, RESULTS, gains
from tests.support.hosts import LT, SECRET


@pytest.mark.parametrize(
    ("knobs", "message"),
    [
        ({"version": "100300"}, "the engine refused the table: hipBLASLt version mismatch"),
        ({"preset": {LT: ""}}, "it was to load 26 rows for gfx1100 with hipBLASLt 1.2.2"),
        (
            {"preset": {LT: "/home/me/t/gfx1100-hipblaslt-100202.txt"}},
            "no table was not as meant: its log says",
        ),
        ({"summary": ["prefill gemm: hipBLASLt summary launches=0 fallbacks=9"]}, "no product ran"),
        ({"plain": {"log": ["strata prefill: HIP device 0 gfx1100 - run FP16 in and out"]}}, "FP16 route"),
        ({"log": ["strata generate: GPU 0: AMD Radeon (gfx1201)"], "preset": {LT: ""}}, "was not as meant"),
        ({"silent": True}, "shows no start"),
    ],
)
def test_an_arm_that_its_log_does_not_prove_is_a_failure(rig, knobs, message):
    rig.table("/home/me/t")
    with pytest.raises(WrongArm, match=message):
        rig.bench(**knobs)
    assert not (rig / RESULTS).exists()


def test_a_wrong_arm_is_noticed_before_the_long_part(rig):
    with pytest.raises(WrongArm):
        rig.bench(preset={LT: rig.table("/home/me/t")})
    assert len(rig.recorded("text")) == 4


@pytest.mark.parametrize(
    ("knobs", "message"),
    [
        ({"fault": "die-loading"}, "exited with status 1.*No module named 'jinja2'"),
        ({"table": {"fault": "die"}}, "with the table, .* status 3.*Segmentation fault.*out of memory"),
        ({"fault": "restart"}, "start its engine again"),
        ({"fault": "mock"}, "mock engine"),
        ({"fault": [503, f"no engine for {SECRET}"]}, r"status 503: no engine for \*\*\*"),
        ({"fault": [200, "<html>"]}, "not as Strata's"),
        ({"fault": [200, {"timings": {"prompt_n": "many"}}]}, "timings.prompt_n"),
        ({"fault": [200, {"timings": {"prompt_n": 500, "prompt_ms": 0}}]}, "500 tokens in 0 ms"),
        ({"fault": [200, {"timings": {"prompt_n": 20, "prompt_ms": 9}}]}, "20 tokens in 9 ms"),
        ({"fault": [200, {"timings": {"prompt_n": 1, "prompt_ms": 9}}], "fault_at": 2}, "counted"),
        ({"always_cached": True}, "from its cache"),
        ({"pause_at": list(range(99))}, "pauses the GPU during most requests"),
        ({"context": 200}, "too small"),
    ],
)
def test_a_server_that_fails_is_told_with_its_last_lines(rig, knobs, message):
    with pytest.raises(ServerFailed, match=message) as failure:
        rig.bench(**knobs)
    assert failure.value.exit_code == Exit.FAILED
    assert SECRET not in str(failure.value)
    assert not (rig / RESULTS).exists()


def test_a_server_that_hangs_is_given_up(rig, monkeypatch):
    monkeypatch.setattr(measure, "REPLY_SECONDS", 1)
    monkeypatch.setattr(measure, "SLOWEST_SPEED", 10**6)
    with pytest.raises(ServerFailed, match="no reply to /v1/chat/completions within 1 seconds"):
        rig.bench(fault="hang")
    monkeypatch.setattr(server, "LOAD_SECONDS", 0.5)
    with pytest.raises(ServerFailed, match="was not ready within"):
        rig.bench(health={"loaded": False})


def test_a_server_that_is_slow_to_load_and_will_not_stop_is_killed_with_its_engine(rig, monkeypatch):
    monkeypatch.setattr(server, "PATIENCE", server.PATIENCE._replace(asked=0.1, terminated=0.1))
    assert gains(rig.bench(deaf=True, load=0.3, table=GAIN)) == [(512, 1.5)]
    assert len(rig.recorded("pids")) == 2
    assert rig.recorded("stopped") == []
    assert rig.survivors() == []


def test_the_server_stops_cleanly_though_we_were_started_with_sigint_ignored(rig, monkeypatch):
    monkeypatch.setattr(server, "PATIENCE", server.PATIENCE._replace(asked=3))
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        rig.bench()
        assert signal.getsignal(signal.SIGINT) == signal.SIG_IGN
    finally:
        signal.signal(signal.SIGINT, before)
    assert len(rig.recorded("stopped")) == 2


def test_a_program_that_calls_us_need_not_handle_sigterm(rig):
    class Watching(Listener):
        def progress(self, stage, detail=""):
            if stage:
                signal.getsignal(signal.SIGTERM)(signal.SIGTERM, None)

    before = signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        with pytest.raises(KeyboardInterrupt):
            rig.bench(listener=Watching())
        assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    finally:
        signal.signal(signal.SIGTERM, before)

"""`bench --url`, on a server that the user has started."""

import os
import socket

import pytest

from strata_setup.benchmark import log_watch, server
from strata_setup.benchmark.client import Address, Client, Health
from strata_setup.benchmark.errors import ServerFailed, WrongArm
from strata_setup.errors import Exit
from strata_setup.state.folder import BadState
from tests.bench.rig import LOG, RESULTS, comparison, said, verdicts
from tests.support.hosts import CHECKOUT, CONFIG, FP16, LT, SECRET


def measured(rig, arm, request=(), config=CONFIG, **knobs):
    with rig.serving(config, **{"table": {"speed": 1500}, **knobs}) as url:
        return rig.bench({"url": url, "arm": arm, "tokens": [512], **dict(request)})


def switch(rig, arm):
    rig.write(on=arm == "table", off=arm == "plain")


@pytest.fixture
def written(rig, monkeypatch):
    monkeypatch.setattr(log_watch, "TRAILING_SECONDS", 1)
    rig.write()
    return rig


@pytest.mark.parametrize("arms", [("plain", "table"), ("table", "plain")])
def test_one_arm_waits_for_the_other(written, arms):
    switch(written, arms[0])
    first = measured(written, arms[0])
    assert comparison(first) is None
    assert first.exit_code == Exit.OK
    assert list(said(first)) == ["bench-waiting"]
    assert f"--arm {arms[1]}" in said(first)["bench-waiting"]
    assert first.keys["bench"]["arms"][arms[0]]["speeds"][0]["tokens"] == 512
    switch(written, arms[1])
    second = measured(written, arms[1], {"tokens": []})
    assert verdicts(second) == ["faster", "same"]
    assert comparison(second).prompt[0].gain == 1.5
    assert comparison(second).engine_version == "0.1.60"
    texts = written.recorded("text")
    assert texts[2:14] == texts[14:]
    switch(written, "table")
    with written.serving():
        assert written.evidence() == ["measured"]
    assert set(written.recorded("authorization")) == {f"Bearer {SECRET}"}
    assert SECRET not in (written / RESULTS).read_text()


def test_an_arm_measured_again_on_the_same_server_is_not_taken_from_the_cache(written):
    measured(written, "table")
    switch(written, "plain")
    with written.serving() as url:
        for _ in range(3):
            assert comparison(written.bench({"url": url, "arm": "plain"})).prompt[0].plain.samples == 5 * [
                1000.0
            ]


@pytest.mark.parametrize(("running", "claimed"), [("plain", "table"), ("table", "plain")])
def test_a_server_that_runs_the_other_arm_is_refused(written, running, claimed):
    switch(written, running)
    with pytest.raises(WrongArm) as failure:
        measured(written, claimed)
    assert "restart the server" in failure.value.fix
    assert not (written / RESULTS).exists()


def test_log_lines_that_trail_their_replies_still_prove_the_arm(written):
    assert list(said(measured(written, "table", trailing=0.3))) == ["bench-waiting"]


def test_an_old_log_cannot_speak_for_another_server(written):
    switch(written, "plain")
    measured(written, "plain")
    switch(written, "table")
    with written.serving():
        assert "tuning enabled" in (written / LOG).read_text()
    benched = measured(written, "table", silent=True)
    assert verdicts(benched) == ["faster", "same"]
    assert comparison(benched).engine_version is None
    assert "does not show both its start and our requests" in said(benched)["bench-unproven"]
    assert written.evidence() == ["loaded"]
    assert "results" not in written.json(RESULTS)


def test_an_unproven_first_arm_spoils_the_evidence_too(written):
    switch(written, "plain")
    measured(written, "plain", silent=True)
    switch(written, "table")
    assert "ran with no table" in said(measured(written, "table"))["bench-unproven"]
    assert written.evidence() == ["loaded"]


def test_a_table_of_the_same_size_is_not_yet_the_planned_one(rig):
    rig.install(lib_dirs=["/opt/rocm/lib"]).table(f"{CHECKOUT}/tools/hip")
    benched = measured(rig, "table", preset={LT: rig.table("/home/me/other", solution=8)})
    assert "does not give it the planned table" in said(benched)["bench-unproven"]


def test_a_server_that_still_runs_the_table_before_the_last_write(rig):
    rig.table(f"{CHECKOUT}/tools/hip")
    rig.table("/home/me/other", solution=8)
    rig.write()
    other = {"tables": [rig / "home/me/other"]}
    with rig.serving() as url:
        rig.write(**other)
        benched = rig.bench({"url": url, "arm": "table", "tokens": [512]}, options=other)
    assert "settings have changed" in said(benched)["bench-unproven"]


def test_a_plain_arm_without_the_planned_route_would_flatter_the_table(bare):
    bare.cards("6900xt").rocm(hipblaslt=None, rocblas="5.6.0.8d1ae90e").install(lib_dirs=["/opt/rocm/lib"])
    assert FP16 not in bare.json().get("env", {})
    assert "planned FP16 route" in said(measured(bare, "plain"))["bench-unproven"]


def test_a_plain_arm_on_other_libraries_proves_nothing(rig):
    rig.rocm("/opt/rocm-new", hipblaslt="1.5.0").install(lib_dirs=["/opt/rocm/lib"])
    with rig.serving() as url:
        benched = rig.bench({"url": url, "arm": "plain"}, options={"rocm_path": rig / "opt/rocm-new"})
    assert "planned libraries" in said(benched)["bench-unproven"]


def test_a_server_of_which_this_machine_knows_nothing_is_still_compared(bare, monkeypatch):
    bare.install()
    os.rename(bare / CONFIG, bare / "home/me/elsewhere.json")
    with pytest.raises(ServerFailed, match="wants another key"):
        measured(bare, "plain", config="/home/me/elsewhere.json")
    monkeypatch.setenv("STRATA_KEY", f" {SECRET}\n")
    measured(bare, "plain", config="/home/me/elsewhere.json")
    benched = measured(bare, "table", config="/home/me/elsewhere.json", speed=2000)
    assert verdicts(benched) == ["faster", "same"]
    assert benched.exit_code == Exit.OK
    assert "no run config here" in said(benched)["bench-unproven"]


@pytest.mark.parametrize(
    "change", [{"context": 32768}, {"request": {"tokens": [1024]}}, {"request": {"runs": 6}}, {}]
)
def test_an_arm_measured_under_other_conditions_is_not_compared(written, change):
    measured(written, "table")
    switch(written, "plain")
    if not change:
        written.put(
            f"{CHECKOUT}/engine/strata", (written / f"{CHECKOUT}/engine/strata").read_bytes() + b"new"
        )
    benched = measured(written, "plain", **change)
    assert comparison(benched) is None
    assert set(said(benched)) == {"bench-arm-lapsed", "bench-waiting"}


def test_a_kept_arm_that_was_edited_is_told_as_damaged(written):
    measured(written, "table")
    text = (written / RESULTS).read_text()
    written.put(RESULTS, text.replace('"runs": 5', '"runs": 50'))
    with pytest.raises(BadState, match="do not match"):
        measured(written, "table")


def test_no_proxy_and_no_redirect_gets_a_request(written, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as elsewhere:
        elsewhere.setblocking(False)
        url = f"http://127.0.0.1:{elsewhere.getsockname()[1]}"
        for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
            monkeypatch.setenv(name, url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        assert measured(written, "table").keys["bench"]["arms"]
        with pytest.raises(ServerFailed, match="redirects"):
            measured(written, "table", redirect=url)
        with pytest.raises(BlockingIOError):
            elsewhere.accept()


def test_a_server_that_is_not_there_or_restarts_its_engine(written):
    with socket.socket() as held, pytest.raises(ServerFailed, match="no reply from") as failure:
        held.bind(("127.0.0.1", 0))
        written.bench({"url": f"http://127.0.0.1:{held.getsockname()[1]}", "arm": "table"})
    assert "start the server" in failure.value.fix
    for health, message in (({"status": "loading"}, "not ready"), ({"loaded": False}, "no model loaded")):
        with pytest.raises(ServerFailed, match=message):
            measured(written, "table", health=health)
    with pytest.raises(ServerFailed, match="start its engine again") as failure:
        measured(written, "table", fault="restart")
    assert "The engine's log ends" in str(failure.value)
    assert SECRET not in str(failure.value)


@pytest.mark.parametrize(
    ("host", "env", "key"),
    [
        ("localhost", {}, "a"),
        ("box.invalid", {}, "a"),
        ("other.invalid", {}, None),
        ("other.invalid", {"STRATA_API_KEY": "c"}, "c"),
    ],
)
def test_the_configs_key_goes_to_the_configs_server_alone(monkeypatch, host, env, key):
    class Unconnected(Client):
        def __init__(self, address, key):
            self.key = key

        def health(self):
            return Health("ok")

    monkeypatch.setattr(server, "Client", Unconnected)
    config = {"api_key": '["a", "b"]', "host": "box.invalid"}
    assert server.connect(Address(host, 1), config, env)[0].key == key

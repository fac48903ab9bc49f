"""The parts of `bench` that need no server."""

import json
import threading

import msgspec
import pytest

from benchmarks import bench_errors
from strata_setup.actions.bench import bench
from strata_setup.benchmark import prose, statistics
from strata_setup.benchmark.client import Address, Client, Timings, address_of
from strata_setup.benchmark.config import Secrets, private_config
from strata_setup.benchmark.errors import ServerFailed
from strata_setup.benchmark.log_watch import LogWatch, last_lines
from strata_setup.benchmark.request import BenchRequest
from strata_setup.engine.running import kind_of
from strata_setup.errors import BadInput
from strata_setup.listener import Listener
from strata_setup.options import Options
from tests.support.shared import CORPUS, needs_corpus


def test_the_error_rates_at_the_published_scatter():
    assert bench_errors.false_alarms(bench_errors.PUBLISHED, 300) < 0.05
    assert bench_errors.found(bench_errors.PUBLISHED, 1.3, 300) > 0.95


@pytest.mark.parametrize(
    ("plain", "table", "verdict"),
    [
        (5 * [100], 5 * [102.9], "same"),
        (5 * [100], 5 * [103], "faster"),
        (5 * [100], 5 * [97.1], "same"),
        (5 * [100], 5 * [97], "slower"),
        (30 * [100] + 5 * [131], 35 * [130], "unclear"),  # the ranges overlap
        (35 * [130], 30 * [100] + 5 * [131], "unclear"),
        ([80, 90, 100, 101, 102], [103, 104, 105, 115, 125], "unclear"),  # they do not, but only just
    ],
)
def test_verdicts(plain, table, verdict):
    assert statistics.compare(plain, table, 5).verdict == verdict


def test_the_second_arm_does_as_much_as_the_first_and_goes_on_while_it_is_unclear():
    assert not statistics.needs_more(5 * [150], 5, 5 * [100])
    assert statistics.needs_more(5 * [150], 5, 10 * [100])
    assert statistics.needs_more([99, 104, 104, 104, 104], 5, 5 * [100])
    assert not statistics.needs_more(7 * [99, 104, 104, 104, 104], 5, 5 * [100])


def test_prompts_are_varied_and_differ_from_their_first_word():
    one, again, other = (prose.prompt(f"{seed}.", seed, 3000) for seed in "aab")
    sentences = one.split(". ")
    assert one == again
    assert one.startswith("a.")
    assert one[3:] != other[3:]
    assert len(set(one.lower().split())) > 400
    assert len(set(sentences)) > 0.95 * len(sentences)
    assert 3000 < len(one.split()) < 3010


def test_what_the_copy_drops_and_what_it_keeps():
    kept = {
        "exe": "/opt/strata/strata",
        "args": ["--max-tokens", 5, "--eos-token", "7", "--expert-profile", "p.bin", "--spec-min-p", "-1"],
        "tokenizer": "tokenizer",
        "vision": {"max_tokens": 1024},
        "env": {"TOKENIZERS_PARALLELISM": "false"},
    }
    dropped_args = ["--api-key=k1", "--expert-profile-save=p", "--expert-profile-save-every", "9"]
    dropped_args += ["--system-prompt-cache", "--conversation-cache-spill-dir", "d", "--header", "x=k2"]
    original = kept | {
        "args": [*dropped_args, *kept["args"]],
        "api_key": "strata",
        "api_keys": [{"name": "me", "key": "k2"}],
        "vision": {"max_tokens": 1024, "password": "k3"},
        "upstreams": [{"name": "a", "api_key": "k7"}, [{"args": ["--token", "k8", "--fast"]}]],
        "mcp_servers": {"x": {"env": {"KEY": "k4"}}},
        "replicas": 2,
        "env": kept["env"]
        | {"https_proxy": "http://me:k5@proxy", "AWS_SECRET_ACCESS_KEY": "k6", "COPY": "k1"},
    }
    copy, changes = private_config(original, Secrets(original, {}), {}, {})
    assert copy == kept | {"upstreams": [{"name": "a"}, [{"args": ["--fast"]}]]}
    assert not any(f"k{number}" in " ".join(changes) for number in range(1, 9))


def test_a_key_that_is_also_a_folders_name_costs_no_path():
    key = "strata-local"
    kept = {"args": ["--pack", f"/srv/{key}/p", rf"--profile=C:\{key}\e"], "tokenizer": f"{key}/t", "env": {}}
    leaks = {"hook": f"https://x/{key}", "query": f"/v1?k={key}-", "header": f"Bearer:{key}"}
    original = kept | leaks | {"api_key": key}
    assert private_config(original, Secrets(original, {}), {}, {})[0] == kept


@pytest.mark.parametrize("key", ["1", "hip"])
def test_a_key_that_is_an_ordinary_word_costs_no_other_setting(key):
    kept = {"backend": "hip", "args": ["--threads", "1"], "env": {"HSA_XNACK": "1"}}
    original = kept | {"api_key": key}
    assert private_config(original, Secrets(original, {}), {}, {})[0] == kept


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        ("/s/.venv/bin/python /s/serve/server.py --engine strata", "server"),
        ("python3.12 -u -m serve.server", "server"),
        (r"C:\S\.venv\Scripts\python.exe C:\S\serve\server.py", "server"),
        ("python server.py --engine strata", "server"),
        ("/b/python/bin/python3 -I /b/strata.py serve --config c", "server"),
        ("/s/engine/strata --serve --pack p", "engine"),
        (r"C:\S\engine\strata.exe --serve", "engine"),
        ("/s/my-build --serve", "engine"),
        ("vim serve/server.py", None),
        ("python server.py", None),
        ("mkdocs --serve", None),
        ("strata --version", None),
        ("python /bin/strata-setup bench --engine strata", None),
        ("python", None),
        ("", None),
    ],
)
def test_which_processes_are_strata(command, kind):
    assert kind_of(command.split(), "my-build") == kind


def test_addresses():
    assert address_of(" http://127.0.0.1:7601/v1/ ") == Address("127.0.0.1", 7601)
    assert str(address_of("https://[::1]/llm/v1")) == "https://[::1]:443/llm"
    with pytest.raises(BadInput, match="header"):
        Client(Address("localhost", 1), "one\nline too many")


@pytest.mark.parametrize(
    "request_",
    [
        {"tokens": [64]},
        {"tokens": "4096"},
        {"tokens": list(range(200, 300))},
        {"runs": 0},
        {"runs": 2.5},
        {"arm": "plain"},
        {"url": "http://host.invalid"},
        {"url": "http://host.invalid", "arm": "both"},
        *(
            {"url": url, "arm": "plain"}
            for url in ("", "host:80", "ftp://h", "http://h:port", "http://[", "http://h/a b", "http://a..b")
        ),
        {"url": "http://me:hush@host.invalid", "arm": "plain"},
        {"url": "http://host.invalid/?key=hush", "arm": "plain"},
    ],
)
def test_bad_requests(request_, tmp_path):
    with pytest.raises(BadInput, match=r"--(tokens|runs|url|arm)") as failure:
        bench(Options(root=tmp_path), BenchRequest(**request_, dry_run=True), Listener())
    assert "hush" not in str(failure.value)


def test_a_pause_is_laid_to_its_request_however_late_its_line_comes(tmp_path):
    file = tmp_path / "log"
    log = LogWatch(str(file), is_new=True)
    lines = [f"strata serve: prompt {tokens} tokens = 0 reused\n" for tokens in (500, 77, 501, 502, 503)]
    lines.insert(3, "strata serve: the graphics driver paused the GPU for 900 ms during this request\n")
    text = "".join(lines)
    file.write_text(
        text[: text.index("501") + 2]
    )  # 77 is another client's, and the next line is half written
    assert [log.replied(tokens) for tokens in (500, 501, 502, 503)] == [0, 1, 2, 3]
    threading.Timer(0.05, file.write_text, [text]).start()
    log.catch_up()
    assert log.pauses == {1: 900, 2: 900}


def test_an_early_servers_log_has_no_lines_for_starts_or_requests(tmp_path):
    file, session = tmp_path / "log", "strata generate: session is up (engine 0.1.20)\n"
    file.write_text(session)
    log = LogWatch(str(file), is_new=True)
    assert [log.replied(500), log.replied(500)] == [0, 1]
    file.write_text(f"{session}the graphics driver paused the GPU for 900 ms during this request\n")
    assert log.replied(500) == 2
    assert log.pauses == {1: 900, 2: 900}
    file.write_text(file.read_text() + session)
    with pytest.raises(ServerFailed, match="start its engine again"):
        log.replied(500)


def test_the_engines_command_is_never_quoted(tmp_path):
    (tmp_path / "log").write_text("[strata] today engine started: strata --unheard-of hush\r\n\r\nfailed\r\n")
    assert last_lines(str(tmp_path / "log")) == ["[strata] today engine started: ...", "failed"]


@needs_corpus
def test_published_replies_and_logs(tmp_path):
    folder = CORPUS / "server"
    reply = json.loads((folder / "reply-fields-gfx1151-engine-0.1.60.json").read_text())
    timings = msgspec.convert(reply["timings"], Timings)
    assert timings.prompt_tokens == 75
    assert timings.prompt_ms == 711.5
    assert timings.predicted_n == 128
    start, mark, requests = (folder / "engine-gfx1151-engine-0.1.60.log").read_text().partition(" prompt 75")
    (tmp_path / "log").write_text(start)
    log = LogWatch(str(tmp_path / "log"), is_new=True)
    (tmp_path / "log").write_text(start + mark + requests)
    log.replied(75)
    assert log.tells_of_our_requests is True
    assert log.engine_version == "0.1.60"
    assert log.expert_slots == 2649
    assert not log.pauses, "one between requests spoils none"

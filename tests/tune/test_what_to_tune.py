"""Which cases a tuning run takes, and what it makes of a search that is cut short."""

import json

import pytest

from strata_setup.catalog.table import Measurement, parse
from strata_setup.tuner import builtin
from tests.support.hosts import CHECKOUT, CONFIG, LT, SECRET, STATE, table_text

SHAPES = """\
hipblaslt:
  - tokens: [64, 8192]
    geometries:
      - f16 8 16 8
      - bf16 32 16 64
"""


def cases(host, *flags):
    tasks = host.run("tune-missing", "--dry-run", *flags)["tuning"]
    return {(case["n"], case["t"]) for task in tasks for case in task["cases"]}


def rows(host, result):
    return [
        (row.case.n, row.case.t, row.solution)
        for row in parse((host / result["tables"][0]["path"]).read_bytes()).rows
    ]


@pytest.mark.parametrize(
    ("args", "larger"),
    [
        (["--prefill", "auto:32768"], {16384, 32768}),
        (["--prefill=12288"], {12288}),
        (["--prefill", 16384], {16384}),
        (["--prefill", "auto"], set()),
        (["--prefill", "2048"], set()),
        (["--prefill", SECRET, "--context", "65536"], set()),
    ],
    ids=str,
)
def test_token_counts_reach_the_configs_chunk(untuned, args, larger):
    found = cases(untuned.checkout(args=args))
    assert {t for n, t in found if n == 12288 and t >= 8192} == {8192, *larger}
    assert max(t for n, t in found if n == 1280) == 1024  # an expert sees few tokens, whatever the chunk
    assert {t for _, t in cases(untuned, "--tokens", "64")} == {64}


def test_of_several_configs_the_largest_chunk_counts(untuned):
    untuned.checkout(args=["--prefill", "32768"])
    untuned.config(f"{CHECKOUT}/strata-a.json", exe="engine/strata", args=["--prefill", "16384"])
    assert max(t for _, t in cases(untuned)) == 32768


def test_a_case_is_added_to_the_table_that_a_card_has(untuned):
    untuned.checkout(env={LT: untuned.table("/mine", version="100301")})
    result = untuned.run("tune-missing", "--case", "f16,64,512,2560,512", "--write-env", env=untuned.knobs())
    assert [row[:2] for row in rows(untuned, result)] == [(512, 64), (640, 4096)]
    assert (untuned / "mine/gfx1100-hipblaslt-100301.txt").read_text() == table_text(version="100301")


def test_a_made_up_case_is_no_tuning_but_its_row_is_not_lost(untuned):
    assert untuned.run("tune-missing", "--case", "f16,8,4,4,4", env=untuned.knobs()).states == ["missing"]
    result = untuned.run("tune-missing", env=untuned.knobs())
    assert result.states == ["matched"]
    assert (4, 8) in [row[:2] for row in rows(untuned, result)]


def test_a_table_of_one_real_case_is_said_to_be_incomplete(untuned):
    untuned.run("tune-missing", "--case", "f16,4096,640,2560,640", "--write-env", env=untuned.knobs())
    said = untuned.run("check").said("table-incomplete")
    assert "only 1 of" in said
    assert "--force" in said
    untuned.run("tune-missing", "--force", "--write-env", env=untuned.knobs())
    assert "table-incomplete" not in untuned.run("check").codes


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff\r\n" + text.replace("\n", "  \r\n\r\n")])
def test_shapes_come_from_yaml_or_a_table_as_people_save_them(untuned, saved):
    assert cases(untuned, "--shapes", untuned.put("s.yaml", saved(SHAPES))) == {
        (8, 64),
        (8, 8192),
        (32, 64),
        (32, 8192),
    }
    assert cases(untuned, "--shapes", untuned.put("t.txt", saved(table_text("gfx1201")))) == {(640, 4096)}


def test_a_table_for_the_users_own_shapes_counts(untuned):
    result = untuned.run(
        "tune-missing", "--shapes", untuned.put("s.yaml", SHAPES), "--write-env", env=untuned.knobs()
    )
    assert result.code == 0
    assert len(rows(untuned, result)) == 4
    assert untuned.run("check").code == 0


@pytest.mark.parametrize("has_table", [False, True])
@pytest.mark.parametrize(
    "shapes", [SHAPES, f"{SHAPES}      - f16 640 2560 640\n"], ids=["none", "one shared"]
)
def test_it_goes_to_no_config_of_another_model(untuned, has_table, shapes):
    glm = untuned.config(f"{CHECKOUT}/strata-glm.json", exe="engine/strata") / f"{CHECKOUT}/strata-glm.json"
    flags = ("--shapes", untuned.put("s.yaml", shapes), "--write-env", "--config", glm)
    assert untuned.run("tune-missing", *flags, env=untuned.knobs()).code == 0
    if has_table:
        untuned.table(f"{CHECKOUT}/tools/hip", version="100301")
    untuned.run("tune-missing", "--case", "f16,8,4,4,4", "--config", glm, env=untuned.knobs())
    tables = [config["tables"][0] for config in untuned.write()["configs"]]
    assert [table["provenance"] for table in tables] == ["tuned", "engine" if has_table else None]
    assert [table["active"] for table in tables] == [True, has_table]
    assert tables[0]["rows"] % 2 == 1
    copy = untuned.put(CONFIG, glm.read_text())  # of that config, under another name
    assert untuned.write()["written"] == []
    assert copy.read_text() == glm.read_text()


def test_a_config_that_would_lose_shapes_keeps_its_table(untuned):
    own = untuned.put("/glm.txt", table_text(version="100301").replace("640", "111"))
    untuned.config(f"{CHECKOUT}/strata-glm.json", exe="engine/strata", env={LT: "/glm.txt"})
    untuned.table(f"{CHECKOUT}/tools/hip", version="100301")
    untuned.run("tune-missing", "--shapes", own, env=untuned.knobs())
    assert [config["tables"][0]["provenance"] for config in untuned.write()["configs"]] == ["tuned", "engine"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SHAPES.replace("32 16 64", "32 16 8"), "line 5: ldy is smaller"),
        (SHAPES.replace("bf16", "f16o"), "line 5: expected `f16|bf16 N K ldy`"),
        (SHAPES.replace("64, ", "0, "), "line 2: a token count"),
        (SHAPES.replace("geometries", "shapes"), "line 3: expected one of the keys"),
        (SHAPES.replace("- tokens: [64, 8192]", "- group: a"), "line 2: this group has no `tokens`"),
        (SHAPES.replace("      - f16", "\t- f16"), "line 4: it is not valid YAML"),
        (SHAPES.replace("[64, 8192]", "64"), "line 2: expected a list"),
        (table_text() + "f16 1 2\n", "line 4"),
        ("rocblas: [{tokens: [8], geometries: [f16o 8 8 8]}]", "no shape for hipBLASLt"),
        ("just words", "line 1"),
        ("# nothing", "no shape"),
        (SHAPES.encode("utf-16"), "UTF-8"),
    ],
    ids=range(12),
)
def test_a_bad_shapes_file_is_refused_by_line(untuned, text, cause):
    result = untuned.run("tune-missing", "--shapes", untuned.put("s.yaml", text), env=untuned.knobs())
    assert result.code == 2
    assert cause in result.said("bad-input")
    assert not (untuned / "calls").exists()


def test_it_says_what_to_expect_and_what_came_of_it(untuned):
    shown = untuned.text("tune-missing", "--case", "f16,4096,640,2560,640", env=untuned.knobs()).out
    assert shown.index("3 to 10 minutes") < shown.index("gfx1100 cards report") < shown.index("1/1 cases")
    assert "2.0 ms without the table, 1.0 ms with it. That is not prompt speed" in shown
    assert "strata-setup bench" in shown


@pytest.fixture
def widening(untuned, monkeypatch):
    """In place of the built-in tuner: it finds id 1 for each case, then id 2, until it is interrupted."""
    jobs = []

    def run(stop_after, *flags):
        def measure(job):
            jobs.append(job)
            results = [Measurement(case, "won", solution, 2, 1) for solution in (1, 2) for case in job.cases]
            yield from results[:stop_after]
            if stop_after is not None:
                raise KeyboardInterrupt

        monkeypatch.setattr(builtin, "measure", measure)
        shapes = ("--case", "f16,4096,640,2560,640", "--case", "f16,512,640,2560,640")
        return untuned.run("tune-missing", "--tuner", "builtin", *shapes, *flags), jobs[-1]

    return run


def test_ctrl_c_in_the_wide_search_keeps_the_best_so_far(untuned, widening):
    result, job = widening(3)
    assert result.code == 130
    assert job.budget == 120
    assert len(result["written"]) == 1
    assert "configure --write-env" in result.said("interrupted")
    assert rows(untuned, untuned.write()) == [(640, 512, 1), (640, 4096, 2)]


def test_ctrl_c_in_the_first_pass_makes_no_table_and_the_next_run_goes_on(untuned, widening):
    assert widening(1)[0].code == 130
    assert list((untuned / STATE).glob("tables/*")) == []
    result, job = widening(None, "--budget", "7")
    assert result.code == 0
    assert job.budget == 7
    assert [known.case.t for known in job.known] == [4096]
    assert len(job.cases) == 1


def test_a_losing_count_that_is_added_to_a_shape_with_rows_gets_its_own(untuned):
    untuned.table(STATE, version="100301")
    result = untuned.run("tune-missing", "--case", "f16,512,640,2560,640", env=untuned.knobs(slow="all"))
    assert [row[:2] for row in rows(untuned, result)] == [(640, 512), (640, 4096)]


def test_an_added_case_keeps_the_timings_of_the_others(untuned):
    for count in (64, 128):
        result = untuned.run("tune-missing", "--case", f"f16,{count},640,2560,640", env=untuned.knobs())
    record = (untuned / result["tables"][0]["path"]).with_name("record.json")
    assert [measured["case"][-1] for measured in json.loads(record.read_text())["measurements"]] == [64, 128]


def test_a_retune_keeps_the_row_of_a_case_that_it_had_to_skip(untuned, monkeypatch):
    def measure(job):
        for case in job.cases:
            is_skipped = (case.n, case.t) == (640, 4096)
            yield Measurement(case, "skipped") if is_skipped else Measurement(case, "won", 1, 2, 1)

    monkeypatch.setattr(builtin, "measure", measure)
    untuned.table(STATE, version="100301")
    result = untuned.run("tune-missing", "--tuner", "builtin", "--force")
    assert [row for row in rows(untuned, result) if row[2] != 1] == [(640, 4096, 7)]


def test_tuning_ends_the_choice_of_another_table(untuned):
    untuned.run("tables use", untuned / untuned.table("/mine", version="100301"))
    result = untuned.run("tune-missing", "--force", env=untuned.knobs())
    assert result["tables"][0]["provenance"] == "tuned"


def test_it_leaves_the_choice_of_a_config_that_was_not_tuned_for(untuned):
    other = f"{CHECKOUT}/strata-other.json"
    untuned.config(other, exe="engine/strata", cwd=CHECKOUT)
    untuned.run("tables use", untuned / untuned.table("/mine", version="100301"))
    result = untuned.run("tune-missing", "--force", "--config", untuned / other, env=untuned.knobs())
    assert result.code == 0
    assert [config["tables"][0]["provenance"] for config in untuned.run("detect")["configs"]] == [
        "added",
        "tuned",
    ]


def test_it_leaves_the_choice_of_a_config_that_loads_another_library(untuned):
    untuned.rocm("/srv/rocm").config(
        f"{CHECKOUT}/strata-z.json", exe="engine/strata", lib_dirs=["/srv/rocm/lib"]
    )
    untuned.run("tables use", untuned / untuned.table("/mine"))
    untuned.run("tables add", untuned / untuned.table("/later", solution=8))
    before = untuned.run("detect")["configs"][1]["tables"][0]["id"]
    assert untuned.run("tune-missing", env=untuned.knobs())["configs"][1]["tables"][0]["id"] == before


def test_the_builtin_tuner_is_told_of_the_rows_in_use(untuned, widening):
    untuned.table(STATE, version="100301", solution=77)
    assert [row.solution for row in widening(None)[1].in_use] == [77]


def test_a_resumed_run_tries_again_what_was_skipped_for_want_of_vram(untuned, monkeypatch):
    asked = []

    def measure(job):
        asked.append(job.cases)
        if len(asked) == 1:
            yield Measurement(job.cases[0], "skipped", note="too little VRAM")
            yield Measurement(job.cases[1], "won", 1, 2, 1)
            raise KeyboardInterrupt
        yield from (Measurement(case, "won", 1, 2, 1) for case in job.cases)

    monkeypatch.setattr(builtin, "measure", measure)
    assert untuned.run("tune-missing", "--tuner", "builtin").code == 130
    assert untuned.run("tune-missing", "--tuner", "builtin").code == 0
    assert asked[1] == asked[0][:1] + asked[0][2:]


@pytest.mark.parametrize(
    "between", [["--case", "f16,64,640,2560,640"], ["--case", "f16,64,640,2560,640", "--min-gain", "2"]]
)
def test_an_interrupted_run_resumes_after_another_in_between(untuned, monkeypatch, between):
    asked = []

    def measure(job):
        asked.append(job.cases)
        for number, case in enumerate(job.cases):
            if len(asked) == 1 and number == 5:
                raise KeyboardInterrupt
            yield Measurement(case, "won", 1, 2, 1)

    monkeypatch.setattr(builtin, "measure", measure)
    codes = [untuned.run("tune-missing", "--tuner", "builtin", *more).code for more in ([], between, [], [])]
    assert codes == [130, 0, 0, 0]
    assert asked[2:] == [asked[0][5:]]
    assert list((untuned / f"{STATE}/tuning").glob("*.json")) == []

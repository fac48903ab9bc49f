"""The fastest honest kernel wins, and no planted fault does. The stand-in's default takes 10 ms."""

import pytest

from strata_setup.catalog.table import Case, Row
from strata_setup.tuner.builtin import measure
from tests.builtin import standin

only_hipblaslt = pytest.mark.parametrize("library", ["hipblaslt"])
only_rocblas = pytest.mark.parametrize("library", ["rocblas"])


def test_the_fastest_wins_with_the_times_of_warm_clocks(make_job, case, library, launches):
    [result] = measure(make_job("1:honest:8,2:honest:5.1,3:honest:5,4:honest:40"))
    assert (result.case, result.verdict, result.solution) == (case, "won", 3)
    assert (result.default_ms, result.best_ms, result.note) == (pytest.approx(10), pytest.approx(5), None)
    assert result.kernel == ("Standin_honest_3" if library == "hipblaslt" else None)
    assert [id_ for id_, *_ in launches()[:4]] == [0] * 4  # the stand-in is cold for three of them


def test_no_faulty_kernel_wins_and_the_note_names_each(make_job):
    faults = {
        "wrong": "gave a wrong result",
        "nan": "left values unwritten or not finite",
        "padding": "wrote outside its result",
        "odd": "was refused",
        "ragged": "gave a wrong result",
        "spill": "wrote outside its result at T=79",
        "refuse": "was refused",
    }
    planted = [f"{number}:{kind}:{number / 4}" for number, kind in enumerate(faults, 1)]
    [result] = measure(make_job(",".join(["90:honest:7", *planted, "91:honest:6", "92:greedy:1"])))
    assert (result.verdict, result.solution) == ("won", 91)
    told = {
        int(id_): part
        for part in result.note.split("; ")
        for id_ in part.replace(",", " ").split()
        if id_.isdigit()
    }
    for number, fault in enumerate(faults.values(), 1):
        assert fault in told[number]


def test_writes_around_the_result_are_seen_with_no_padding(make_job, case):
    [result] = measure(make_job("1:before:1,2:after:2,3:honest:3", cases=(case._replace(ldy=case.n),)))
    assert (result.solution, result.note) == (3, "solution 1, 2 wrote outside its result")


def test_a_kernel_that_writes_nothing_does_not_inherit_an_honest_output(make_job):
    [result] = measure(make_job("1:honest:5,2:idle:0"))
    assert (result.solution, result.note) == (1, "solution 2 left values unwritten or not finite")


def test_many_small_errors_fail_the_l2_gate(make_job, case):
    [result] = measure(make_job("1:biased:1", cases=(case._replace(k=1),)))  # each is within its own limit
    assert result.verdict == "none"
    assert "relative L2 error" in result.note


def test_one_bad_value_is_found_in_an_output_of_several_pieces(make_job, case):
    large = case._replace(n=96, k=16, ldy=72_000, t=400)  # it lies in the second of four
    [result] = measure(make_job("1:spike:20,2:honest:40", {"STANDIN_DEFAULT": "honest:50"}, cases=(large,)))
    assert result.solution == 2
    assert result.note.startswith("solution 1 gave a wrong result (largest error")


@only_hipblaslt
def test_inputs_longer_than_the_noise_and_tiny_shapes_pass_the_spot_check(make_job):
    cases = Case("f16", 1, 1, 1, 1), Case("bf16", 1, 7000, 1, 80), Case("f16", 80, 7000, 80, 1)
    results = measure(make_job("0:honest:25", {"STANDIN_DEFAULT": "honest:50"}, cases=cases))
    assert [(result.case, result.verdict, result.solution) for result in results] == [
        (case, "won", 0) for case in cases
    ]


@pytest.mark.parametrize(("kernels", "note"), [("none", "offers no solution"), ("1:wrong:1", "wrong result")])
def test_no_correct_candidate(make_job, kernels, note):
    [result] = measure(make_job(kernels))
    assert (result.verdict, result.solution) == ("none", None)
    assert note in result.note


@pytest.mark.parametrize("kernel", ["honest:11", "honest:10", "fading:2"])
def test_what_does_not_beat_the_default_in_the_confirmation_loses(make_job, library, kernel):
    [result] = measure(make_job(f"1:{kernel}", min_gain=1.0))
    assert result.verdict == "lost"
    assert result.solution == (1 if library == "hipblaslt" else None)  # only rocBLAS has `default` rows
    assert result.best_ms >= result.default_ms == pytest.approx(10)


@only_hipblaslt
def test_a_lost_case_carries_its_best_correct_solution(make_job):
    [result] = measure(make_job("1:honest:14,2:ragged:11,3:honest:12"))
    assert (result.verdict, result.solution, result.kernel) == ("lost", 3, "Standin_honest_3")


@only_hipblaslt
def test_a_leader_that_fades_gives_way_to_the_next(make_job):
    [result] = measure(make_job("1:fading:2,2:honest:6"))
    assert (result.verdict, result.solution) == ("won", 2)


@only_hipblaslt
@pytest.mark.parametrize(
    ("default", "kernel"),
    [
        ("honest:10", "honest:9.95"),  # by half a percent
        ("honest:0.005", "honest:0.0048"),  # by 4%, which are 0.2 microseconds
        ("jittery:10", "honest:10.5"),  # in the median, but only in some of the turns
        ("laborious:0.006", "honest:0.009"),  # only if the host's time is counted
    ],
)
def test_a_gain_within_the_noise_is_no_win(make_job, default, kernel):
    [result] = measure(make_job(f"1:{kernel}", {"STANDIN_DEFAULT": default}))
    assert (result.verdict, result.solution) == ("lost", 1)


@only_hipblaslt
def test_a_short_kernel_is_not_timed_by_its_slow_launch_call(make_job):
    [result] = measure(make_job("1:honest:0.009,2:laborious:0.006", {"STANDIN_DEFAULT": "honest:0.02"}))
    assert (result.verdict, result.solution) == ("won", 2)
    assert result.best_ms == pytest.approx(0.006, 0.01)


@only_hipblaslt
def test_one_disturbed_sample_does_not_leave_a_kernel_that_is_slower_than_the_default(make_job):
    [result] = measure(make_job("1:stumbling:9,2:honest:11"))
    assert (result.verdict, result.solution) == ("won", 1)


@only_hipblaslt
def test_a_leader_that_is_refused_in_the_comparison_is_disqualified(make_job):
    [result] = measure(make_job("1:quitting:1,2:honest:5"))
    assert result.solution == 2
    assert "solution 1 was refused" in result.note


def test_a_kernel_that_is_fast_only_with_cached_weights_loses(make_job):
    [result] = measure(make_job("1:cached:8,2:honest:5"))
    assert result.solution == 2


@only_hipblaslt
@pytest.mark.parametrize(("other_ms", "winner"), [(4.95, 2), (4.85, 1)])
def test_an_id_that_the_engine_has_a_fast_path_for_stays_unless_another_wins_by_more(
    make_job, case, other_ms, winner
):
    [result] = measure(make_job(f"1:honest:{other_ms},2:honest:5", fast_paths={case.shape: {2: 1.018}}))
    assert result.solution == winner


def test_only_rocblas_needs_the_minimum_gain(make_job, library):
    [result] = measure(make_job("1:honest:9.7"))
    assert (result.verdict, result.solution) == (("lost", None) if library == "rocblas" else ("won", 1))
    assert result.gain == pytest.approx(10 / 9.7, 1e-4)


def test_products_are_posed_as_the_engine_poses_them(make_job, library, launches):
    list(measure(make_job("7:honest:5")))
    posed = ("bf16", "f32", 24, 32, 28) if library == "hipblaslt" else ("f16", "f16", 24, 32, 56)
    assert {launch[1:6] for launch in launches()} == {posed}
    assert {t for id_, *_, t in launches() if id_ == 7} == {80, 79, 43, 17, 41}
    confirmation = [id_ for id_, *_, t in launches() if t == 80][-11:-1]
    assert confirmation == [0, 7, 7, 0, 0, 7, 7, 0, 0, 7]


@only_rocblas
def test_a_hopeless_kernel_runs_once_for_a_shape(make_job, case, launches):
    cases = case, case._replace(t=40)
    results = measure(make_job("-1086327703:honest:5,-9:honest:90", cases=cases))
    assert [result.solution for result in results] == [-1086327703] * 2
    assert [t for id_, *_, t in launches() if id_ == -9] == [80]


@only_hipblaslt
@pytest.mark.parametrize(
    ("default", "note"),
    [
        ("wrong", "result is wrong"),
        ("idle", "result is wrong"),
        ("nan", "not finite"),
        ("refuse", "was refused"),
    ],
)
def test_a_bad_default_is_no_reference(make_job, default, note):
    [result] = measure(make_job("1:wrong:1", {"STANDIN_DEFAULT": f"{default}:10"}))
    assert (result.verdict, result.solution) == ("skipped", None)
    assert note in result.note


def test_a_case_too_large_is_skipped_and_the_rest_go_on(make_job, case):
    cases = case, case._replace(n=12288, ldy=12288, t=16384), case._replace(k=1 << 30), case._replace(t=8)
    results = list(measure(make_job("1:honest:5", {"STANDIN_DEVICES": "gfx1100,,1024"}, cases=cases)))
    assert [result.verdict for result in results] == ["won", "skipped", "skipped", "won"]
    assert "too little VRAM" in results[1].note
    assert "1024 MiB are free" in results[1].note


def verify(make_job, case, kernels, ids, **fields):
    rows = tuple(Row(case._replace(t=case.t + 2 * number), id_) for number, id_ in enumerate(ids))
    return list(measure(make_job(kernels, cases=tuple(row.case for row in rows), verify=rows, **fields)))


def test_verify_judges_each_row_and_runs_nothing_else(make_job, case, launches):
    kernels = "1:unlisted:9.9,2:honest:20,3:wrong:1,4:refuse:1,5:fault:1,6:honest:1,7:greedy:1"
    results = verify(make_job, case, kernels, [1, 2, 3, 4, 5, 99, 7])
    assert [(result.verdict, result.solution) for result in results] == [
        ("won", 1),
        ("lost", 2),
        *[("none", None)] * 5,
    ]
    assert results[1].gain == pytest.approx(0.5)
    for result, why in zip(
        results[2:7], ["wrong", "refused", "crashed", "unknown id", "refused"], strict=True
    ):
        assert why in result.note
    assert 6 not in {id_ for id_, *_ in launches()}


@only_hipblaslt
def test_without_the_extensions_the_heuristic_serves(make_job, case, tmp_path):
    plain = standin.build(tmp_path, extensions=False)
    [result] = measure(make_job("1:odd:1,2:greedy:1,3:honest:5", libraries=plain))
    assert (result.solution, result.kernel) == (3, None)
    listed, unlisted = verify(make_job, case, "1:honest:5,2:unlisted:5", [1, 2], libraries=plain)
    assert (listed.verdict, unlisted.verdict) == ("won", "none")
    assert "unknown id to the heuristic" in unlisted.note

"""PR.md: a contribution in the sections of Strata's template for pull requests."""

import re
from collections.abc import Iterable, Iterator, Sequence

from strata_setup import __version__
from strata_setup.actions.tables.contribution import Contribution
from strata_setup.blas import HIPBLASLT
from strata_setup.catalog import shapes
from strata_setup.findings import counted
from strata_setup.host.paths import digest
from strata_setup.state.benchmarks import Benchmark, Comparison, Speed

UNKNOWN = "not known: please fill in"
_BORROWED = {
    "shipped": "a published table",
    "engine": "a published table",
    "carried": "a table that was carried from another build by kernel name",
}
_SEAL = "<!-- strata-setup exports over this file only while it is unchanged: "


def render(contributions: Sequence[Contribution]) -> bytes:
    subjects = " and ".join(f"{each.table.arch} with {_library(each)}" for each in contributions)
    blocks = [
        "## Title",
        f"[Engine] Add a GEMM tuning table for {subjects}",
        "## Summary",
        *map(_summary, contributions),
        "## What changed",
        "\n".join(
            f"- `terminal/tools/hip/{each.table.name}`, sha256 `{digest(each.data)}`"
            for each in contributions
        ),
        "In a flat checkout the folder is `tools/hip/`. For the two tables of `docs/AMD_HIP.md`:",
        _grid(("File", "Card, calibrated with", "Notes"), map(_file_row, contributions)),
        _grid(("Table", "Card, workload", "Prompt speed"), map(_speed_row, contributions)),
        "## Extra Notes",
        *(block for each in contributions for block in _notes(each)),
    ]
    return _sealed(("\n\n".join(blocks) + "\n\n").encode(errors="replace"))


def is_sealed(data: bytes) -> bool:
    """Whether it is a PR.md just as `render` made it."""
    return data == _sealed(data.rpartition(_SEAL.encode())[0])


def _sealed(text: bytes) -> bytes:
    return text + f"{_SEAL}{digest(text)[:16]} -->\n".encode()


def _summary(each: Contribution) -> str:
    table = each.table
    coverage = f"{len(shapes.covered(table))} of the engine's {len(shapes.engine_shapes(table.blas))} shapes"
    size = f"`{table.name}` has {counted(len(table.rows), 'row')}, and covers {coverage}."
    return f"{size} {_origin(each)} Prompt speed: {_gains(each.benchmark)}."


def _origin(each: Contribution) -> str:
    record, provenance = each.offer.record, each.offer.provenance
    if record and provenance == "tuned":
        when = f" on {record.tuned[:10]}" if record.tuned else ""
        details = f"card: {_plain(record.card)}; tuner: {_plain(each.setup.tuner)}"
        caveat = " That was on another build of the library than this one." if each.other_build else ""
        how = f"tuned{when} with `strata-setup tune-missing` ({details}).{caveat}"
        if not record.borrowed:
            return f"It was {how}"
        others = _BORROWED.get(record.borrowed, "a table whose tuning is " + UNKNOWN)
        return f"Only the rows with timings below were {how} The others are those of {others}."
    if record and provenance == "carried":
        return f"It was carried from {_plain(record.source)} by kernel name, and was not tuned on this build."
    if provenance in ("shipped", "engine"):
        return "It is a published table, and was not tuned on this machine."
    return f"How it was tuned is {UNKNOWN}."


def _file_row(each: Contribution) -> Sequence[str]:
    with_what = f"{_plain(each.setup.card)}; {_library(each)}"
    return (
        f"`{each.table.name}`",
        with_what,
        f"{counted(len(each.table.rows), 'row')}; {each.offer.provenance}",
    )


def _speed_row(each: Contribution) -> Sequence[str]:
    return f"`{each.table.name}`", _plain(each.setup.card), _gains(each.benchmark)


def _gains(benchmark: Benchmark | None) -> str:
    return "; ".join(map(_gain, benchmark.prompt)) if benchmark else "not run"


def _gain(prompt: Comparison) -> str:
    speeds = f"{prompt.plain.median:.0f} to {prompt.table.median:.0f} tok/s"
    return f"{speeds} at {prompt.tokens} tokens ({prompt.gain:.2f}x)"


def _notes(each: Contribution) -> Iterator[str]:
    yield f"### {each.table.name}"
    yield _grid(("Hardware and software", ""), _setup(each))
    yield _grid(("Check", "Result"), _checks(each))
    if each.proof:
        yield "The engine's log:"
        yield "\n".join(f"    {line}" for line in each.proof)
    if each.benchmark:
        yield from _speeds(each.benchmark)
    if each.timings:
        yield f"Kernel timings, for {len(each.timings)} of its {counted(len(each.table.rows), 'row')}:"
        yield _grid(("type N K ldy T", "id", "Default, ms", "Table, ms", "Gain"), _timings(each))


def _setup(each: Contribution) -> Iterator[Sequence[str]]:
    setup, benchmark = each.setup, each.benchmark
    yield "Card", f"{_plain(setup.card)} ({each.table.arch})"
    yield "CPU", _plain(setup.cpu)
    yield "RAM", _plain(setup.memory)
    yield "System", _plain(setup.system)
    yield "ROCm", _plain(setup.rocm)
    yield "Library", f"{_library(each)} ({each.table.version})"
    yield "Library build (size, and a digest of the file's ends)", _plain(setup.library_build)
    yield "Engine", _plain(setup.engine)
    yield "Model", _plain(setup.model)
    yield "Context", _plain(benchmark.context if benchmark else None)
    yield "KV type", UNKNOWN
    yield "strata-setup", __version__


def _checks(each: Contribution) -> Iterator[Sequence[str]]:
    benchmark = each.benchmark
    is_faster = benchmark and _is_faster(benchmark)
    decode = benchmark.decode if benchmark else None
    yield "Each id names a kernel of the right kind in this build", _result(each.ids == "fit", True)
    yield "Kernels timed against the library's default", _result(each.timings, True)
    yield "The engine's log says `tuning enabled`", _result(each.proof, True)
    yield "Prompts are read faster (`strata-setup bench`)", _result(benchmark, is_faster)
    yield "Decoding is no slower", _result(decode, decode and decode.verdict != "slower")
    if each.table.blas is HIPBLASLT:
        yield "`hip_prefill_hipblaslt_gemm`, verbose, with `fallbacks=0`", "Not run"
    yield "`tools/test_setup_amd.py` and `tools/test_setup_choices.py`", "Not run"


def _is_faster(benchmark: Benchmark) -> bool:
    verdicts = {each.verdict for each in benchmark.prompt}
    return "faster" in verdicts and "slower" not in verdicts


def _result(was_run: object, has_passed: object) -> str:
    if not was_run:
        return "Not run"
    return "Passed" if has_passed else "Failed"


def _speeds(benchmark: Benchmark) -> Iterator[str]:
    tables = "this table" if len(benchmark.conditions.tables) == 1 else "all the tables of this config"
    yield f"Tokens a second without and with {tables}, as median (range), on {benchmark.measured[:10]}:"
    rows = (
        (
            f"Prompt of {each.tokens} tokens" if each.tokens else "Decode",
            str(len(each.table.samples)),
            _spread(each.plain),
            _spread(each.table),
            f"{each.gain:.2f}x, {each.verdict}",
        )
        for each in (*benchmark.prompt, benchmark.decode)
        if each
    )
    yield _grid(("Workload", "Runs", "Without", "With", "Gain"), rows)


def _spread(speed: Speed) -> str:
    samples = speed.samples or [speed.median]
    return f"{speed.median:.1f} ({min(samples):.1f} to {max(samples):.1f})"


def _timings(each: Contribution) -> Iterator[Sequence[str]]:
    solutions = {row.case: row.solution for row in each.table.rows}
    for timing in each.timings:
        solution, default = solutions[timing.case], timing.default_ms or 0
        if solution is None:
            yield str(timing.case), "default", f"{default:.4f}", "", ""
        elif timing.best_ms:
            gain = f"{default / timing.best_ms:.2f}x"
            yield str(timing.case), str(solution), f"{default:.4f}", f"{timing.best_ms:.4f}", gain


def _library(each: Contribution) -> str:
    return each.table.blas.label(each.table.version)


def _grid(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _plain(value: object) -> str:
    """Text from a file, which must not turn into markup."""
    return " ".join(re.sub(r"[^\w .,:;()+/-]", " ", str(value or UNKNOWN)).split())

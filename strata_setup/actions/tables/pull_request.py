"""PR.md: a contribution in the sections of Strata's template for pull requests."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from strata_setup import __version__
from strata_setup.blas import HIPBLASLT
from strata_setup.catalog import shapes
from strata_setup.catalog.files import OTHER_BUILDS, TableFile
from strata_setup.catalog.names import ENDING
from strata_setup.catalog.table import Measurement, Table
from strata_setup.findings import counted
from strata_setup.host.paths import digest
from strata_setup.planner.cards import CardPlan
from strata_setup.state.results import Benchmark, Comparison, Speed

Published = Literal["same-build", "other-build"]  # what a published table of the same name is for
UNKNOWN = "not known: please fill in"
_BORROWED = {
    "shipped": "a published table",
    "engine": "a published table",
    "carried": "a table that was carried from another build by kernel name",
}
_SEAL = "<!-- strata-setup exports over this file only while it is unchanged: "


class Contribution(NamedTuple):
    """All that a pull request may tell of one table.

    No path, card id or comment of the user's goes into it.
    """

    card: CardPlan
    file: TableFile
    data: bytes  # as it is exported
    names: bytes | None  # its names file
    published: Published | None
    timings: Sequence[Measurement]  # of the kernels in its rows
    proof: Sequence[str]  # the log's lines that show it loaded
    # The rest describes the machine. None: not known.
    gpus: str
    cpu: str | None
    memory: str | None
    system: str | None
    rocm: str | None
    engine: str | None
    model: str | None
    tuner: str | None

    @property
    def table(self) -> Table:
        return self.file.parsed


def render(contributions: Sequence[Contribution]) -> bytes:
    verb = "Update the" if all(entry.published == "same-build" for entry in contributions) else "Add a"
    blocks = [
        "## Title",
        f"[Engine] {verb} GEMM tuning table for {' and '.join(map(_subject, contributions))}",
        "## Summary",
        *map(_summary, contributions),
        "## What changed",
        "\n".join(line for entry in contributions for line in _changes(entry)),
        "In a flat checkout the folder is `tools/hip/`. For the two tables of `docs/AMD_HIP.md`:",
        _grid(("File", "Card, calibrated with", "Notes"), map(_file_row, contributions)),
        _grid(("Table", "Card, workload", "Prompt speed"), map(_speed_row, contributions)),
        "## Extra Notes",
        *(block for entry in contributions for block in _notes(entry)),
    ]
    return _sealed(("\n\n".join(blocks) + "\n\n").encode(errors="replace"))


def is_sealed(data: bytes) -> bool:
    """Tell whether it is a PR.md just as `render` made it."""
    return data == _sealed(data.rpartition(_SEAL.encode())[0])


def _sealed(text: bytes) -> bytes:
    return text + f"{_SEAL}{digest(text)[:16]} -->\n".encode()


def _subject(entry: Contribution) -> str:
    return (
        f"{entry.table.arch} with {'another build of ' * (entry.published == 'other-build')}{_library(entry)}"
    )


def _changes(entry: Contribution) -> Iterator[str]:
    name, folder = (
        entry.table.name,
        "terminal/tools/hip" + f"/{OTHER_BUILDS}" * (entry.published == "other-build"),
    )
    yield f"- `{folder}/{name}`, sha256 `{digest(entry.data)}`"
    if entry.published == "other-build":
        yield (
            "  The published table of that name is for another build of this version, and must stay: the two "
            "builds give their kernels different ids."
        )
    elif entry.published:
        yield "  It replaces the published table of that name."
    if entry.names:
        yield f"- `{folder}/{name.removesuffix('.txt')}{ENDING}`, sha256 `{digest(entry.names)}`"
        yield "  It names each id's kernel, for carrying to other builds. The engine does not read it."


def _summary(entry: Contribution) -> str:
    table = entry.table
    model = entry.card.model if entry.card.model.is_known else shapes.model_of(table)
    coverage = f"{len(model.covered_by(table))} of the engine's {len(model.shapes(table.blas))} shapes"
    coverage += f" for {model.name}"
    size = f"`{table.name}` has {counted(len(table.rows), 'row')}, and covers {coverage}."
    return f"{size} {_origin(entry)} Prompt speed: {_gains(entry.card.benchmark)}."


def _origin(entry: Contribution) -> str:
    record, provenance = entry.file.record, entry.file.provenance
    if record and provenance == "tuned":
        when = f" on {record.tuned[:10]}" if record.tuned else ""
        details = f"card: {_plain(record.card)}; tuner: {_plain(entry.tuner)}"
        caveat = " That was on another build of the library than this one." if entry.card.other_build else ""
        how = f"tuned{when} with `strata-setup tune-missing` ({details}).{caveat}"
        if not record.borrowed:
            return f"It was {how}"
        others = _BORROWED.get(record.borrowed, "a table whose tuning is " + UNKNOWN)
        return f"Only the rows with timings below were {how} The others are those of {others}."
    if record and provenance == "carried":
        means = "inferred kernel names" if record.by_inference else "kernel name"
        return f"It was carried from {_plain(record.source)} by {means}, and was not tuned on this build."
    if provenance in ("shipped", "engine"):
        return "It is a published table, and was not tuned on this machine."
    return f"How it was tuned is {UNKNOWN}."


def _file_row(entry: Contribution) -> Sequence[str]:
    with_what = f"{_plain(entry.gpus)}; {_library(entry)}"
    return (
        f"`{entry.table.name}`",
        with_what,
        f"{counted(len(entry.table.rows), 'row')}; {entry.file.provenance}",
    )


def _speed_row(entry: Contribution) -> Sequence[str]:
    return f"`{entry.table.name}`", _plain(entry.gpus), _gains(entry.card.benchmark)


def _gains(benchmark: Benchmark | None) -> str:
    return "; ".join(map(_gain, benchmark.prompt)) if benchmark else "not run"


def _gain(prompt: Comparison) -> str:
    speeds = f"{prompt.plain.median:.0f} to {prompt.table.median:.0f} tok/s"
    return f"{speeds} at {prompt.tokens} tokens ({prompt.gain:.2f}x)"


def _notes(entry: Contribution) -> Iterator[str]:
    yield f"### {entry.table.name}"
    yield _grid(("Hardware and software", ""), _setup(entry))
    yield _grid(("Check", "Result"), _checks(entry))
    if entry.proof:
        yield "The engine's log:"
        yield "\n".join(f"    {line}" for line in entry.proof)
    if entry.card.benchmark:
        yield from _speeds(entry.card.benchmark)
    if entry.timings:
        yield f"Kernel timings, for {len(entry.timings)} of its {counted(len(entry.table.rows), 'row')}:"
        yield _grid(("type N K ldy T", "id", "Default, ms", "Table, ms", "Gain"), _timings(entry))


def _setup(entry: Contribution) -> Iterator[Sequence[str]]:
    benchmark = entry.card.benchmark
    yield "Card", f"{_plain(entry.gpus)} ({entry.table.arch})"
    yield "CPU", _plain(entry.cpu)
    yield "RAM", _plain(entry.memory)
    yield "System", _plain(entry.system)
    yield "ROCm", _plain(entry.rocm)
    yield "Library", f"{_library(entry)} ({entry.table.version})"
    yield "Library build (size, and a digest of the file's ends)", _plain(entry.card.library.identity)
    yield "Engine", _plain(entry.engine)
    yield "Model", _plain(entry.model)
    yield "Context", _plain(benchmark.context if benchmark else None)
    yield "KV type", UNKNOWN
    yield "strata-setup", __version__


def _checks(entry: Contribution) -> Iterator[Sequence[str]]:
    benchmark = entry.card.benchmark
    is_faster = benchmark and _is_faster(benchmark)
    decode = benchmark.decode if benchmark else None
    yield "Each id names a kernel of the right kind in this build", _result(entry.card.ids == "fit", True)
    yield "Kernels timed against the library's default", _result(entry.timings, True)
    yield "The engine's log says `tuning enabled`", _result(entry.proof, True)
    yield "Prompts are read faster (`strata-setup bench`)", _result(benchmark, is_faster)
    yield "Decoding is no slower", _result(decode, decode and decode.verdict != "slower")
    if entry.table.blas is HIPBLASLT:
        yield "`hip_prefill_hipblaslt_gemm`, verbose, with `fallbacks=0`", "Not run"
    yield "`tools/test_setup_amd.py` and `tools/test_setup_choices.py`", "Not run"


def _is_faster(benchmark: Benchmark) -> bool:
    verdicts = {prompt.verdict for prompt in benchmark.prompt}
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
            f"Prompt of {row.tokens} tokens" if row.tokens else "Decode",
            str(len(row.table.samples)),
            _spread(row.plain),
            _spread(row.table),
            f"{row.gain:.2f}x, {row.verdict}",
        )
        for row in (*benchmark.prompt, benchmark.decode)
        if row
    )
    yield _grid(("Workload", "Runs", "Without", "With", "Gain"), rows)


def _spread(speed: Speed) -> str:
    samples = speed.samples or [speed.median]
    return f"{speed.median:.1f} ({min(samples):.1f} to {max(samples):.1f})"


def _timings(entry: Contribution) -> Iterator[Sequence[str]]:
    solutions = {row.case: row.solution for row in entry.table.rows}
    for timing in entry.timings:
        solution, default = solutions[timing.case], timing.default_ms or 0
        if solution is None:
            yield str(timing.case), "default", f"{default:.4f}", "", ""
        elif timing.best_ms:
            gain = f"{default / timing.best_ms:.2f}x"
            yield str(timing.case), str(solution), f"{default:.4f}", f"{timing.best_ms:.4f}", gain


def _library(entry: Contribution) -> str:
    return entry.table.blas.label(entry.table.version)


def _grid(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _plain(value: object) -> str:
    """Strip text from a file of all that could turn into markup."""
    return " ".join(re.sub(r"[^\w .,:;()+/-]", " ", str(value or UNKNOWN)).split())

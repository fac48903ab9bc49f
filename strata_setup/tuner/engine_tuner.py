"""Driving Strata's own `tune_hipblaslt` and `tune_rocblas`.

They write their table only at the end, so we follow what they print, and a run that dies keeps its cases.
They also exit 0 with no rows, and keep a winner that is slower than the default.
"""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from strata_setup.catalog.table import BadTable, Case, Measurement, Row, parse, parse_case
from strata_setup.errors import SetupError
from strata_setup.host.paths import MAX_FILE
from strata_setup.host.process import Child, ChildFailed
from strata_setup.tuner.cases import case_argument
from strata_setup.tuner.job import NOISE_GAIN, Job, WrongTarget
from strata_setup.writer.files import scratch_folder

CASE_TIME_LIMIT = 600.0
_TRY_BUILTIN = "try --tuner builtin"

Fields = Mapping[str, Any]


def measure(program: str, job: Job) -> Iterator[Measurement]:
    """Run one of the engine's tuners, and yield each case as it ends."""
    with scratch_folder() as folder:
        output = os.path.join(folder, "table.txt")
        argv = [program, "--tuning-out", output]
        argv += [word for case in job.cases for word in ("--case", case_argument(case))]
        argv += ["--min-gain", str(job.min_gain)] if job.library.default_rows else []
        transcript = Transcript(job)
        try:
            with Child(argv, job.env, cwd=folder, terminal=True) as child:
                while measurement := _next_measurement(child, transcript):
                    yield measurement
                child.finish()
        except ChildFailed as failure:
            fix = "run again to go on from here; --tuner builtin survives kernels that crash or hang"
            raise SetupError(str(failure), fix) from failure
        rows = _written_rows(output, job)
    for case in dict.fromkeys([*job.cases, *rows]):
        if measurement := transcript.correct(case, rows.get(case)):
            yield measurement


class _Candidate(NamedTuple):
    solution: int | None
    ms: float | None
    kernel: str | None


@dataclass
class _Heard:
    """What the tuner has said of one case."""

    default_ms: float | None = None
    candidates: list[_Candidate] = field(default_factory=list)  # that were timed, and not rejected
    best: _Candidate | None = None  # the tuner's choice, which has no solution if it keeps the default
    told: Measurement | None = None


class Transcript:
    """What a tuner prints: lines of a word and `key=value` fields."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._confirmed = False
        self._heard: dict[Case, _Heard] = defaultdict(_Heard)

    def hear(self, line: str) -> Measurement | None:
        """Return a measurement if this line ends a case on the right card and library, or adds to one."""
        word, fields = _split(line)
        if word == "meta":
            version = fields.get(f"{self._job.library}_version", "an unnamed version")
            self._job.confirm(fields.get("device_arch", "").partition(":")[0], version)
            self._confirmed = True
        try:
            case = parse_case([str(fields[key]) for key in ("dtype", "N", "K", "ldy", "T")])
        except (KeyError, BadTable):
            return None
        if case not in self._job.cases:
            return None
        ends_the_case = self._note(self._heard[case], word, fields)
        return self._news(case) if ends_the_case and self._confirmed else None

    def correct(self, case: Case, row: Row | None) -> Measurement | None:
        """Give the table that the tuner wrote the last word.

        Return a measurement if that changes anything.
        """
        heard = self._heard[case]
        chosen = heard.best.solution if heard.best else None
        if row is None:
            if chosen is not None:
                heard.best = None
        elif heard.best is None or chosen != row.solution:
            timed = [tried for tried in heard.candidates if tried.solution == row.solution]
            heard.best = timed[0] if timed else _Candidate(row.solution, ms=None, kernel=None)
        return self._news(case)

    def _note(self, heard: _Heard, word: str, fields: Fields) -> bool:
        """Keep what a line says, and tell whether it ends its case."""
        candidate = self._candidate(fields)
        heard.default_ms = _time(fields.get("default_ms")) or heard.default_ms
        if word == "case":
            heard.default_ms = heard.default_ms or candidate.ms
        elif word == "lt":
            heard.candidates.append(candidate)
        elif word == "lt_reject":
            rejected = candidate.solution
            if rejected is None and heard.candidates:  # it may be the one that was just timed
                rejected = heard.candidates[-1].solution
            heard.candidates = [tried for tried in heard.candidates if tried.solution != rejected]
        elif word in ("best", "lt_best", "best_json", "keep_default"):
            heard.best = candidate
            return True
        return word == "no_solutions" or (word == "lt_unsupported" and "heuristic_index" not in fields)

    def _candidate(self, fields: Fields) -> _Candidate:
        # In hipBLASLt's lines, `solution` is a name.
        solution = _solution(fields.get("solution_id", fields.get("solution")), self._job)
        kernel = fields.get("kernel_name", fields.get("kernel"))
        ms = _time(fields.get("ms", fields.get("mean_ms")))
        return _Candidate(solution, ms, str(kernel) if kernel else None)

    def _news(self, case: Case) -> Measurement | None:
        heard = self._heard[case]
        before, heard.told = heard.told, self._measurement(case, heard)
        return None if heard.told == before else heard.told

    def _measurement(self, case: Case, heard: _Heard) -> Measurement:
        default_ms = heard.default_ms
        if heard.best is None:
            return Measurement(case, "none", default_ms=default_ms, note="the tuner found no valid solution")
        if heard.best.solution is None:
            return Measurement(case, "lost", default_ms=default_ms, best_ms=heard.best.ms)

        def ms_in_the_engine(candidate: _Candidate) -> float:
            assert candidate.ms and candidate.solution is not None
            return candidate.ms / self._job.bonus(case, candidate.solution)

        best, won = heard.best, True
        if best.ms:
            favoured = [tried for tried in heard.candidates if self._has_a_bonus(case, tried)]
            best = min([best, *favoured], key=ms_in_the_engine)
            won = not default_ms or default_ms >= NOISE_GAIN * ms_in_the_engine(best)
        return Measurement(case, "won" if won else "lost", best.solution, default_ms, best.ms, best.kernel)

    def _has_a_bonus(self, case: Case, candidate: _Candidate) -> bool:
        if candidate.solution is None or candidate.ms is None:
            return False
        return self._job.bonus(case, candidate.solution) > 1


def _next_measurement(child: Child, transcript: Transcript) -> Measurement | None:
    for line in child.lines(CASE_TIME_LIMIT):
        if measurement := transcript.hear(line):
            return measurement
    return None


def _split(line: str) -> tuple[str, Fields]:
    if line.startswith("best_json={"):
        try:
            return "best_json", dict(json.loads(line.partition("=")[2]))
        except ValueError:
            return "", {}
    fields = {"dtype": "f16o"}  # rocBLAS's lines name no type
    fields.update(re.findall(r"(?<!\S)(\w+)=(\S+)", line))
    # keep_default T=2048 N=10240 K=2560 ldy=10240 (164 solutions; best 7.2500 ms vs default 7.3467)
    if best := re.search(r"; best (\S+) ms", line):
        fields["ms"] = best[1]
    return line.split()[0], fields


def _solution(value: object, job: Job) -> int | None:
    valid = re.fullmatch(r"-?[0-9]{1,10}" if job.library.signed_ids else r"[0-9]{1,10}", str(value))
    return int(valid[0]) if valid and abs(int(valid[0])) < 2**31 else None


def _time(value: Any) -> float | None:
    try:
        return float(value) if 0 < float(value) < float("inf") else None
    except (TypeError, ValueError):
        return None


def _written_rows(output: str, job: Job) -> dict[Case, Row]:
    if not os.path.isfile(output):  # opening a FIFO would wait for ever
        raise WrongTarget("the tuner ended without writing a table", _TRY_BUILTIN)
    try:
        with open(output, "rb") as file:
            table = parse(file.read(MAX_FILE))
    except OSError as error:
        raise SetupError(f"cannot read the tuner's table: {error.strerror}", _TRY_BUILTIN) from None
    except BadTable as cause:
        raise WrongTarget(f"the engine would refuse the tuner's table: {cause}", _TRY_BUILTIN) from None
    if table.blas is not job.library:
        raise WrongTarget(f"the tuner made a {table.blas} table, but {job.arch} needs one for {job.library}")
    job.confirm(table.arch, table.version)
    return {row.case: row for row in table.rows}

"""Driving Strata's own `tune_hipblaslt` and `tune_rocblas`.

They write their table only at the end, so we follow what they print, and a run that dies keeps its cases.
They also exit 0 with no rows, and keep a winner that is slower than the default.
"""

import json
import os
import re
import tempfile
from collections.abc import Iterator
from typing import Any

from strata_setup.catalog.table import Case, Refusal, Row, parse, parse_case
from strata_setup.errors import SetupError
from strata_setup.host.child import Child, ChildFailed
from strata_setup.host.paths import MAX_FILE
from strata_setup.tuner.cases import case_argument
from strata_setup.tuner.job import Job, Measurement, WrongTarget

CASE_TIME_LIMIT = 600.0


def measure(program: str, job: Job) -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory(prefix="strata-setup-") as folder:
        output = os.path.join(folder, "table.txt")
        argv = [program, "--tuning-out", output]
        argv += [word for case in job.cases for word in ("--case", case_argument(case))]
        argv += ["--min-gain", str(job.min_gain)] if job.library.default_rows else []
        transcript = Transcript(job)
        try:
            with Child(argv, job.env, cwd=folder, terminal=True) as child:
                while heard := next(filter(None, map(transcript.hear, child.lines(CASE_TIME_LIMIT))), None):
                    yield heard
                child.finish()
        except ChildFailed as failure:
            fix = "run again to go on from here; --tuner builtin survives kernels that crash or hang"
            raise SetupError(str(failure), fix) from failure
        rows = _written_rows(output, job)
    for case in dict.fromkeys([*job.cases, *rows]):  # the file has the last word
        solution = rows[case].solution if case in rows else None
        if case not in transcript.done or transcript.done[case].solution != solution:
            yield transcript.measurement(case, solution, measured=case in rows)


class Transcript:
    """What a tuner prints: lines of a word and `key=value` fields."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._confirmed = False
        self._facts: dict[Case, dict[str, Any]] = {}
        self.done: dict[Case, Measurement] = {}

    def hear(self, line: str) -> Measurement | None:
        """A measurement, if this line ends a case on the right card and library."""
        word, fields = _split(line)
        if word == "meta":
            version = fields.get(f"{self._job.library}_version", "an unnamed version")
            self._job.confirm(fields.get("device_arch", "").partition(":")[0], version)
            self._confirmed = True
        try:
            case = parse_case([str(fields[key]) for key in ("dtype", "N", "K", "ldy", "T")])
        except (KeyError, Refusal):
            return None
        if case not in self._job.cases:
            return None
        facts = self._facts.setdefault(case, {})
        solution = None
        if word == "case":
            facts["default_ms"] = fields.get("default_ms") or fields.get("mean_ms")
            return None
        if word in ("best", "lt_best", "best_json"):
            facts |= {
                key: fields[key] for key in ("ms", "mean_ms", "default_ms", "kernel_name") if key in fields
            }
            solution = _solution(fields.get("solution", fields.get("solution_id")), self._job)
        elif word == "keep_default":
            # keep_default T=2048 N=10240 K=2560 ldy=10240 (164 solutions; best 7.2500 ms vs default 7.3467)
            facts["ms"] = next(iter(re.findall(r"best (\S+) ms", line)), None)
        elif word != "no_solutions" and (word != "lt_unsupported" or "heuristic_index" in fields):
            return None
        if not self._confirmed:
            return None
        self.done[case] = self.measurement(case, solution, measured=word == "keep_default")
        return self.done[case]

    def measurement(self, case: Case, solution: int | None, measured: bool) -> Measurement:
        facts = self._facts.get(case, {})
        default, best = _time(facts.get("default_ms")), _time(facts.get("ms", facts.get("mean_ms")))
        if solution is None:
            note = None if measured else "the tuner found no valid solution"
            return Measurement(case, "lost" if measured else "none", None, default, best, note=note)
        slower = default is not None and best is not None and best >= default
        kernel = facts.get("kernel_name")
        return Measurement(case, "lost" if slower else "won", solution, default, best, kernel and str(kernel))


def _split(line: str) -> tuple[str, dict[str, Any]]:
    if line.startswith("best_json={"):
        try:
            return "best_json", dict(json.loads(line.partition("=")[2]))
        except ValueError:
            return "", {}
    # rocBLAS's lines name no type.
    return line.split()[0], {"dtype": "f16o"} | dict(re.findall(r"(?<!\S)(\w+)=(\S+)", line))


def _solution(value: object, job: Job) -> int | None:
    valid = re.fullmatch(r"-?[0-9]{1,10}" if job.library.signed_ids else r"[0-9]{1,10}", str(value))
    return int(valid[0]) if valid and abs(int(valid[0])) < 2**31 else None


def _time(value: Any) -> float | None:
    try:
        return float(value) if 0 < float(value) < float("inf") else None
    except (TypeError, ValueError):
        return None


def _written_rows(output: str, job: Job) -> dict[Case, Row]:
    try:
        with open(output, "rb") as file:
            table = parse(file.read(MAX_FILE))
    except FileNotFoundError:
        raise WrongTarget("the tuner ended without writing a table", "try --tuner builtin") from None
    except Refusal as cause:
        raise WrongTarget(
            f"the engine would refuse the tuner's table: {cause}", "try --tuner builtin"
        ) from None
    if table.blas is not job.library:
        raise WrongTarget(f"the tuner made a {table.blas} table, but {job.arch} needs one for {job.library}")
    job.confirm(table.arch, table.version)
    return {row.case: row for row in table.rows}

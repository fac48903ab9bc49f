"""Show where the worker's time goes on an NVIDIA GPU, in the first pass and in the wide search.

python -m benchmarks.tuner.profiler
"""

import json
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.tuner.programs import CATALOGUE_SEED, compile_programs, make_job, write_catalogue
from strata_setup.blas import HIPBLASLT
from strata_setup.tuner.builtin import measure
from strata_setup.tuner.builtin.protocol import Assignment
from strata_setup.tuner.job import Job


def profile(name: str, job: Job, output: Path) -> None:
    worker = [sys.executable, "-m", "benchmarks.tuner.timed_worker", str(output)]
    assignment = pickle.dumps(Assignment(job, banned={}, widened=set(), deadline=None))
    env = {**job.env, "OPENBLAS_NUM_THREADS": "1"}
    start = time.monotonic()
    subprocess.run(worker, input=assignment, env=env, stdout=subprocess.DEVNULL, check=True)
    end = time.monotonic()
    told = json.loads(output.read_text())
    seconds = {"starting Python, and imports": told["start"] - start, **told["seconds"]}
    seconds["ending the process"] = end - told["end"]
    print(f"{name}: {end - start:.2f} s")
    for activity, spent in seconds.items():
        print(f"{spent:8.2f}  {activity}")


def main(folder: Path) -> None:
    compile_programs(folder)
    write_catalogue(folder, CATALOGUE_SEED)
    narrow = make_job(folder, HIPBLASLT, wide=False)
    list(measure(narrow))  # brings the libraries into the page cache
    profile("first pass", narrow, folder / "profile")
    profile("both passes", make_job(folder, HIPBLASLT, wide=True), folder / "profile")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))

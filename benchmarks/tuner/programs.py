"""Build the adapter and the programs around it, and run them."""

import ctypes
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from strata_setup.blas import Blas
from strata_setup.catalog.shapes import USUAL_MODEL
from strata_setup.tuner.cases import heaviest_first
from strata_setup.tuner.job import Job
from strata_setup.tuner.workload import count_calls

HERE = Path(__file__).parent
PROGRAMS = "baseline", "catalogue", "judge", "replay"
CATALOGUE_SEED = 5489  # the default of C++'s generator
CATALOGUE_SIZE = 500  # kernels of each type, beside the heuristic's


def compile_programs(folder: Path) -> None:
    includes, libraries = [f"-I{folder}"], ["-l:libcublas.so.13", "-l:libcublasLt.so.13"]
    for wheel in (Path(entry, "nvidia", "cu13") for entry in sys.path):
        if (wheel / "include" / "cublasLt.h").exists():
            includes.append(f"-I{wheel}/include")
            libraries += [f"-L{wheel}/lib", f"-Xlinker=-rpath={wheel}/lib"]
    # Only the names of cuBLASLt's enumerators tell the size of each tile.
    header = subprocess.check_output(["nvcc", "-E", HERE / "baseline.cu", *includes], text=True)
    tiles = re.findall(r"CUBLASLT_MATMUL_TILE_(\d+x\d+) *= *(\d+)", header)
    (folder / "tiles.inc").write_text("".join(f'{{{number}, "{size}"}},\n' for size, number in tiles))

    def compile_(name: str, output: str, *more: str | Path) -> None:
        flags = "-O3", "-std=c++17", *includes, *libraries
        subprocess.run(["nvcc", HERE / f"{name}.cu", *more, *flags, "-o", folder / output], check=True)

    compile_("adapter", "adapter.so", "-shared", "-Xcompiler=-fPIC", "-Xlinker=-soname=adapter.so")
    linking = folder / "adapter.so", "-Xlinker=-rpath=$ORIGIN"
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: compile_(name, name, *linking), PROGRAMS))


def write_catalogue(folder: Path, seed: int) -> None:
    subprocess.run([folder / "catalogue", folder / "kernels", str(CATALOGUE_SIZE), str(seed)], check=True)


def make_job(folder: Path, library: Blas, *, wide: bool) -> Job:
    """Return a job of the default cases. A `wide` one is offered the catalogue, and all the time it wants."""
    adapter, version = str(folder / "adapter.so"), ctypes.c_int()
    ctypes.CDLL(adapter).hipblasLtGetVersion(None, ctypes.byref(version))
    libraries = dict.fromkeys(("amdhip64", "hipblaslt", "rocblas"), adapter)
    cases = heaviest_first(USUAL_MODEL.cases[library])
    job = Job(library, "cuda", str(version.value), cases, dict(os.environ), libraries)
    job = job._replace(calls=count_calls(cases, job.arch, {}, has_gfx11_defaults=False))
    if wide:
        return job._replace(env={**job.env, "CATALOGUE": str(folder / "kernels")}, budget=600)
    return job


def ask(program: Path, lines: Iterable[object], env: Mapping[str, str]) -> list[str]:
    text = "".join(f"{line}\n" for line in lines)
    return subprocess.check_output([program], input=text, text=True, env=env).splitlines()

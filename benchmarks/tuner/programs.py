"""Builds the adapter and the programs around it, and runs them."""

import ctypes
import os
import subprocess
import sys
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from strata_setup.blas import Blas
from strata_setup.catalog.shapes import USUAL_MODEL
from strata_setup.tuner.cases import heaviest_first
from strata_setup.tuner.job import Job

HERE = Path(__file__).parent


def build(folder: Path, candidates: int) -> None:
    """`folder` also gets a catalogue with so many kernels of each type."""
    flags = ["-O3", "-std=c++17", "-l:libcublas.so.13", "-l:libcublasLt.so.13"]
    for wheel in (Path(entry, "nvidia", "cu13") for entry in sys.path):
        if (wheel / "include" / "cublasLt.h").exists():
            flags += [f"-I{wheel}/include", f"-L{wheel}/lib", f"-Xlinker=-rpath={wheel}/lib"]

    def compile_(name: str, output: str, *more: str | Path) -> None:
        subprocess.run(["nvcc", HERE / f"{name}.cu", *more, *flags, "-o", folder / output], check=True)

    compile_("adapter", "adapter.so", "-shared", "-Xcompiler=-fPIC")
    programs = "baseline", "catalogue", "judge"
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: compile_(name, name, folder / "adapter.so"), programs))
    subprocess.run([folder / "catalogue", folder / "kernels", str(candidates)], check=True)


def make_job(folder: Path, library: Blas, *, wide: bool) -> Job:
    """The default cases. Only a `wide` job is offered the catalogue, and has all the time that it wants."""
    adapter, version = str(folder / "adapter.so"), ctypes.c_int()
    ctypes.CDLL(adapter).hipblasLtGetVersion(None, ctypes.byref(version))
    libraries = dict.fromkeys(("amdhip64", "hipblaslt", "rocblas"), adapter)
    job = Job(
        library,
        "cuda",
        str(version.value),
        heaviest_first(USUAL_MODEL.cases[library]),
        dict(os.environ),
        libraries,
    )
    if wide:
        return job._replace(env={**job.env, "CATALOGUE": str(folder / "kernels")}, budget=600)
    return job


def ask(program: Path, lines: Iterable[object], env: Mapping[str, str]) -> list[str]:
    text = "".join(f"{line}\n" for line in lines)
    return subprocess.check_output([program], input=text, text=True, env=env).splitlines()

"""Lays out a ROCm install: Debian's real hipBLASLt and rocBLAS, over the thin HIP runtime."""

import re
import shlex
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

SOURCES = Path(__file__).with_name("src")
DEBIAN_LIB = "usr/lib/x86_64-linux-gnu"


def build(debian, prefix):
    """`prefix` gets `lib` and `include` as any ROCm has them, and `oracle`, `python` and `run` in `bin`."""
    real, lib = debian / DEBIAN_LIB, prefix / "lib"
    lib.mkdir(parents=True)
    (prefix / "bin").mkdir()
    (prefix / "bin/run").symlink_to(debian / "run")
    (prefix / "include").symlink_to(debian / "usr/include")
    for library in "hipblaslt", "rocblas":
        file = soname(real, library)
        (lib / file.name).symlink_to(file)
    (lib / "hipblaslt").symlink_to(real / "hipblaslt")
    _add_rocblas_kernels(real, lib)
    _compile(debian, prefix)
    _add_python(debian, prefix)


def soname(folder, library):
    [file] = [file for file in folder.glob(f"lib{library}.so.*") if len(file.suffixes) == 2]
    return file


def _add_rocblas_kernels(real, lib):
    """rocBLAS opens a code object for each index file. The unpacked packages have none; empty ones do."""
    [source] = real.glob("rocblas/**/library")
    target = lib / source.relative_to(real)
    target.mkdir(parents=True)
    archs = [index.stem.rpartition("_")[2] for index in source.glob("TensileLibrary_lazy_*.dat")]
    for arch in archs:
        (target / f"Kernels.so-000-{arch}.hsaco").touch()
    for index in source.glob("*.dat"):
        (target / index.name).symlink_to(index)
        endings = [f"_{arch}.hsaco" for arch in archs] if index.stem.endswith("_fallback") else [".co"]
        for ending in endings:
            (target / f"{index.stem}{ending}").touch()


def _compile(debian, prefix):
    real, lib = debian / DEBIAN_LIB, prefix / "lib"
    name = soname(real, "amdhip64").name
    versions, stubs = _write_imports(real, prefix)
    compiler = ["g++", "-std=c++20", "-Wall", "-D__HIP_PLATFORM_AMD__", "-isystem", prefix / "include"]
    runtime = [SOURCES / "runtime.cpp", stubs, "-O2", "-fopenmp-simd", "-shared", "-fPIC"]
    runtime += [f"-Wl,-soname,{name},--version-script={versions}", "-o", lib / name]
    oracle = [SOURCES / "oracle.cpp", "-Wno-deprecated-declarations", f"-L{real}", "-lhipblaslt", "-lrocblas"]
    oracle += ["-Wl,--unresolved-symbols=ignore-in-shared-libs", "-o", prefix / "bin/oracle"]
    for arguments in runtime, oracle:
        subprocess.run([*compiler, *arguments], check=True)


def _write_imports(real, folder):
    """A version script and stubs for all that the libraries import from HIP, which they bind as they load.

    A stub gives way to the function of `runtime.cpp`. Where there is none, it aborts by name.
    """
    libraries = soname(real, "hipblaslt"), soname(real, "rocblas")
    listing = subprocess.check_output(["nm", "--dynamic", "--undefined-only", *libraries], text=True)
    imports = dict(re.findall(r"(\w+)@(hip_[\d.]+)", listing))
    script = defaultdict(str)
    code = ["#include <stdio.h>", "#include <stdlib.h>"]
    for name, version in imports.items():
        script[version] += f"{name}; "
        body = f'fputs("thin HIP: {name} is not implemented\\n", stderr); abort();'
        code.append(f'extern "C" __attribute__((weak)) void {name}() {{ {body} }}')
    versions, stubs = folder / "versions.map", folder / "stubs.cpp"
    versions.write_text("\n".join(f"{version} {{ {names}}};" for version, names in script.items()))
    stubs.write_text("\n".join(code))
    return versions, stubs


def _add_python(debian, prefix):
    """The libraries need the C library that Debian's `run` brings, so Python starts through that.

    As a virtual environment's interpreter, this script is `sys.executable`, and so starts the children too.
    """
    interpreter = Path(sys.executable).resolve()
    (prefix / "pyvenv.cfg").write_text(f"home = {interpreter.parent}\n")
    run, real = shlex.quote(str(debian / "run")), shlex.quote(str(interpreter))
    python = prefix / "bin/python"
    python.write_text(f'#!/bin/sh\nexec {run} --argv0 "$0" {real} "$@"\n')
    python.chmod(0o755)

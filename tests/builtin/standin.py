"""Builds a stand-in for HIP, hipBLASLt and rocBLAS against the real headers. No GPU is involved.

It really multiplies, on the CPU, so keep cases small (N * K * T up to about a million). Its events read a
simulated clock that each launch advances by the kernel's planted cost, so timings are exact. The clock runs
cold, at half speed, for the first 50 ms of a process.

These variables steer it:

STANDIN_DEVICES            `ARCH[,NAME[,MIB[,INTEGRATED[,BUS]]]]`, joined by `;`. Default `gfx1100`; `none`
                           for no device. NAME defaults to `Stand-in ARCH`, MIB to 16384, INTEGRATED to 0
                           and BUS (decimal) to 3, 4, ... A number in HIP_VISIBLE_DEVICES keeps that device.
STANDIN_HIPBLASLT_VERSION  Default `100202`.
STANDIN_ROCBLAS_VERSION    Default `5.2.0.dabb6df2b9`.
STANDIN_KERNELS            `ID:KIND:MS`, joined by `,`, in the order in which both libraries list them; `none`
                           for no kernel. Default `101:honest:8,102:wrong:1,103:honest:5,104:honest:12`.
                           A fourth field, such as `64x64`, is a tile for the kernel's name.
STANDIN_DEFAULT            `KIND:MS` of rocBLAS's default kernel. Default `honest:10`.
STANDIN_TOKENS             With it, MS is the cost at so many tokens, and in proportion at other counts.
STANDIN_FATAL_T            A token count at which every kernel aborts, the default too.
STANDIN_LAST_WORDS         The number of lines that an `abort` kernel prints after the cause.
STANDIN_LOG                A file that gets a line for each launch: `ID INPUT OUTPUT N K LDC T`.

KIND is one of:

honest     right, and rounds a little differently from the default
wrong      every value is off by 1%
biased     every value is off by 0.001: at K = 1, too much only for the relative L2
spike      one value in the middle is off, by too little for the relative L2 of a large result
nan        one value is not a number
padding    also writes below row N, or behind the result where there is no padding
before     also writes in front of the result
after      also writes behind the result
idle       writes nothing
odd        refuses an odd T
ragged     gets the last column wrong at an odd T
spill      writes one column too many at an odd T
refuse     refuses every launch
quitting   refuses from its fourth launch on
greedy     needs more than 32 MiB of workspace (hipBLASLt), or refuses (rocBLAS)
unlisted   honest, but found only by its id
fading     honest, and ten times slower from its fourth launch on
stumbling  honest, and twice as slow in its first launch
thrifty    honest, and 20% faster once the default kernel has run for 70 ms on end after the warm-up
jittery    honest, and 20% slower in every other launch
cached     honest, and four times as fast if the launch before it had the same weights
laborious  honest, and each launch takes the host 0.05 ms, during which the card can run dry
fault      leaves the device in error, as an illegal address does
abort      aborts the process
hang       never returns
"""

import functools
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.shared import REAL_ROCM

SOURCES = Path(__file__).with_name("standin_src")
HEADERS = REAL_ROCM / "usr" / "include"
LINUX = {"amdhip64": "libamdhip64.so.7", "hipblaslt": "libhipblaslt.so.1", "rocblas": "librocblas.so.5"}
WINDOWS = {"amdhip64": "amdhip64_7.dll", "hipblaslt": "libhipblaslt.dll", "rocblas": "rocblas.dll"}


def build(folder, windows=False, extensions=True):
    """Lay out an install in `folder`, and return its libraries as `Job.libraries` has them.

    Skips the calling test without the headers or the compiler. The DLLs never have hipBLASLt's C++
    extensions, since the real ones export them under another compiler's names.
    """
    compiler = "x86_64-w64-mingw32-g++" if windows else "g++"
    if not (HEADERS / "hipblaslt").is_dir():
        pytest.skip("TEST_ROCM names no unpacked ROCm headers")
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    target = Path(folder, "bin" if windows else "lib")
    target.mkdir(parents=True, exist_ok=True)
    paths = {name: target / file for name, file in (WINDOWS if windows else LINUX).items()}

    def link(name, *needs):
        flags = ["-std=c++17", "-O1", "-shared", "-Wall", "-Werror", "-Wmissing-declarations"]
        flags += ["-D__HIP_PLATFORM_AMD__", "-isystem", HEADERS]
        if windows:
            flags += ["-static", "-s"]
        else:
            flags += ["-fPIC", f"-Wl,-soname,{paths[name].name},-rpath,$ORIGIN"]
            flags += ["-DEXTENSIONS"] * extensions
        subprocess.run([compiler, *flags, SOURCES / f"{name}.cpp", *needs, "-o", paths[name]], check=True)

    link("amdhip64")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: link(name, paths["amdhip64"]), ["hipblaslt", "rocblas"]))
    return {name: str(path) for name, path in paths.items()}


build_once = functools.cache(build)

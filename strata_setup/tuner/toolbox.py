"""Which tuner a task gets: the user's, else the engine's, built or compiled, else our own."""

import os
from functools import partial
from typing import NamedTuple

from strata_setup.catalog.table import HIPBLASLT
from strata_setup.errors import BadInput
from strata_setup.host import rocm
from strata_setup.host.child import output_of
from strata_setup.host.paths import HostPath
from strata_setup.planner.pipeline import Target
from strata_setup.tuner import builtin, engine_tuner
from strata_setup.tuner.job import Tuner

BUILTIN = "builtin"
_COMPILERS = ("llvm/bin", "lib/llvm/bin", "lib64/llvm/bin", "lib64/rocm/llvm/bin")
_COMPILE_TIME_LIMIT = 600


class Tool(NamedTuple):
    """The built-in tuner has neither a program nor a source."""

    program: HostPath | None = None
    source: HostPath | None = None  # to be compiled with `program`

    def __str__(self) -> str:
        return f"{self.source}, compiled with {self.program}" if self.source else str(self.program or BUILTIN)


def choose_tool(target: Target, library: str, given: str | None) -> Tool:
    host, engine, name = target.context.host, target.context.engine, f"tune_{library}"
    on_path = host.search_path(host.env.get("PATH", ""))
    if given == BUILTIN:
        return Tool()
    if given:
        program = host.program(given, on_path) if os.path.basename(given) == given else None
        program = program or host.locate(given)
        if not program.is_file() or (host.live and not os.access(program.local, os.X_OK)):
            raise BadInput(
                f"--tuner {given} is not a program", f"give the path of {name}, or the word builtin"
            )
        return Tool(program)
    checkout = engine.checkout if engine else None
    folders = [
        *([checkout / "build-hip"] if checkout else []),
        *([engine.folder] if engine else []),
        *on_path,
    ]
    if program := host.program(name, folders):
        return Tool(program)
    homes = [home for install in target.runtime.installs[:1] for home in rocm.wheel_siblings(install.root)]
    compiler = host.program("clang++", (home / folder for home in homes for folder in _COMPILERS))
    source = checkout / f"tools/hip/{name}.cpp" if checkout else None
    return Tool(compiler, source) if compiler and source and source.is_file() else Tool()


def ready(tool: Tool, target: Target, library: str, arch: str, scratch: str) -> Tuner:
    """Raises `ChildFailed` if the engine's tuner does not compile."""
    if not tool.program:
        return builtin.measure
    if not tool.source:
        return partial(engine_tuner.measure, tool.program.local)
    install, program = target.runtime.installs[0], os.path.join(scratch, f"tune_{library}")
    root = rocm.wheel_siblings(install.root)[0].local
    argv = [tool.program.local, "-std=c++20", "-O2", f"--offload-arch={arch}", f"--rocm-path={root}"]
    argv += [
        f"-I{root}/include",
        "-DROCBLAS_BETA_FEATURES_API",
        "-x",
        "hip",
        tool.source.local,
        "-o",
        program,
    ]
    # No RPATH: it is to load just what the engine's library order gives it.
    argv += [f"-L{folder.local}" for folder in install.lib_dirs]
    argv += (
        ["-lhipblaslt", "-lhipblas", "-lamdhip64"] if library == HIPBLASLT else ["-lrocblas", "-lamdhip64"]
    )
    output_of(argv, target.runtime.env, _COMPILE_TIME_LIMIT)
    return partial(engine_tuner.measure, program)

"""Which tuner a task gets: the user's, else the engine's, built or compiled, else our own."""

import os
from functools import partial
from typing import NamedTuple

from strata_setup.blas import Blas
from strata_setup.errors import BadInput
from strata_setup.host import rocm
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.host.process import output_of
from strata_setup.host.rocm import Install
from strata_setup.planner.plan import TargetPlan
from strata_setup.tuner import builtin, engine_tuner
from strata_setup.tuner.job import Job, Tuner

BUILTIN = "builtin"
_COMPILERS = ("llvm/bin", "lib/llvm/bin", "lib64/llvm/bin", "lib64/rocm/llvm/bin")
_COMPILE_TIME_LIMIT = 600


class Program(NamedTuple):
    """A tuner's program. The built-in tuner has neither a path nor a source."""

    path: HostPath | None = None
    source: HostPath | None = None  # to be compiled first; `path` is then the compiler's

    def __str__(self) -> str:
        return f"{self.source}, compiled with {self.path}" if self.source else str(self.path or BUILTIN)


def choose_program(host: Host, target: TargetPlan, blas: Blas, given: str | None) -> Program:
    engine, name = target.engine, f"tune_{blas}"
    on_path = host.search_path(host.env.get("PATH", ""))
    if given:
        return Program() if given == BUILTIN else Program(_given_program(host, given, on_path, name))
    checkout = engine.checkout if engine else None
    folders = [checkout / "build-hip"] if checkout else []
    folders += [engine.folder] if engine else []
    if path := host.program(name, [*folders, *on_path]):
        return Program(path)
    homes = rocm.wheel_siblings(target.winner.root) if target.winner else []
    compiler = host.program("clang++", (home / folder for home in homes for folder in _COMPILERS))
    source = checkout / f"tools/hip/{name}.cpp" if checkout else None
    return Program(compiler, source) if compiler and source and source.is_file() else Program()


def make_tuner(program: Program, install: Install | None, job: Job, scratch: str) -> Tuner:
    """Return a tuner that is ready to run. Raises `ChildFailed` if the engine's does not compile."""
    if not program.path:
        return builtin.measure
    if not (program.source and install):
        return partial(engine_tuner.measure, program.path.local)
    compiled, root = os.path.join(scratch, f"tune_{job.library}"), rocm.wheel_siblings(install.root)[0].local
    argv = [program.path.local, "-std=c++20", "-O2", f"--offload-arch={job.arch}", f"--rocm-path={root}"]
    argv += [
        f"-I{root}/include",
        "-DROCBLAS_BETA_FEATURES_API",
        "-x",
        "hip",
        program.source.local,
        "-o",
        compiled,
    ]
    # No RPATH: it is to load just what the engine's library order gives it.
    argv += [f"-L{folder.local}" for folder in install.lib_dirs]
    argv += [f"-l{name}" for name in job.library.links]
    output_of(argv, job.env, _COMPILE_TIME_LIMIT)
    return partial(engine_tuner.measure, compiled)


def _given_program(host: Host, given: str, on_path: list[HostPath], usual_name: str) -> HostPath:
    program = host.program(given, on_path) if os.path.basename(given) == given else None
    program = program or host.locate(given)
    if not program.is_file() or (host.live and not os.access(program.local, os.X_OK)):
        raise BadInput(
            f"--tuner {given} is not a program", f"give the path of {usual_name}, or the word builtin"
        )
    return program

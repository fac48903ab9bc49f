"""A simulated card on a real ROCm: run the tool on it, and ask the oracle about rows."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.shared import REPOSITORY
from tests.thin_hip.build import soname

_PRESENT_CARD = Path(__file__).with_name("present-card")
# Other tests may be running stand-ins for Strata, beside which tuning would refuse.
_TOOL = "import psutil; psutil.process_iter = lambda _: (); from strata_setup.cli.main import main; main()"
_TIME_LIMIT = 300


class Answer(NamedTuple):
    verdict: str  # accepted or refused; from hipBLASLt also unknown, unsupported or workspace
    kernel: str | None = None  # only hipBLASLt tells


class Run(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class SimulatedCard(NamedTuple):
    rocm: Path  # as `build` laid it out; give it to --rocm-path
    arch: str

    @property
    def python(self):
        """An interpreter that can load the libraries."""
        return str(self.rocm / "bin/python")

    @property
    def libraries(self):
        names = "amdhip64", "hipblaslt", "rocblas"
        return {name: str(soname(self.rocm / "lib", name)) for name in names}

    def version(self, library):
        """As a table's header has it."""
        return self._ask_oracle("version", [library])[0][0]

    def kernel_folder(self, library):
        [folder] = (self.rocm / "lib" / library).glob("**/library")
        return folder

    def has_kernels(self, library):
        return any(self.kernel_folder(library).glob(f"**/TensileLibrary_lazy_{self.arch}.dat*"))

    def environment(self, **variables):
        """For a process that loads the libraries."""
        return {
            **os.environ,
            "LD_LIBRARY_PATH": str(self.rocm / "lib"),
            "PYTHONPATH": os.pathsep.join([str(REPOSITORY), *sys.path]),
            "THIN_ARCH": self.arch,
            **variables,
        }

    def argv(self, *arguments):
        """The real command line, in a mount namespace where the kernel seems to offer this card."""
        major, minor, stepping = int(self.arch[3:-2]), int(self.arch[-2], 16), int(self.arch[-1], 16)
        presented = [*_unshare(), "sh", _PRESENT_CARD, major * 10000 + minor * 100 + stepping]
        return [str(word) for word in (*presented, self.python, "-c", _TOOL, *arguments)]

    def run(self, *arguments, **variables):
        """Run the tool. It has to find the libraries by itself, as through --rocm-path or a run config."""
        env = self.environment(**{"LD_LIBRARY_PATH": "", **variables})
        ended = subprocess.run(
            self.argv(*arguments), env=env, capture_output=True, text=True, timeout=_TIME_LIMIT
        )
        return Run(ended.returncode, ended.stdout, ended.stderr)

    def judge(self, rows):
        """What the library makes of each row, given as `dtype N K ldy T id`."""
        return [Answer(*words) for words in self._ask_oracle("judge", rows)]

    def offered(self, cases):
        """The ids that the library lists for each case, given as `dtype N K ldy T`. hipBLASLt ranks them."""
        return [[int(word) for word in words] for words in self._ask_oracle("list", cases)]

    def _ask_oracle(self, question, lines):
        lines = [str(line) for line in lines]
        ended = subprocess.run(
            [self.rocm / "bin/run", self.rocm / "bin/oracle", question],
            input="\n".join(lines),
            env=self.environment(THIN_COMPUTE="0"),
            capture_output=True,
            text=True,
            timeout=_TIME_LIMIT,
        )
        answers = [line.split()[1:] for line in ended.stdout.splitlines() if line.startswith("answer ")]
        assert len(answers) == len(lines), ended.stderr
        return answers


def _unshare():
    command = ["unshare", "--mount"]
    if os.geteuid() != 0:
        command.append("--map-root-user")
    trial = subprocess.run(
        ["env", *command, "sh", _PRESENT_CARD, "110000", "true"], capture_output=True, text=True
    )
    if trial.returncode:
        pytest.skip(f"a card is presented in a private mount namespace, and that fails: {trial.stderr}")
    return command

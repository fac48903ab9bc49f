"""Small real programs and libraries."""

import shutil
import subprocess

import pytest


def compile_c(source, output, *flags):
    if not shutil.which("gcc"):
        pytest.skip("there is no gcc")
    output.parent.mkdir(parents=True, exist_ok=True)
    command = ["gcc", "-fPIC", "-o", output, "-x", "c", "-", "-x", "none", "-Wl,--no-as-needed", *flags]
    subprocess.run(command, input=source.encode(), check=True)
    return output

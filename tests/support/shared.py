"""Real files and libraries, which tests use where they are present and skip without."""

import os
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
CORPUS = REPOSITORY.parent / "shared" / "corpus"
# Folders laid out as a Debian root, each with a `run` wrapper that can load its libraries: see .ci/run.
REAL_ROCM = Path(os.environ.get("TEST_ROCM", "/nonexistent"))  # hipBLASLt 1.2.2, rocBLAS 5.2.0
OLDER_ROCM = Path(os.environ.get("TEST_OLDER_ROCM", "/nonexistent"))  # hipBLASLt 1.1.0, rocBLAS 4.4.1

needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason="the corpus of published files is absent")
needs_rocm = pytest.mark.skipif(not REAL_ROCM.is_dir(), reason="TEST_ROCM names no unpacked ROCm")

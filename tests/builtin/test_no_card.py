"""AMD's own HIP runtime, which finds no card here."""

import os
import sys

import pytest

from strata_setup.blas import HIPBLASLT
from strata_setup.catalog.table import Case
from strata_setup.errors import SetupError
from strata_setup.tuner.builtin import measure
from strata_setup.tuner.job import Job
from tests.support.shared import REAL_ROCM
from tests.thin_hip.build import DEBIAN_LIB, soname
from tests.thin_hip.card import SimulatedCard
from tests.thin_hip.fixtures import newer_rocm  # noqa: F401

pytestmark = pytest.mark.real_rocm


@pytest.mark.skipif(os.path.exists("/dev/kfd"), reason="this host has an AMD GPU")
def test_with_no_card_the_tuner_says_so(newer_rocm, monkeypatch):  # noqa: F811
    card = SimulatedCard(newer_rocm, "gfx1100")
    monkeypatch.setattr(sys, "executable", card.python)
    libraries = card.libraries | {"amdhip64": str(soname(REAL_ROCM / DEBIAN_LIB, "amdhip64"))}
    job = Job(HIPBLASLT, card.arch, "1", (Case("f16", 8, 8, 8, 8),), card.environment(), libraries)
    with pytest.raises(SetupError, match=r"HIP finds no card.*no ROCm-capable device is detected"):
        list(measure(job))

"""The copies of the weights, on a device whose memory is the host's."""

from itertools import islice

import numpy as np
import pytest

from strata_setup.catalog.table import Case
from strata_setup.tuner.builtin.operands import MIB, OperandBuffer
from tests.builtin.host_device import HostDevice, view

CASE = Case("f16", 4096, 4096, 4096, 1)  # its weights have 32 MiB, and so has the workspace


def list_copies(device, case=CASE):
    """Return the distinct addresses from which launches read the weights."""
    return sorted(set(islice(OperandBuffer(device).lay_out(case).weights, 5000)))


def test_256_mib_of_other_weights_are_read_before_a_copy_comes_again():
    assert np.diff(list_copies(HostDevice())).tolist() == [32 * MIB] * 8


def test_the_copies_are_aligned_equal_and_clear_of_the_other_operands():
    device = HostDevice()
    operands = OperandBuffer(device).lay_out(Case("f16", 33, 70, 33, 9))
    copies = sorted(set(islice(operands.weights, 5000)))
    assert {(address - copies[0]) % 4096 for address in copies} == {0}
    assert len({view(address, np.uint16, 33 * 70).tobytes() for address in copies}) == 1
    assert copies[-1] + 2 * 33 * 70 <= min(operands.workspace, operands.b, operands.output)


@pytest.mark.parametrize(("free_mib", "count"), [(330, 1), (840, 1), (900, 3)])
def test_copies_take_only_what_the_headroom_and_rocblas_leave(free_mib, count):
    assert len(list_copies(HostDevice(capacity=free_mib * MIB))) == count


def test_a_case_goes_without_copies_if_their_allocation_fails():
    assert len(list_copies(HostDevice(largest=100 * MIB))) == 1

"""The gates' limits, on a device whose memory is the host's. These tests need no ROCm and no compiler."""

import numpy as np
import pytest

from strata_setup.catalog.table import Case
from strata_setup.tuner.builtin.gates import DeviceReader, Gates
from strata_setup.tuner.builtin.hip import GemmKernel
from strata_setup.tuner.builtin.operands import OperandBuffer
from tests.builtin.host_device import HostDevice, view


def numpy_kernel(operands, distort):
    """Return a kernel that multiplies FP16 inputs, and passes the product through `distort`."""
    _, n, k, _, _ = operands.case

    def launch(t):
        a, b = view(next(operands.weights), np.float16, n, k), view(operands.b, np.float16, t, k)
        product = b.astype(np.float64) @ a.astype(np.float64).T
        view(operands.output, operands.element, t, operands.ldc)[:, :n] = distort(product)
        return 0

    return GemmKernel(lambda t: lambda: launch(t))


def check(dtype, distort):
    device = HostDevice()
    operands = OperandBuffer(device).lay_out(Case(dtype, 256, 64, 260, 200))
    gates = Gates(device, DeviceReader(device), operands, numpy_kernel(operands, lambda product: product))
    return gates.check(numpy_kernel(operands, distort))


def off_by(error):
    def distort(product):
        product[len(product) // 3, 5] += error
        return product

    return distort


@pytest.mark.parametrize(("dtype", "error"), [("f16", 0.9e-4), ("f16o", 1.8e-3)])
def test_a_relative_error_just_below_the_l2_limit_passes(dtype, error):
    assert check(dtype, lambda product: product * (1 + error)) is None


@pytest.mark.parametrize(("dtype", "error"), [("f16", 1.1e-4), ("f16o", 2.2e-3)])
def test_a_relative_error_just_above_the_l2_limit_fails(dtype, error):
    assert "relative L2 error" in check(dtype, lambda product: product * (1 + error)).text


# The largest value lies between 8 and 16, where 4 ulps of FP16 are 0.031.
@pytest.mark.parametrize(("dtype", "passing", "failing"), [("f16", 0.009, 0.011), ("f16o", 0.026, 0.037)])
def test_one_value_may_be_off_only_by_the_limit(dtype, passing, failing):
    assert check(dtype, off_by(passing)) is None
    assert "largest error" in check(dtype, off_by(failing)).text

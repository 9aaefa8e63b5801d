"""Flaws of CANN's rotary embedding that only a direct caller of the entries sees."""

from ctypes import byref, c_int64, c_uint64, c_void_p

import pytest
import torch

from tests.emulator.test_operator_interface import cann, handle  # noqa: F401

pytestmark = pytest.mark.emulator

INNER_NULL_POINTER = 561103


def plan(library, x, angles, mode, out):
    size, executor = c_uint64(), c_void_p()
    operands = [handle(library, tensor) for tensor in (x, angles, angles)]
    status = library.aclnnRotaryPositionEmbeddingGetWorkspaceSize(
        *operands, c_int64(mode), handle(library, out), byref(size), byref(executor)
    )
    return status, size, executor


@pytest.fixture
def library(cann):  # noqa: F811
    if "910" not in torch.npu.get_device_name():
        pytest.skip("the flaws are those of the A2 and A3")
    return cann


def test_the_quarter_mode_is_computed_as_half(library):
    x = torch.randn(1, 2, 3, 16)
    on_device, out = x.npu(), torch.empty(x.shape, device="npu")
    ones = torch.ones_like(on_device)
    status, size, executor = plan(library, on_device, ones, 2, out)
    assert (status, size.value) == (0, 16 << 20)
    workspace = torch.empty(size.value, dtype=torch.uint8, device="npu")
    torch.npu.synchronize()
    address = c_void_p(workspace.data_ptr())
    assert library.aclnnRotaryPositionEmbedding(address, size, executor, None) == 0
    torch.npu.synchronize()
    torch.testing.assert_close(out.cpu(), x + torch.cat([-x[..., 8:], x[..., :8]], -1))


def test_short_sequences_of_many_heads_are_refused(library):
    x, angles = torch.empty(4, 8, 3, 16, device="npu"), torch.empty(1, 1, 3, 16, device="npu")
    assert plan(library, x, angles, 0, x)[0] == INNER_NULL_POINTER

"""The emulator's libraries as a C program sees them."""

import ctypes
import subprocess
from ctypes import byref, c_int64, c_uint64, c_void_p
from pathlib import Path

import pytest
import torch

from torch_npu import _C

pytestmark = pytest.mark.emulator

LIBRARIES = Path(_C.emulator_home(), "lib64")
FLOAT, DOUBLE, ND = 0, 11, 2
NULL_ARGUMENT, BAD_ARGUMENT = 161001, 161002


@pytest.fixture
def cann():
    torch.npu.init()
    library = ctypes.CDLL(_C.cann_home() + "/lib64/libopapi.so")
    library.aclCreateTensor.restype = c_void_p
    library.aclGetRecentErrMsg.restype = ctypes.c_char_p
    return library


def handle(cann, tensor, dtype=FLOAT, shape=None):
    rank = len(shape or tensor.shape)
    sizes = (c_int64 * rank)(*(shape or tensor.shape))
    capacity, address = c_int64(tensor.numel()), c_void_p(tensor.data_ptr())
    return c_void_p(
        cann.aclCreateTensor(
            sizes,
            c_uint64(rank),
            dtype,
            None,
            c_int64(0),
            ND,
            byref(capacity),
            c_uint64(1),
            address,
        )
    )


def first_phase(cann, name, *arguments):
    executor = c_void_p()
    status = getattr(cann, f"aclnn{name}GetWorkspaceSize")(
        *arguments, byref(c_uint64()), byref(executor)
    )
    return status, executor


def test_two_phases_and_one_launch(cann):
    x, out = torch.arange(4.0, device="npu"), torch.empty(4, device="npu")
    torch.npu.synchronize()
    source = handle(cann, x)
    status, executor = first_phase(cann, "Neg", source, handle(cann, out))
    assert (
        status
        == cann.aclnnNeg(None, c_uint64(0), executor, None)
        == cann.aclDestroyTensor(source)
        == 0
    )
    assert cann.aclnnNeg(None, c_uint64(0), executor, None) == BAD_ARGUMENT
    torch.npu.synchronize()
    assert out.tolist() == [0, -1, -2, -3]


def test_the_first_phase_refuses(cann):
    x = torch.ones(4, device="npu")

    def refusal(name, *arguments):
        return first_phase(cann, name, *arguments)[0], cann.aclGetRecentErrMsg().decode()

    good = handle(cann, x)
    assert refusal("Neg", None, good) == (NULL_ARGUMENT, "self is null")
    for status, message, reason in [
        (*refusal("Silu", handle(cann, x, DOUBLE), good), "self is float64"),
        (*refusal("Neg", handle(cann, x, shape=[1] * 9), good), "9 dimensions"),
        (*refusal("Neg", handle(cann, x, shape=[5]), good), "outside its storage"),
        (*refusal("Neg", handle(cann, x, shape=[2, 2]), good), "needs the shape [2, 2]"),
        (*refusal("Mm", good, good, good, 0), "1 dimensions"),
    ]:
        assert status == BAD_ARGUMENT and reason in message


def test_a_kernel_cannot_reach_host_memory(cann):
    host, out = torch.ones(4), torch.empty(4, device="npu")
    status, executor = first_phase(cann, "Neg", handle(cann, host), handle(cann, out))
    assert status == cann.aclnnNeg(None, c_uint64(0), executor, None) == 0
    with pytest.raises(RuntimeError, match=r"aclnnNeg.*self .* does not lie within an allocation"):
        torch.npu.synchronize()


def test_an_unimplemented_function_fails_by_name(cann, capfd):
    assert cann.aclopCompileAndExecute() not in (0, 207000)
    assert b"aclopCompileAndExecute is not implemented" in cann.aclGetRecentErrMsg()
    assert "aclopCompileAndExecute" in capfd.readouterr().err


def test_only_c_symbols_are_exported_and_the_runtime_needs_no_torch():
    for library in LIBRARIES.glob("*.so"):
        symbols = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
        assert " _Z" not in symbols
    needed = subprocess.check_output(["readelf", "-d", LIBRARIES / "libascendcl.so"], text=True)
    assert "libtorch" not in needed and "libc10" not in needed

"""The emulator leaves the state of the process that loads it alone."""

import array
import ctypes
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_size_t, c_void_p
from pathlib import Path

import pytest
import torch

from torch_npu import _C

pytestmark = pytest.mark.emulator

LIBRARIES = Path(_C.emulator_home(), "lib64").resolve()


def test_the_cpu_allocator_is_still_the_default_after_kernels_have_run(run_python):
    def script():
        x = torch.ones(512, 512, dtype=torch.bfloat16, device="npu")
        assert (x @ x).eq(512).all()
        c10 = ctypes.CDLL("libc10.so")
        current, default = c10._ZN3c1015GetCPUAllocatorEv, c10._ZN3c1022GetDefaultCPUAllocatorEv
        current.restype = default.restype = c_void_p
        assert current() == default()

    run_python(script)


def test_watching_allocations_logs_no_warning(run_python):
    # With one long head, the backward kernel's threads hand their tensors to the stream's thread.
    def script():
        torch.set_num_threads(4)
        x = torch.randn(1, 1, 2048, 64, device="npu", requires_grad=True)
        torch.nn.functional.scaled_dot_product_attention(x, x, x).sum().backward()
        assert x.grad.isfinite().all()

    assert run_python(script, TORCH_NPU_RUNTIME="emulator").stderr == ""


@pytest.mark.parametrize(
    ("name", "older", "newer"),
    [
        ("libascendcl.so", "aclrtMalloc", "aclrtGetDeviceInfo"),
        ("libopapi.so", "aclnnAdd", "aclnnFastLayerNorm"),
    ],
)
def test_withholding_a_function_does_not_modify_its_library(run_python, name, older, newer):
    def script():
        path = LIBRARIES / name
        library = ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)
        assert hasattr(library, older)
        with pytest.raises(AttributeError, match=f"undefined symbol: {newer}"):
            getattr(library, newer)

        # The first segment holds the symbol table.
        mappings = Path("/proc/self/maps").read_text().splitlines()
        first = next(line for line in mappings if line.endswith(str(path)))
        start, end = (int(address, 16) for address in first.split()[0].split("-"))
        assert ctypes.string_at(start, end - start) == path.read_bytes()[: end - start]

    run_python(script, head="", NPU_EMU_CANN="8.5.0")


def all_reduce_on_rank(hccl, root, rank, count):
    """Contribute `count` consecutive integers that start at the rank, and return the sums."""
    int32, total, to_device, to_host = 2, 0, 1, 2
    comm, stream, buffer, size = c_void_p(), c_void_p(), c_void_p(), c_size_t(4 * count)
    values = array.array("i", range(rank, rank + count))
    host = c_void_p(values.buffer_info()[0])
    assert hccl.aclrtSetDevice(rank) == 0
    assert hccl.HcclCommInitRootInfo(2, root, rank, ctypes.byref(comm)) == 0
    assert hccl.aclrtCreateStream(ctypes.byref(stream)) == 0
    assert hccl.aclrtMalloc(ctypes.byref(buffer), size, 0) == 0
    assert hccl.aclrtMemcpy(buffer, size, host, size, to_device) == 0
    assert hccl.HcclAllReduce(buffer, buffer, c_size_t(count), int32, total, comm, stream) == 0
    assert hccl.aclrtSynchronizeStream(stream) == 0
    assert hccl.aclrtMemcpy(host, size, buffer, size, to_host) == 0
    assert hccl.HcclCommDestroy(comm) == 0
    return values


@pytest.mark.parametrize("version", ["8.1.RC1", "9.1.0"])
def test_hccl_reduces_between_two_threads_without_torch(run_python, version):
    def script():
        hccl = ctypes.CDLL(str(LIBRARIES / "libhccl.so"))
        root = ctypes.create_string_buffer(4108)  # An HcclRootInfo.
        count = 3_000_001  # Several chunks, each larger than a socket's buffer.
        assert hccl.aclrtSetDevice(0) == 0 and hccl.HcclGetRootInfo(root) == 0
        with ThreadPoolExecutor(2) as pool:
            sums = list(pool.map(lambda rank: all_reduce_on_rank(hccl, root, rank, count), [0, 1]))
        assert sums == [array.array("i", range(1, 2 * count, 2))] * 2
        assert "libtorch" not in Path("/proc/self/maps").read_text()

    run_python(
        script,
        head="",
        LD_LIBRARY_PATH=LIBRARIES,
        HCCL_IF_IP="127.0.0.1",
        NPU_EMU_CANN=version,
        NPU_EMU_DEVICES=2,
    )

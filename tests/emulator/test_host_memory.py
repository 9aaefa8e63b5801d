"""An emulated device with more memory than the host's cgroup allows the process."""

import os
import subprocess
import threading
import time
from pathlib import Path

import pytest
import torch

pytestmark = pytest.mark.emulator

# Runs a command with an empty /sys/fs/cgroup of its own.
WITH_OWN_CGROUPS = (
    "unshare", "--map-root-user", "--mount", "sh", "-c",
    'mount -t tmpfs none /sys/fs/cgroup && exec "$@"', "sh",
)  # fmt: skip


def device_memory_file():
    """Return the path of the memfd that holds the emulated device's bytes."""
    torch.npu.init()
    descriptors = Path("/proc/self/fd").iterdir()
    [found] = [path for path in descriptors if "npu-emu-device" in os.path.realpath(path)]
    return found


def committed(memory_file):
    return memory_file.stat().st_blocks * 512


def fake_cgroup(memory_file, folder, limit, usage):
    """Write the files of a 512 MiB cgroup, and keep charging it for the device's pages."""
    folder = Path("/sys/fs/cgroup", folder)
    folder.mkdir(exist_ok=True)
    (folder / limit).write_text(str(512 << 20))

    def charge():
        while True:
            (folder / "next").write_text(str(committed(memory_file)))
            (folder / "next").rename(folder / usage)
            time.sleep(0.002)

    threading.Thread(target=charge, daemon=True).start()


VERSIONS = {
    ":memory:": {
        "folder": "memory",
        "limit": "memory.limit_in_bytes",
        "usage": "memory.usage_in_bytes",
    },
    "0::": {"folder": "", "limit": "memory.max", "usage": "memory.current"},
}


@pytest.mark.parametrize(
    ("line", "allocator"),
    [(":memory:", ""), ("0::", "expandable_segments:True")],
    ids=["v1", "v2"],
)
def test_filling_more_than_the_cgroup_allows_is_an_error(run_python, line, allocator):
    if line not in Path("/proc/self/cgroup").read_text():
        pytest.skip("this system has the other version of cgroups")
    if subprocess.run([*WITH_OWN_CGROUPS, "true"], capture_output=True).returncode != 0:
        pytest.skip("this system does not allow a mount namespace")

    def script():
        memory_file = device_memory_file()
        fake_cgroup(memory_file, **VERSIONS[line])
        kept = torch.arange(1 << 20, device="npu")
        cache = torch.zeros(1 << 14, 1 << 14, device="npu")
        rows = torch.tensor([0, 5000, 16000], device="npu")
        cache[rows] = 1.0  # a large operand, of which little is touched
        assert cache[rows].sum().item() == 3 << 14

        for too_much in (lambda: torch.ones(1 << 28, device="npu"), cache.sum):
            with pytest.raises(
                torch.OutOfMemoryError, match=r"host is out of memory.*cgroup allows 512 MiB"
            ):
                too_much()
                torch.npu.synchronize()
            assert committed(memory_file) < 32 << 20
            time.sleep(0.2)
        assert cache[rows].sum().item() == 3 << 14 and torch.equal(
            kept.cpu(), torch.arange(1 << 20)
        )

        # Small operands need a huge temporary, which ATen allocates or (in bfloat16) the emulator.
        for dtype in (torch.float32, torch.bfloat16):
            repeated = torch.ones(1 << 14, dtype=dtype, device="npu").expand(1 << 14, -1)
            with pytest.raises(torch.OutOfMemoryError, match=r"MseLoss.*host is out of memory"):
                torch.nn.functional.mse_loss(repeated, repeated)
                torch.npu.synchronize()

        with pytest.raises(torch.OutOfMemoryError, match="host is out of memory"):
            _many = [torch.ones(1 << 20, device="npu") for _ in range(256)]
            torch.npu.synchronize()

    run_python(script, prefix=WITH_OWN_CGROUPS, PYTORCH_NPU_ALLOC_CONF=allocator)


@pytest.mark.parametrize("allocator", ["", "expandable_segments:True"])
def test_zeros_commit_no_memory_and_are_zeros(run_python, allocator):
    def script():
        memory_file = device_memory_file()
        x = torch.zeros(1 << 28, device="npu")
        others = [
            torch.full((1 << 26,), 0, device="npu"),
            torch.zeros(8, 64, 256, 256, device="npu"),
        ]
        others.append(torch.empty_like(others[1], memory_format=torch.channels_last).fill_(0.0))
        torch._foreach_zero_(others)
        torch.npu.synchronize()
        assert committed(memory_file) < 1 << 20

        part, want = x[: 1 << 22], torch.zeros(1 << 22)
        for start, end in ((0, 7), (1000, 70000), (3 << 20, (3 << 20) + 1), (-9, None)):
            part[start:end] = want[start:end] = 5.0
        part[3:-3].zero_(), want[3:-3].zero_()
        assert torch.equal(part.cpu(), want)
        assert x[1 << 23 : 1 << 24].fill_(-0.0).signbit().all()

    run_python(script, PYTORCH_NPU_ALLOC_CONF=allocator)


def test_a_triton_kernel_that_fills_too_much_is_an_error(run_python):
    line = ":memory:" if ":memory:" in Path("/proc/self/cgroup").read_text() else "0::"
    if subprocess.run([*WITH_OWN_CGROUPS, "true"], capture_output=True).returncode != 0:
        pytest.skip("this system does not allow a mount namespace")

    def script():
        import triton
        import triton.language as tl

        @triton.jit
        def touch_pages(x):
            start = x.to(tl.pointer_type(tl.int32)) + tl.program_id(0) * 16384
            tl.store(start + tl.arange(0, 16) * 1024, 1)

        memory_file = device_memory_file()
        fake_cgroup(memory_file, **VERSIONS[line])
        x = torch.empty(1 << 28, dtype=torch.int32, device="npu")
        for pointer in (x, x.data_ptr()):
            with pytest.raises(RuntimeError, match="host is out of memory"):
                touch_pages[(1 << 14,)](pointer)
                torch.npu.synchronize()
            assert committed(memory_file) < 768 << 20

    run_python(script, prefix=WITH_OWN_CGROUPS, TRITON_CACHE_DIR="triton")

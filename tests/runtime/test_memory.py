"""The caching allocator: statistics, block reuse and running out of memory."""

import gc
import itertools
import random

import pytest
import torch

from tests.support import keep_busy


@pytest.fixture(autouse=True)
def _empty_cache():
    gc.collect()
    torch.npu.init()
    torch.npu.empty_cache()


def block(size):
    return torch.empty(size, dtype=torch.uint8, device="npu")


def test_statistics_follow_a_tensor():
    before = torch.npu.memory_allocated()
    torch.npu.reset_peak_memory_stats()
    pool = torch.npu.MemPool()  # Earlier tests may have left a larger block that is not split.
    with torch.npu.use_mem_pool(pool):
        x = block(3 << 20)
    held = torch.npu.memory_allocated() - before
    assert 3 << 20 <= held <= (3 << 20) + 512
    assert torch.accelerator.memory_allocated() == before + held <= torch.npu.memory_reserved()
    assert f"{before + held:,}" in torch.npu.memory_summary()
    del x
    assert torch.npu.memory_allocated() == before
    assert torch.npu.max_memory_allocated() == before + held


def test_a_freed_block_is_reused_only_on_its_own_stream():
    address = block(5000).data_ptr()
    assert block(5000).data_ptr() == address
    with torch.npu.stream(torch.npu.Stream()):
        assert block(5000).data_ptr() != address


def test_record_stream_holds_a_block_until_the_other_stream_is_done():
    side, x = torch.npu.Stream(), block(5000)
    address = x.data_ptr()
    with torch.npu.stream(side):
        keep_busy()
    x.record_stream(side)
    del x
    assert block(5000).data_ptr() != address
    side.synchronize()
    assert block(5000).data_ptr() == address


def test_random_allocations_never_overlap_and_are_all_freed():
    rng, live = random.Random(0), []
    start = torch.npu.memory_stats()
    for _ in range(3000):
        if live and rng.random() < 0.48:
            live.pop(rng.randrange(len(live)))
        else:
            live.append(block(int(2 ** rng.uniform(0, 23))))
        if rng.random() < 0.01:
            torch.npu.empty_cache()
    ranges = sorted((t.data_ptr(), t.data_ptr() + t.numel()) for t in live)
    assert all(first[1] <= second[0] for first, second in itertools.pairwise(ranges))
    requested = torch.npu.memory_stats()["requested_bytes.all.current"]
    assert requested - start["requested_bytes.all.current"] == sum(t.numel() for t in live)
    live.clear()
    torch.npu.empty_cache()
    end = torch.npu.memory_stats()
    assert all(end[key] == start[key] for key in start if key.endswith("bytes.all.current"))


@pytest.mark.emulator
def test_running_out_of_memory_is_an_error_that_leaves_the_process_usable(run_python):
    def script():
        def megabytes(count):
            return torch.zeros(count << 20, dtype=torch.uint8, device="npu")

        assert torch.npu.mem_get_info() == (64 << 20, 64 << 20)
        kept = megabytes(30).fill_(1)
        with pytest.raises(torch.OutOfMemoryError, match=r"40.00 MiB.*64.00 MiB.*NPU_EMU_MEMORY"):
            megabytes(40)
        with pytest.raises(torch.OutOfMemoryError):
            kept.resize_(1 << 60)
        assert kept.numel() == 30 << 20 and kept[-1].item() == 1
        del kept
        megabytes(60)  # fits only if the cached block is released
        assert torch.npu.memory_stats()["num_ooms"] == 2

        torch.npu.empty_cache()
        torch.npu.set_per_process_memory_fraction(0.5)
        with pytest.raises(torch.OutOfMemoryError, match="set_per_process_memory_fraction"):
            megabytes(40)

    run_python(script, NPU_EMU_MEMORY="64M")


@pytest.mark.emulator
def test_the_host_cannot_read_device_memory(run_python):
    script = "import ctypes; ctypes.string_at(torch.ones(4, device='npu').data_ptr(), 4)"
    run_python(script, status=-11)


@pytest.mark.emulator
def test_with_kernels_off_sizes_are_kept_and_nothing_is_committed(run_python):
    def script():
        import resource

        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        big = torch.ones(4, 1 << 30, device="npu") * 2
        assert torch.npu.max_memory_allocated() >= 32 << 30
        assert big[3, -2:].tolist() == [0, 0]
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 200_000

        numbers = torch.arange(4, device="npu") * 3
        assert numbers.tolist() == [0, 3, 6, 9] and (numbers > 4).nonzero().tolist() == [[2], [3]]
        del numbers  # the next output reuses its block
        assert (torch.ones(8, device="npu") + 1).tolist() == [0] * 8
        assert torch.ones(7, device="npu").nonzero().shape == (7, 1)

    run_python(script, NPU_EMU_KERNELS="off")

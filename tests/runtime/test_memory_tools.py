"""Memory pools, custom allocators, snapshots, and swapped and pinned memory."""

import gc
import pickle
import threading

import pytest
import torch
from torch.cuda import _memory_viz

import torch_npu
from tests.runtime.custom_allocator import build_allocator
from tests.support import keep_busy


def block(size):
    return torch.empty(size, dtype=torch.uint8, device="npu")


def test_a_pool_isolates_its_threads_allocations_until_it_is_deleted():
    gc.collect()
    torch.npu.empty_cache()
    before, pool, others = torch.npu.memory_reserved(), torch.npu.MemPool(), []
    with torch.npu.use_mem_pool(pool):
        assert pool.use_count() == 2
        address = block(30 << 20).data_ptr()
        thread = threading.Thread(target=lambda: others.append(block(30 << 20).data_ptr()))
        thread.start(), thread.join()
        assert block(30 << 20).data_ptr() == address not in others
    torch.npu.empty_cache()
    assert [(s["address"], s["segment_pool_id"]) for s in pool.snapshot()] == [(address, pool.id)]
    del pool
    assert torch.npu.memory_reserved() == before


def test_the_pool_options_no_split_and_use_on_oom(request):
    whole, lender = torch.npu.MemPool(no_split=True), torch.npu.MemPool(use_on_oom=True)
    with torch.npu.use_mem_pool(whole):
        tensors = [block(2 << 20), block(2 << 20)]
    assert len(whole.snapshot()) == len(tensors)
    with torch.npu.use_mem_pool(lender):
        address = block(700 << 20).data_ptr()
    torch.npu.empty_cache()
    request.addfinalizer(lambda: torch.npu.set_per_process_memory_fraction(1.0))
    torch.npu.set_per_process_memory_fraction(0.0)
    assert block(600 << 20).data_ptr() == address


def test_a_custom_allocator_serves_a_pool_or_every_tensor(run_python, tmp_path):
    build_allocator(tmp_path)

    def script():
        import ctypes

        custom = torch.npu.NPUPluggableAllocator("./allocator.so", "my_malloc", "my_free")
        live = ctypes.c_int.in_dll(ctypes.CDLL("./allocator.so"), "live")
        torch.npu.change_current_allocator(custom)
        x = torch.zeros(100, device="npu")
        assert live.value == 1 and torch.npu.get_allocator_backend() == "pluggable"
        for _ in range(100):
            x = x + 1
        assert x.tolist() == [100] * 100
        with pytest.raises(torch.OutOfMemoryError):
            torch.empty(1 << 40, device="npu")
        with pytest.raises(RuntimeError, match="already initialized"):
            torch.npu.change_current_allocator(custom)
        del x
        assert live.value == 0

        pool = torch.npu.MemPool(custom.allocator())
        with torch.npu.use_mem_pool(pool):
            tensors = [torch.ones(100, device="npu") for _ in range(9)]
        assert live.value == 1
        del tensors, pool
        assert live.value == 0

    run_python(script, NPU_EMU_JITTER=1)


def test_raw_blocks_and_erased_streams():
    before, side = torch.npu.memory_allocated(), torch.npu.Stream()
    address = torch.npu.caching_allocator_alloc(1000, stream=side.npu_stream)
    assert torch.npu.memory_allocated() > before
    torch.npu.caching_allocator_delete(address)
    with pytest.raises(RuntimeError, match="was deleted"):
        torch.npu.caching_allocator_delete(address)
    with torch.npu.stream(side):
        assert block(1000).data_ptr() == address
        keep_busy()

    x = block(7000)
    address = x.data_ptr()
    x.record_stream(side)
    torch_npu.erase_stream(x, side)
    del x
    assert block(7000).data_ptr() == address


def allocate_for_the_history():
    return block(50 << 20)


def test_pytorchs_viewer_reads_the_history(tmp_path, request):
    torch.npu.empty_cache()
    request.addfinalizer(lambda: torch.npu.memory._record_memory_history(None))
    torch.npu.memory._record_memory_history(stacks="python", clear_history=True)
    allocate_for_the_history()
    kept = allocate_for_the_history()
    torch.npu.memory._dump_snapshot(tmp_path / "snapshot.pickle")
    snapshot = pickle.loads((tmp_path / "snapshot.pickle").read_bytes())
    trace = snapshot["device_traces"][0]
    actions = ["segment_alloc", "alloc", "free_requested", "free_completed", "alloc"]
    assert [(entry["action"], entry["addr"]) for entry in trace] == [
        (a, kept.data_ptr()) for a in actions
    ]
    assert "allocate_for_the_history" in [frame["name"] for frame in trace[-1]["frames"]]
    assert "total_reserved" in _memory_viz.segsum(snapshot) and "50.0MiB" in _memory_viz.trace(
        snapshot
    )
    assert "allocate_for_the_history" in _memory_viz.memory(snapshot, format_flamegraph=str)
    assert "<html>" in _memory_viz.trace_plot(snapshot)

    torch.npu.memory._record_memory_history(
        max_entries=2, stacks="python", skip_actions=["free_completed"]
    )
    block(1), block(2)
    assert [e["action"] for e in torch.npu.memory._snapshot()["device_traces"][0]] == [
        "free_requested"
    ] * 2


@pytest.mark.emulator
def test_out_of_memory_writes_a_snapshot(run_python, tmp_path):
    def script():
        hog = torch.empty(40 << 20, dtype=torch.uint8, device="npu")
        hog.clone()

    done = run_python(
        script, status=1, NPU_EMU_MEMORY="64M", OOM_SNAPSHOT_ENABLE=1, OOM_SNAPSHOT_PATH=tmp_path
    )
    [path] = tmp_path.glob("oom_snapshot_*.pickle")
    assert str(path) in done.stderr and "OutOfMemoryError" in done.stderr.splitlines()[-2]
    snapshot = pickle.loads(path.read_bytes())
    assert snapshot["device_traces"][0][-1]["action"] == "oom"
    assert snapshot["segments"][0]["blocks"][0]["frames"][0]["filename"].endswith("script.py")


def test_swapped_memory_is_usable_and_takes_no_device_memory():
    x = torch.arange(6.0, device="npu")
    free = torch.npu.mem_get_info()[0]
    swapped = torch_npu.empty_with_swapped_memory((1 << 20, 6), device="npu")
    assert swapped.is_npu and torch.npu.mem_get_info()[0] == free
    assert swapped.fill_(2).mul_(x)[-1].tolist() == [0, 2, 4, 6, 8, 10]
    keep_busy()
    result = swapped[5] + 1
    del swapped  # while that work is queued
    assert result.tolist() == [1, 3, 5, 7, 9, 11]


def test_host_statistics_and_their_resets():
    torch.npu.synchronize()
    torch.npu.host_empty_cache()
    torch.npu.reset_peak_host_memory_stats(), torch.npu.reset_accumulated_host_memory_stats()
    start = torch.npu.host_memory_stats()["allocated_bytes.current"]
    for _ in range(3):
        torch.empty(3000, dtype=torch.uint8, pin_memory=True)
    statistics = torch.npu.host_memory_stats()
    assert statistics["num_host_alloc"] == statistics["host_alloc_time.count"] == 1
    assert statistics["allocated_bytes.peak"] == start + 4096
    torch.npu.host_empty_cache()
    torch.npu.reset_peak_host_memory_stats(), torch.npu.reset_accumulated_host_memory_stats()
    statistics = torch.npu.host_memory_stats()
    assert (statistics["allocated_bytes.peak"], statistics["num_host_free"]) == (start, 0)


def test_combined_tensors_share_one_buffer_that_outlives_the_combined_tensor():
    parts = [torch.ones(2, 3, device="npu"), torch.arange(4.0, device="npu")]
    view = parts[1][2:]
    combined = torch_npu.utils.npu_combine_tensors(parts)
    assert combined.mul_(2).tolist() == [2] * 6 + [0, 2, 4, 6] and view.tolist() == [4, 6]
    assert torch_npu.utils.is_combined_tensor_valid(combined, parts)
    with pytest.raises(RuntimeError, match="do not fit"):
        torch_npu.npu_change_data_ptr(parts[0], combined, 5)
    del combined
    assert torch.zeros(10, device="npu").sum() == 0 and view.tolist() == [4, 6]


def test_a_weak_reference_holds_no_memory():
    x = torch.arange(6, device="npu")
    weak, before = torch_npu._C._weak_ref_tensor(x[2::2]), torch.npu.memory_allocated()
    assert weak.tolist() == [2, 4]
    del x
    assert torch.npu.memory_allocated() < before

"""PYTORCH_NPU_ALLOC_CONF and the related environment variables."""

import pytest
import torch

pytestmark = pytest.mark.emulator

MB = 1 << 20


def block(megabytes):
    return torch.empty(int(megabytes * MB) - 32, dtype=torch.uint8, device="npu")


def reserved():
    return torch.npu.memory_reserved() / MB


def statistic(name):
    return torch.npu.memory_stats()[name]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("expandable_segment:True", "unknown key 'expandable_segment'.*expandable_segments"),
        ("expandable_segments=True", "written key:value"),
        ("expandable_segments", "True or False"),
        ("max_split_size_mb:1e3", "whole number"),
        ("max_split_size_mb:10", "at least 20"),
        ("garbage_collection_threshold:80", "from 0 to 1"),
        ("roundup_power2_divisions:[256:3]", "powers of two"),
        ("roundup_power2_divisions:[256:2", "a list such as"),
        ("segment_size_mb:1024", "from 20 to 512"),
        ("page_size:2m", "1g"),
        ("backend:cudaMallocAsync", "native"),
        ("pinned_mem_register:True,pin_memory_expandable_segments:True", "exclude each other"),
    ],
)
def test_a_bad_setting_is_named_and_changes_nothing(text, message):
    before = torch.npu.memory._snapshot()["allocator_settings"]
    with pytest.raises(RuntimeError, match=message):
        torch.npu.memory._set_allocator_settings(text)
    assert torch.npu.memory._snapshot()["allocator_settings"] == before


def test_expandable_segments_avoid_fragmentation(run_python):
    def script():
        def fill_the_holes():
            whole = block(200)
            del whole
            parts = [block(40) for _ in range(5)]
            parts[1].fill_(1), parts[3].fill_(3)
            del parts[::2]
            large = block(160).fill_(7)
            assert [t[-1].item() for t in (*parts, large)] == [1, 3, 7]

        fill_the_holes()
        assert statistic("num_ooms") == 0 and torch.npu.memory_snapshot()[0]["is_expandable"]
        free = torch.npu.mem_get_info()[0]
        torch.npu.empty_virt_addr_cache()
        assert reserved() == 0 and torch.npu.mem_get_info()[0] == free
        assert block(100).fill_(2)[-1].item() == 2 and torch.npu.mem_get_info()[0] == free
        pair = block(2.001), block(3)
        assert pair[1].data_ptr() % (16 << 10) == 0
        del pair
        torch.npu.empty_cache()
        assert torch.npu.mem_get_info()[0] == 300 * MB

        torch._C._accelerator_setAllocatorSettings("expandable_segments:False")
        with pytest.raises(torch.OutOfMemoryError, match="out of memory"):
            fill_the_holes()

    run_python(
        script, NPU_EMU_MEMORY="300M", PYTORCH_NPU_ALLOC_CONF=" Expandable_Segments : true, "
    )


def test_each_key_for_device_memory_has_its_effect(run_python):
    def script():
        def start(text):
            torch.npu.memory._set_allocator_settings(text)
            torch.npu.empty_cache()
            assert reserved() == 0

        assert torch.npu.get_per_process_memory_fraction() == 0.5
        with pytest.raises(torch.OutOfMemoryError):
            block(2100)
        assert (statistic("num_oom_rejections"), statistic("num_alloc_retries")) == (1, 0)

        start("max_split_size_mb:50,max_non_split_rounding_mb:30")
        address = block(100).data_ptr()
        small, near = block(30), block(75)
        assert near.data_ptr() == address and reserved() == 130
        assert (
            statistic("oversize_allocations.current") == statistic("oversize_segments.current") == 1
        )
        del small, near

        start("garbage_collection_threshold:0.1")  # of 2048 MB
        old, recent = block(150), block(100)
        address = recent.data_ptr()
        del old, recent
        larger = block(160)
        assert reserved() == 260 and block(100).data_ptr() == address
        del larger

        start("roundup_power2_divisions:[64:4,>:1]")
        kept = block(65), block(130)
        assert torch.npu.memory_allocated() == (80 + 130) * MB
        del kept

        start("large_segment_size_mb:50")
        block(5)
        assert reserved() == 50

        for lazy in (True, False):
            start(f"multi_stream_lazy_reclaim:{lazy}")
            x, side = block(0.1), torch.npu.Stream()
            x.record_stream(side)
            del x
            side.synchronize()
            block(0.1)
            assert statistic("active.all.current") == lazy

        start("page_size:1g")
        block(0.5), block(5)
        assert reserved() == 1026

    run_python(
        script,
        NPU_EMU_MEMORY="4G",
        PYTORCH_ALLOC_CONF="per_process_memory_fraction:0.5,throw_on_npumalloc_oom:True",
    )


def test_without_caching_memory_is_freed_once_its_stream_is_done(run_python):
    def script():
        x = torch.ones(1000, device="npu")
        assert torch.npu.memory_reserved() == torch.npu.memory_allocated() == 4096
        for _ in range(200):
            x = x.flip(0) + 1
        assert x[0].item() == 201
        del x
        assert torch.npu.memory_reserved() == 0

    run_python(script, PYTORCH_NO_NPU_MEMORY_CACHING=1, NPU_EMU_JITTER=2)


@pytest.mark.parametrize(
    ("settings", "held", "cached"),
    [
        ("pinned_use_background_threads:True,pinned_mem_register:True", 4 + 16, 20),
        (
            "pinned_max_round_threshold_mb:2,pinned_max_cached_size_mb:8,pinned_reserve_segment_size_mb:5",
            3 + 9,
            3,
        ),
        ("pin_memory_expandable_segments:True", 3 + 9, 0),
    ],
)
def test_each_key_for_pinned_memory_has_its_effect(run_python, settings, held, cached):
    def script():
        def pinned(megabytes):
            return torch.ones(int(megabytes * MB), dtype=torch.uint8).pin_memory()

        def total():
            return torch.npu.host_memory_stats()["allocated_bytes.current"] / MB

        tensors = [pinned(3), pinned(9)]
        assert total() == held and tensors[0].is_pinned()
        assert tensors[1].to("npu", non_blocking=True)[-1].item() == 1
        del tensors
        while torch.npu.host_memory_stats()["active_requests.current"]:
            torch.empty(1, pin_memory=True)  # polls the events, if no background thread does
        assert int(total()) == cached
        assert pinned(3.9).sum() == int(3.9 * MB)  # larger than the cached block of its size class
        torch.npu.host_empty_cache()
        assert total() == 0

    run_python(script, PYTORCH_NPU_ALLOC_CONF=settings)

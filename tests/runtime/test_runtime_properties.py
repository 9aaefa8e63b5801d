"""Seeded random programs against simple models of the allocator and of the streams."""

import gc
import itertools
import random
from collections import Counter

import pytest
import torch

SETTINGS = [
    "",
    "expandable_segments:True",
    "expandable_segments:True,segment_size_mb:32,base_addr_aligned_kb:4,garbage_collection_threshold:0.001",
    "max_split_size_mb:21,roundup_power2_divisions:[1:2,8:4,>:1],garbage_collection_threshold:0.001",
    "multi_stream_lazy_reclaim:True,release_lock_on_npumalloc:True,large_segment_size_mb:12",
]
DEFAULTS = (
    "expandable_segments:False,segment_size_mb:20,large_segment_size_mb:20,base_addr_aligned_kb:16,"
    "multi_stream_lazy_reclaim:False,release_lock_on_npumalloc:False"
)


def check_against_snapshot(live):
    """Check that the statistics match the snapshot, and its blocks match the live tensors."""
    totals, blocks = Counter(), {}
    for segment in torch.npu.memory_snapshot():
        assert sum(block["size"] for block in segment["blocks"]) == segment["total_size"]
        totals["reserved_bytes"] += segment["total_size"]
        for block in segment["blocks"]:
            if block["state"] == "active_allocated":
                blocks[block["address"]] = block["requested_size"]
                totals["allocated_bytes"] += block["size"]
            if block["state"] != "inactive":
                totals["active_bytes"] += block["size"]
            elif len(segment["blocks"]) > 1 and not segment["is_expandable"]:
                totals["inactive_split_bytes"] += block["size"]
    statistics = torch.npu.memory_stats()
    assert {name: statistics[f"{name}.all.current"] for name in totals} == totals
    assert all(blocks[tensor.data_ptr()] == tensor.nbytes for tensor in live)
    ranges = sorted(blocks.items())
    assert all(a + size <= b for (a, size), (b, _) in itertools.pairwise(ranges))


@pytest.mark.parametrize("settings", SETTINGS)
def test_the_allocator_never_overlaps_tensors_and_frees_everything(settings, request):
    torch.npu.init()
    gc.collect()  # or tensors of earlier tests may be freed between two readings
    torch.npu.empty_cache()
    start = torch.npu.memory_stats()
    request.addfinalizer(lambda: torch.npu.memory._set_allocator_settings(DEFAULTS))
    torch.npu.memory._set_allocator_settings(settings)
    rng, pool = random.Random(settings), torch.npu.MemPool()
    streams = [torch.npu.current_stream(), torch.npu.Stream(), torch.npu.Stream()]
    live, reads = {}, []  # a tensor's first and last elements hold its number

    for number in range(1500):
        action = rng.random()
        if action < 0.5 or not live:
            stream = rng.choice(streams)
            with (
                torch.npu.stream(stream),
                torch.npu.use_mem_pool(pool) if action < 0.05 else torch.no_grad(),
            ):
                tensor = torch.empty(
                    int(2 ** rng.uniform(1, 23.5)), dtype=torch.int32, device="npu"
                )
                tensor[:: tensor.numel() - 1] = number
            live[number] = tensor, stream
        elif action < 0.98:
            key = rng.choice(list(live))
            (tensor, owner), reader = live.pop(key), rng.choice(streams)
            reader.wait_stream(owner)
            tensor.record_stream(reader)
            with torch.npu.stream(reader):
                reads.append((tensor[:: tensor.numel() - 1].clone(), key))
        elif action < 0.99:
            torch.npu.empty_cache()
        else:
            check_against_snapshot([tensor for tensor, _ in live.values()])

    torch.npu.synchronize()
    assert all(read.tolist() == [key, key] for read, key in reads)
    del live, reads, tensor, pool
    torch.npu.empty_cache()
    end = torch.npu.memory_stats()
    assert all(end[key] <= start[key] for key in start if key.endswith(".current") and key in end)


@pytest.mark.emulator
@pytest.mark.parametrize(("level", "per_stream"), [(0, 0), (1, 0), (1, 1), (2, 1)])
def test_queues_and_events_keep_the_order_of_a_sequential_model(run_python, level, per_stream):
    def script():
        import random

        # Each cell has one event, recorded after each use and awaited before the next, so every
        # schedule must give what running the steps one by one gives.
        rng = random.Random(0)
        kinds = (torch.npu.Stream, torch.npu.Stream, torch.npu.Stream, torch.npu.SyncLaunchStream)
        streams = [kind(device) for device in (0, 1) for kind in kinds]
        model = list(range(1, 7))
        cells = [torch.full((2,), value, device=f"npu:{i % 2}") for i, value in enumerate(model)]
        events = [torch.npu.current_stream(cell.device).record_event() for cell in cells]

        def use(index, stream):
            events[index].wait(stream)
            return cells[index]

        def done(index, stream):
            if rng.random() < 0.2:
                events[index] = torch.npu.Event()  # frees the old one while waits are queued
            events[index].record(stream)

        for step in range(1500):
            target, source = rng.sample(range(6), 2)
            writer, reader = (rng.choice(streams[4 * (i % 2) :][:4]) for i in (target, source))
            if reader.device == writer.device:
                reader = writer
            with torch.npu.stream(reader), torch.npu.stream(writer):
                operand = use(source, reader).to(writer.device)
                use(target, writer).mul_(3).add_(operand).remainder_(1009)
            done(source, reader), done(target, writer)
            model[target] = (3 * model[target] + model[source]) % 1009
            if step % 100 == 0:
                events[target].synchronize()
                assert events[target].query() and cells[target].tolist() == [model[target]] * 2
        for index, event in enumerate(events):
            event.synchronize()
            assert cells[index].tolist() == [model[index]] * 2

    run_python(
        script,
        NPU_EMU_DEVICES=2,
        NPU_EMU_JITTER=5,
        TASK_QUEUE_ENABLE=level,
        PER_STREAM_QUEUE=per_stream,
    )

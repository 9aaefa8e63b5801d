"""Streams, events, the task queue and thread affinity."""

import ctypes
import os
import threading
import time
from pathlib import Path

import pytest
import torch

from tests.support import keep_busy


def test_a_launch_returns_before_its_kernel_ends():
    keep_busy()
    assert not torch.npu.current_stream().query()
    torch.npu.synchronize()
    assert torch.npu.current_stream().query()


def test_stream_contexts_nest_and_restore():
    outer, inner = torch.npu.Stream(), torch.npu.Stream(priority=-1)
    assert (outer.priority, inner.priority) == (0, -1)
    with torch.npu.stream(outer):
        with inner:
            assert torch.npu.current_stream() == inner == torch.accelerator.current_stream()
        with torch.npu.stream(None):
            assert torch.npu.current_stream() == outer
    assert torch.npu.current_stream() == torch.npu.default_stream()
    assert outer.npu_stream != inner.npu_stream


def test_a_stream_waits_for_another():
    side = torch.npu.Stream()
    keep_busy()
    value = torch.full((4,), 3.0, device="npu")
    side.wait_stream(torch.npu.current_stream())
    with torch.npu.stream(side):
        assert (value * 2).tolist() == [6] * 4


def test_events_can_be_queried_and_timed():
    start, end = (torch.npu.Event(enable_timing=True) for _ in range(2))
    assert end.query()
    start.record()
    keep_busy()
    end.record()
    assert not end.query()
    end.synchronize()
    assert end.query() and start.elapsed_time(end) > 0
    with pytest.raises(ValueError, match="enable_timing"):
        torch.npu.current_stream().record_event().elapsed_time(end)


def test_backward_runs_on_the_stream_of_its_forward():
    weight = torch.ones(8, device="npu", requires_grad=True)
    side = torch.npu.Stream()
    side.wait_stream(torch.npu.current_stream())
    with torch.npu.stream(side):
        loss = (weight * keep_busy().sum()).sum()
    torch.npu.current_stream().wait_stream(side)
    loss.backward()
    assert weight.grad.tolist() == pytest.approx([768] * 8, rel=1e-2)


def test_new_threads_need_no_set_up():
    results = {}

    def work(number):
        total = torch.zeros(16, device="npu")
        for _ in range(2000):
            total = total + number
        results[number] = total.sum().item()

    threads = [threading.Thread(target=work, args=(n,)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {n: 32000 * n for n in range(4)}


def test_the_profiler_does_not_see_the_emulators_kernels():
    x = torch.ones(4, device="npu")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        for _ in range(20):
            (x + 1).cpu()
    counts = {event.key: event.count for event in profile.key_averages()}
    assert counts["aten::add"] == counts["aten::copy_"] == 20


MODES = [{"TASK_QUEUE_ENABLE": level} for level in (0, 1, 2)] + [{"ASCEND_LAUNCH_BLOCKING": 1}]


@pytest.mark.emulator
@pytest.mark.parametrize("mode", MODES, ids=lambda mode: "{}={}".format(*next(iter(mode.items()))))
def test_each_launch_mode_computes_orders_and_reports(run_python, mode):
    def script():
        import os

        # More launches than any queue holds, with workspaces, on two streams and two devices.
        x = torch.arange(12.0).view(3, 4)
        total, side = torch.zeros(4, 3, device="npu"), torch.npu.Stream()
        transposed = x.npu().T
        for _ in range(5000):
            total = total + transposed
        side.wait_stream(torch.npu.current_stream())
        with torch.npu.stream(side):
            moved = (total * 2).to("npu:1")
        assert torch.equal((moved + 1).cpu(), x.T * 10000 + 1)

        # A refused dtype is still widened in time, even after the operator accepted another.
        for dtype in (torch.float32, torch.float32, torch.int16):
            assert (-torch.ones(2, dtype=dtype, device="npu")).tolist() == [-1, -1]

        table, rows = torch.ones(5, 3, device="npu"), torch.tensor([1, 7], device="npu")
        blocking = "ASCEND_LAUNCH_BLOCKING" in os.environ
        with pytest.raises(
            RuntimeError, match=r"aclnnIndexSelect.*float32\[5, 3\].*int64\[2\].*out of range"
        ) as caught:
            table.index_select(0, rows)
            assert not blocking
            torch.npu.synchronize()
        assert ("ASCEND_LAUNCH_BLOCKING=1" in str(caught.value)) != blocking
        assert table.sum().item() == 15

    run_python(script, NPU_EMU_DEVICES=2, NPU_EMU_JITTER=1, **mode)


def test_an_external_event_holds_a_stream_until_a_later_record():
    event, side, x = torch.npu.ExternalEvent(), torch.npu.Stream(), torch.zeros(1, device="npu")
    for step in (1, 2):
        side.wait_stream(torch.npu.current_stream())
        event.wait(side)
        with torch.npu.stream(side):
            seen = x.clone()
        x.fill_(step)
        torch.npu.current_stream().synchronize()
        assert not side.query()
        event.record()
        side.synchronize()
        assert seen.item() == step


def test_host_functions_run_in_stream_order_and_report_their_errors():
    stream, host, seen = torch.npu.Stream(), torch.zeros(1).pin_memory(), []
    with torch.npu.stream(stream):
        for value in range(3):
            host.copy_(keep_busy()[0, :1] * 0 + value, non_blocking=True)
            torch.npu._launch_host_func(stream, lambda tensor: seen.append(tensor.item()), host)
    torch.npu._launch_host_func(stream, lambda zero: 1 / zero, 0)
    with pytest.raises(ZeroDivisionError):
        stream.synchronize()
    assert seen == [0, 1, 2]


def test_another_librarys_stream_can_be_used():
    handle = ctypes.c_void_p()
    assert torch.npu.npurt().npuStreamCreate(ctypes.addressof(handle)) == 0
    stream = torch.npu.ExternalStream(handle.value)
    assert stream.npu_stream == handle.value and stream == torch.npu.ExternalStream(handle.value)
    with torch.npu.stream(stream):
        x = torch.ones(3, device="npu") * 2
    torch.npu.current_stream().wait_stream(stream)
    assert x.tolist() == [2] * 3
    assert torch.npu.npurt().npuStreamDestroy(handle.value) == 0
    with pytest.raises(RuntimeError, match="no NPU stream with id 9999"):
        torch.npu.Stream(stream_id=9999, device_index=0, device_type=stream.device_type)


def test_the_sync_debug_mode_finds_hidden_waits():
    x = torch.ones(3, device="npu")
    torch.npu.set_sync_debug_mode("error")
    try:
        (x + 1).to("cpu", non_blocking=True)
        torch.npu.synchronize()
        for wait in (x.sum().item, x.cpu, x.nonzero):
            with pytest.raises(RuntimeError, match="synchronizing NPU operation"):
                wait()
        torch.npu.set_sync_debug_mode(1)
        with pytest.warns(UserWarning, match=r"Tensor.item\(\)"):
            assert x.sum().item() == 3
    finally:
        torch.npu.set_sync_debug_mode(0)


def test_elapsed_time_needs_no_synchronize():
    start, end = (torch.npu.Event(enable_timing=True) for _ in range(2))
    start.record()
    torch.npu._launch_host_func(torch.npu.current_stream(), time.sleep, 0.02)
    end.record()
    milliseconds = start.elapsed_time(end)
    assert milliseconds >= 20
    assert (end.recorded_time() - start.recorded_time()) / 1000 == pytest.approx(
        milliseconds, abs=0.01
    )


@pytest.mark.emulator
def test_pools_limits_and_copies_between_devices(run_python):
    def script():
        import json

        def calls(name):
            return [line["args"] for line in map(json.loads, open("trace")) if line["call"] == name]

        assert len({torch.npu.Stream() for _ in range(20)}) == 8
        assert len({torch.npu.SyncLaunchStream() for _ in range(20)}) == 4

        x = torch.ones(4, device="npu")
        for _ in range(50):
            x = x.to("npu:1").to("npu:0")
        assert x.tolist() == [1] * 4 and len(calls("aclrtCreateEventExWithFlag")) == 2

        side = torch.npu.Stream()
        torch.npu.set_device_limit(0, cube_num=10)
        torch.npu.set_stream_limit(side, vector_num=8)
        assert torch.npu.get_stream_limit(side) == {"cube_core_num": 10, "vector_core_num": 8}
        with torch.npu.stream(side):
            x + 1
        side.synchronize()
        assert int(calls("aclrtUseStreamResInCurrentThread")[-1]["stream"], 16) == side.npu_stream
        with pytest.raises(RuntimeError, match="20 cube cores, not 99"):
            torch.npu.set_device_limit(0, 99)

        torch.npu.set_deterministic_level(2)
        x + 1
        assert calls("aclrtSetSysParamOpt") == [{"opt": 2, "value": 1}]

    run_python(script, NPU_EMU_DEVICES=2, NPU_EMU_TRACE="trace", STREAMS_PER_DEVICE=8)


@pytest.mark.emulator
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
@pytest.mark.parametrize("mode", [1, 2])
def test_threads_are_bound_within_the_cpuset(run_python, mode):
    def script():
        import os

        import torch_npu

        first, second = cores = sorted(os.sched_getaffinity(0))[:2]
        os.sched_setaffinity(0, cores)
        torch.npu.set_device(2 - mode)
        torch.ones(1, device="npu").item()
        tasks = Path("/proc/self/task").iterdir()
        [queue] = [int(task.name) for task in tasks if "queue" in (task / "comm").read_text()]
        main = {second if mode == 1 else first}
        assert os.sched_getaffinity(0) == main and os.sched_getaffinity(queue) == {second}
        torch_npu.utils.set_thread_affinity()
        assert os.sched_getaffinity(0) == {second}
        torch_npu.utils.reset_thread_affinity()
        assert os.sched_getaffinity(0) == main

    run_python(script, CPU_AFFINITY_CONF=mode, NPU_EMU_DEVICES=3 - mode, TASK_QUEUE_ENABLE=1)


def test_the_device_interface_is_registered_with_dynamo(run_python):
    def script():
        from torch._dynamo.device_interface import get_interface_for_device

        import torch_npu._inductor  # noqa: F401

        interface, side = get_interface_for_device(torch.device("npu:0")), torch.npu.Stream()
        with interface.stream(side):
            assert interface.get_raw_stream(0) == side.npu_stream
        interface._set_stream_by_id(side.stream_id, side.device_index, side.device_type)
        assert torch.npu.current_stream() == side

    run_python(script)


def test_kernels_of_several_streams_keep_their_temporaries_apart():
    def work(x, weight):
        return torch.conv2d(x, weight, padding=1).flatten(1) @ x.flatten(1).T

    # Small integers keep every sum exact. The sizes differ, so gaps of all kinds are reused.
    jobs = [
        (torch.randint(-1, 2, (batch, 16, 48, 48)).half(), torch.randint(2, (16, 16, 3, 3)).half())
        for batch in torch.randint(1, 12, (24,)).tolist()
    ]
    on_device = [(x.npu(), weight.npu()) for x, weight in jobs]
    torch.npu.synchronize()
    results = []
    for job in on_device:
        with torch.npu.stream(torch.npu.Stream()):
            results.append(work(*job))
    expected = [work(x.float(), weight.float()).half() for x, weight in jobs]
    torch.npu.synchronize()
    assert all(torch.equal(got.cpu(), want) for got, want in zip(results, expected, strict=True))

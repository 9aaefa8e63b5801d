"""Any thread that could read the output of a failed kernel gets the kernel's error first."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

pytestmark = pytest.mark.emulator


def fails():
    return pytest.raises(torch.AcceleratorError, match=r"out of (bounds|range)")


def bad_lookup(index=None):
    index = torch.tensor([9], device="npu") if index is None else index
    return torch.ones(4, 4, device="npu").index_select(0, index)


def in_new_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def poll(query):
    while not query():
        time.sleep(0.001)


def through_another_stream(result, side):
    torch.npu.current_stream().wait_stream(side)
    (result + 1).sum().item()


WAITS = {
    "another stream": through_another_stream,
    "event": lambda result, side: side.record_event().synchronize(),
    "event query": lambda result, side: poll(side.record_event().query),
    "stream query": lambda result, side: poll(side.query),
    "device": lambda result, side: torch.npu.synchronize(),
}


@pytest.mark.parametrize("wait", WAITS)
def test_a_fault_on_a_side_stream_is_raised_once(wait):
    side = torch.npu.Stream()
    with torch.npu.stream(side):
        result = bad_lookup()
    with fails():
        WAITS[wait](result, side)
    side.synchronize()


def test_a_fault_is_raised_although_its_stream_stays_busy():
    side, gate = torch.npu.Stream(), torch.npu.ExternalEvent()
    with torch.npu.stream(side):
        result = bad_lookup()
    torch.npu.current_stream().wait_stream(side)
    gate.wait(side)
    try:
        with pytest.raises(torch.AcceleratorError, match="stream is still busy"):
            result.cpu()
    finally:
        gate.record()
    with fails():
        side.synchronize()


def test_a_fault_is_raised_in_other_threads_until_its_own_thread_has_seen_it():
    result = bad_lookup()
    for _ in range(2):
        with fails():
            in_new_thread(result.cpu)
    with fails():
        result.cpu()
    assert in_new_thread(lambda: torch.ones(2, device="npu").sum().item()) == 2


def test_a_fault_is_raised_in_each_thread_with_work_on_the_stream():
    index = torch.tensor([9], device="npu")
    with ThreadPoolExecutor(1) as pool:
        result = bad_lookup(index)
        doubled = pool.submit(lambda: result * 2).result()
        with fails():
            result.cpu()
        with fails():
            pool.submit(doubled.cpu).result()
        pool.submit(torch.npu.synchronize).result()


def test_the_fault_of_a_thread_that_has_ended_is_raised_once():
    result = in_new_thread(bad_lookup)
    with fails():
        result.cpu()
    in_new_thread(torch.npu.synchronize)


@pytest.mark.parametrize("waits_in_backward", [False, True])
def test_a_fault_in_a_backward_pass_is_raised_once(waits_in_backward):
    def step(hook):
        x = torch.ones(2, device="npu", requires_grad=True)
        doubled = x * 2
        doubled.register_hook(hook)
        doubled.sum().backward()
        return x.grad.tolist()

    def bad_hook(gradient):
        result = bad_lookup()
        if waits_in_backward:
            result.cpu()

    with fails():
        step(bad_hook)
    assert step(lambda gradient: gradient.cpu().npu()) == [2, 2]


def test_a_wait_ends_while_another_thread_keeps_the_stream_busy():
    stream, stop = torch.npu.current_stream(), threading.Event()
    x, queued = torch.ones(1, device="npu"), threading.Semaphore(3)

    def task(_):
        time.sleep(0.01)
        queued.release()

    def feed():
        while queued.acquire() and not stop.is_set():
            torch.npu._launch_host_func(stream, task, None)

    torch.npu._launch_host_func(stream, time.sleep, 0.1)
    feeder = threading.Thread(target=feed)
    feeder.start()
    try:
        assert x.item() == 1
    finally:
        stop.set()
        feeder.join()


@pytest.mark.parametrize(
    "settings", [{"TASK_QUEUE_ENABLE": 1}, {"NPU_EMU_CANN": "8.1.RC1"}], ids=str
)
def test_many_threads_never_read_a_failed_result(run_python, settings):
    def script():
        from concurrent.futures import ThreadPoolExecutor

        table, bad, good = torch.ones(4, 4).npu(), torch.tensor([9]).npu(), torch.tensor([1]).npu()

        def serve(number):
            for request in range(100):
                is_bad, side = request % 7 == number, torch.npu.Stream()
                with torch.npu.stream(side if request % 2 else None):
                    rows = table.index_select(0, bad if is_bad else good)
                torch.npu.current_stream().wait_stream(side)
                try:
                    assert rows.sum().item() == 4 and not is_bad
                except torch.AcceleratorError:
                    while True:  # one wait raises one fault, and this one may be another thread's
                        try:
                            torch.npu.synchronize()
                            break
                        except torch.AcceleratorError:
                            pass

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(serve, range(4)))

    run_python(script, **settings)

"""Failures and hangs reach the caller with their cause, and the process then exits cleanly."""

import pytest
import torch

pytestmark = pytest.mark.emulator

QUEUES = [{"TASK_QUEUE_ENABLE": 0}, {"TASK_QUEUE_ENABLE": 1}]


def test_a_failed_allocation_a_failed_kernel_and_a_flipped_bit(run_python):
    def script():
        x = torch.ones(4, device="npu")
        _big = torch.empty(1 << 22, device="npu")  # fails once, and the allocator retries
        assert torch.npu.memory_stats()["num_alloc_retries"] == 1
        with pytest.raises(torch.OutOfMemoryError, match="NPU out of memory"):
            torch.empty(1 << 24, device="npu")

        with pytest.raises(torch.AcceleratorError, match=r"aclnnExp.*float32\[4\].*NPU_EMU_FAULT"):
            x.exp().cpu()
        assert (x + x).tolist() == [0, 2, 2, 2]
        assert (x + x).tolist() == [2, 2, 2, 2]

    done = run_python(script, NPU_EMU_FAULT="alloc:2, Kernel : 2,bitflip:3,alloc:4+")
    assert "Warning" not in done.stderr


@pytest.mark.parametrize("queue", QUEUES, ids=str)
def test_waits_for_a_hung_kernel_time_out(run_python, queue):
    def script():
        x = torch.ones(4, device="npu").exp()
        event = torch.npu.current_stream().record_event()
        for wait, name in ((x.cpu, "copy to the CPU"), (event.synchronize, "Event.synchronize")):
            with pytest.raises(
                torch.AcceleratorError, match=f"{name}.* timed out.*50 ms.*ACL_STREAM_TIMEOUT"
            ):
                wait()
        with torch.npu.stream(torch.npu.Stream()):
            assert torch.ones(2, device="npu").sum().item() == 2
        torch.npu.synchronize()

    done = run_python(
        script,
        status=1,
        NPU_EMU_FAULT="hang:2",
        ACL_STREAM_TIMEOUT=50,
        ACL_DEVICE_SYNC_TIMEOUT=1,
        **queue,
    )
    assert "ACL_DEVICE_SYNC_TIMEOUT" in done.stderr.splitlines()[-2]


def test_the_operator_time_limit_names_the_hung_kernel(run_python):
    def script():
        torch.npu.set_op_timeout_ms(100)
        x = torch.ones(4, device="npu")
        with pytest.raises(torch.AcceleratorError, match=r"aclnnExp.*time limit of 100 ms"):
            x.exp().cpu()
        assert x.sum().item() == 4

    run_python(script, NPU_EMU_FAULT="hang:2")


@pytest.mark.parametrize("queue", QUEUES, ids=str)
def test_ctrl_c_ends_a_wait(run_python, queue):
    def script():
        import os
        import signal
        import threading

        signal.signal(signal.SIGINT, signal.default_int_handler)
        x, graph = torch.ones(4, device="npu"), torch.npu.NPUGraph()
        with torch.npu.graph(graph):
            x.exp_()
        graph.replay()
        # With a queue, launch more than the stream holds, so the queue's thread blocks too.
        for _ in range(3000 if os.environ["TASK_QUEUE_ENABLE"] == "1" else 3):
            x.add_(1)
        stream = torch.npu.current_stream()
        for wait in (torch.npu.synchronize, stream.synchronize, x.tolist):
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            with pytest.raises(KeyboardInterrupt):
                wait()

    done = run_python(script, NPU_EMU_FAULT="hang:2", **queue)
    assert "Warning" not in done.stderr


@pytest.mark.parametrize("queue", QUEUES, ids=str)
def test_ctrl_c_ends_a_launch_that_blocks_on_a_full_queue(run_python, queue):
    def script():
        import os
        import signal
        import threading

        signal.signal(signal.SIGINT, signal.default_int_handler)
        x, host, graph = (
            torch.ones(4, device="npu"),
            torch.ones(4).pin_memory(),
            torch.npu.NPUGraph(),
        )
        with torch.npu.graph(graph):
            x.exp_()
        for _ in range(900):  # so that the queues do not fill from their first slot
            x.neg_()
        graph.replay()
        for launch in (x.neg_, lambda: x.copy_(host, non_blocking=True), graph.replay):
            threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
            with pytest.raises(KeyboardInterrupt):
                while True:
                    launch()

    done = run_python(script, NPU_EMU_FAULT="hang:2", **queue)
    assert "Warning" not in done.stderr


def test_long_waits_write_no_error_to_canns_log(run_python):
    def script():
        import time

        stream = torch.npu.current_stream()
        for wait in (
            stream.synchronize,
            torch.npu.synchronize,
            lambda: stream.record_event().synchronize(),
        ):
            torch.npu._launch_host_func(stream, time.sleep, 0.7)
            wait()
            assert stream.query()

    done = run_python(script, ASCEND_SLOG_PRINT_TO_STDOUT=1)
    assert "ERROR" not in done.stdout


def test_an_invalid_fault_setting_is_refused(run_python):
    def script():
        with pytest.raises(RuntimeError, match=r"NPU_EMU_FAULT=kernel:0 is not valid.*kernel:20"):
            torch.ones(1, device="npu")

    run_python(script, NPU_EMU_FAULT="kernel:0")

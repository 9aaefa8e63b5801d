"""Sharing tensors and events between processes."""

import pickle
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import pytest
import torch

import torch_npu


@pytest.mark.emulator
@pytest.mark.parametrize("expandable", [False, True])
def test_two_processes_use_the_same_memory(run_python, expandable):
    def script():
        import time

        def active():
            torch.npu.ipc_collect()
            return torch.npu.memory_stats()["active.all.current"]

        def consumer(inbox, outbox):
            view, weight, large, empty, ready = inbox.get()
            assert view.tolist() == [[1, 5], [2, 6]] and empty.shape == (0, 3)
            assert isinstance(weight, torch.nn.Parameter) and weight.requires_grad
            assert torch.npu.memory_allocated() == 0
            with pytest.raises(RuntimeError, match="Send a clone"):
                torch.multiprocessing.reductions.reduce_tensor(view)
            outbox.put("received")
            inbox.get()
            ready.wait()
            view.mul_(large[-1])
            ready.record()
            outbox.put("multiplied")
            function, arguments = inbox.get()
            moved = function(*arguments[:6], 1, *arguments[7:])
            assert moved.device.index == 1 and (moved + 1).tolist() == [8]
            del view, weight, large, moved
            outbox.put("released")

        if __name__ == "__main__":
            context = torch.multiprocessing.get_context("spawn")
            inbox, outbox = context.Queue(), context.Queue()
            process = context.Process(target=consumer, args=(inbox, outbox))
            process.start()
            base, large = (
                torch.arange(8.0, device="npu").view(2, 4),
                torch.zeros(12 << 20, device="npu"),
            )
            ready, weight = (
                torch.npu.Event(interprocess=True),
                torch.nn.Parameter(torch.ones(2, device="npu")),
            )
            inbox.put((base.T[1:3], weight, large, base.new_empty(0, 3), ready))
            assert outbox.get() == "received"

            torch.npu._launch_host_func(torch.npu.current_stream(), time.sleep, 0.3)
            large.fill_(10)
            ready.record()
            del large, weight
            torch.npu.empty_cache()
            assert active() == 3
            inbox.put("recorded")
            assert outbox.get() == "multiplied"
            ready.synchronize()
            assert base.tolist() == [[0, 10, 20, 3], [4, 50, 60, 7]]

            inbox.put(
                torch.multiprocessing.reductions.reduce_tensor(torch.full((1,), 7, device="npu:1"))
            )
            assert outbox.get() == "released"
            process.join()
            assert process.exitcode == 0 and active() == 1
            del base
            torch.npu.empty_cache()
            assert torch.npu.memory_reserved(0) == torch.npu.memory_reserved(1) == 0

    run_python(
        script, NPU_EMU_DEVICES=2, PYTORCH_NPU_ALLOC_CONF=f"expandable_segments:{expandable}"
    )


def test_a_tensor_can_come_back_to_its_own_process():
    x = torch.ones(3, device="npu")
    message = ForkingPickler.dumps([x, torch.ones(2)])
    received, on_cpu = pickle.loads(message)
    received.add_(1)
    assert x.tolist() == [2] * 3 and on_cpu.is_shared()
    del received
    torch.npu.ipc_collect()
    with pytest.raises(RuntimeError, match="only once"):
        pickle.loads(message)


def test_what_cannot_be_shared_says_why():
    reduce = torch_npu.multiprocessing.reductions.reduce_tensor
    with pytest.raises(RuntimeError, match="non-leaf"):
        reduce(torch.ones(1, device="npu", requires_grad=True) * 2)
    function, arguments = reduce(torch.ones(1, device="npu"))
    with pytest.raises(RuntimeError, match="another release"):
        function(*arguments[:7], b"1" + arguments[7][1:], *arguments[8:])
    function(*arguments)
    with pytest.raises(RuntimeError, match="interprocess=True"):
        torch.npu.current_stream().record_event().ipc_handle()
    with pytest.raises(ValueError, match="64 bytes"):
        torch.npu.Event.from_ipc_handle(0, b"short")


def test_a_message_is_unpickled_only_once():
    x = torch.ones(3, device="npu")
    message = ForkingPickler.dumps(x)
    received = pickle.loads(message)
    with pytest.raises(RuntimeError, match="only once"):
        pickle.loads(message)
    del received
    later = ForkingPickler.dumps(x + 1)  # reuses the first message's reference-count slot
    with pytest.raises(RuntimeError, match="only once"):
        pickle.loads(message)
    assert pickle.loads(later).tolist() == [2] * 3


@pytest.mark.emulator
def test_a_handle_of_reduce_tensor_is_valid_while_its_sender_keeps_the_tensor(run_python):
    """This mimics a weight update, in which each worker rebuilds one buffer for every chunk."""

    def script():
        import glob
        import os

        from torch.multiprocessing.reductions import reduce_tensor

        from torch_npu.multiprocessing.reductions import rebuild_npu_tensor

        def receive(pipe):
            while arguments := pipe.recv():
                try:
                    pipe.send(rebuild_npu_tensor(*arguments[:6], 0, *arguments[7:]).tolist())
                except RuntimeError as error:
                    pipe.send(str(error))

        def send(pipe):
            pipe.send(reduce_tensor(torch.ones(2, device="npu"))[1])
            os.kill(os.getpid(), 9)

        def start(target):
            ours, theirs = context.Pipe()
            process = context.Process(target=target, args=(theirs,), daemon=True)
            process.start()
            return ours, process

        def ask(arguments):
            return [(pipe.send(arguments), pipe.recv())[1] for pipe, _ in workers]

        context = torch.multiprocessing.get_context("fork")
        workers = [start(receive), start(receive)]
        pipe, killed = start(send)
        killed.join()
        assert all("has ended" in answer for answer in ask(pipe.recv()))
        creators = [line.split()[4] for line in Path("/proc/sysvipc/shm").read_text().splitlines()]
        assert str(killed.pid) not in creators and not glob.glob(f"/dev/shm/*_{killed.pid}_*")

        buffer = torch.zeros(2, device="npu")
        _, arguments = reduce_tensor(buffer)
        for chunk in range(3):
            buffer.fill_(chunk)
            torch.npu.synchronize()
            assert ask(arguments) == [[chunk] * 2] * 2
            torch.npu.ipc_collect()
        _, again = reduce_tensor(buffer)
        del buffer
        torch.npu.ipc_collect()
        assert rebuild_npu_tensor(*again).tolist() == [2, 2]
        torch.npu.ipc_collect()
        assert torch.npu.memory_stats()["active.all.current"] == 0
        assert all("already been released" in answer for answer in ask(arguments))

    run_python(script, TORCH_DEVICE_BACKEND_AUTOLOAD=0)

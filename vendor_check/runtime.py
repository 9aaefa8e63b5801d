"""Runtime programs that both adapters must run correctly. Needs two devices."""

from typing import Any

import torch

import torch_npu

npu = torch_npu.npu


def graph_on_two_streams() -> None:
    x, side, graph = torch.ones(4, device="npu"), npu.Stream(), npu.NPUGraph()
    with npu.graph(graph):
        side.wait_stream(npu.current_stream())
        with npu.stream(side):
            branch = x * 2
        result = x + 1
        npu.current_stream().wait_stream(side)
        result *= branch
    x.fill_(3)
    graph.replay()
    assert result.tolist() == [24] * 4


def graph_with_random_numbers() -> None:
    def draw() -> torch.Tensor:
        return torch.cat([torch.rand(8, device="npu"), torch.randn(8, device="npu")])

    graph = npu.NPUGraph()
    with npu.graph(graph):
        numbers = draw()
    torch.manual_seed(1)
    eager = [draw(), draw()]
    torch.manual_seed(1)
    for expected in eager:
        graph.replay()
        assert torch.equal(numbers.cpu(), expected.cpu())


def task_update() -> None:
    x, out = torch.ones(4, device="npu"), torch.zeros(4, device="npu")
    graph, event, updater = npu.NPUGraph(), npu.ExternalEvent(), npu.Stream()
    with npu.graph(graph):
        stream = npu.current_stream()
        event.wait(stream)
        event.reset(stream)
        npu.graph_task_group_begin(stream)
        torch.add(x, x, alpha=2, out=out)
        group = npu.graph_task_group_end(stream)
    for alpha in (4, 7):
        with npu.stream(updater):
            npu.graph_task_update_begin(updater, group)
            torch.add(x, x, alpha=alpha, out=out)
            npu.graph_task_update_end(updater)
            event.record(updater)
        # The vendor's wheel leaves a wait out of the graph if its event was never recorded.
        npu.current_stream().wait_stream(updater)
        graph.replay()
        assert out.tolist() == [1 + alpha] * 4


def empty_cache_and_copies() -> None:
    tensors = [torch.full((size << 20,), size, device="npu") for size in (1, 7, 3)]
    del tensors[1]
    npu.empty_cache()
    assert [tensor[-1].item() for tensor in tensors] == [1, 3]
    pinned = torch.arange(4).pin_memory()
    assert pinned.to("npu", non_blocking=True).to("npu:1").tolist() == [0, 1, 2, 3]


def swapped_memory() -> None:
    swapped = torch_npu.empty_with_swapped_memory([4], dtype=torch.float32, device="npu:0")
    assert torch.full((4,), 2.0, device="npu").mul_(swapped.fill_(3)).tolist() == [6] * 4


def double_it(inbox: Any) -> None:
    tensor, event = inbox.get()
    event.wait()
    tensor.mul_(2)
    npu.synchronize()


def two_processes() -> None:
    context = torch.multiprocessing.get_context("spawn")
    inbox, tensor = context.Queue(), torch.ones(4, device="npu")
    event = npu.Event(interprocess=True)
    event.record()
    process = context.Process(target=double_it, args=(inbox,))
    process.start()
    inbox.put((tensor, event))
    process.join()
    assert process.exitcode == 0 and tensor.tolist() == [2] * 4


PROGRAMS = (
    graph_on_two_streams,
    graph_with_random_numbers,
    task_update,
    empty_cache_and_copies,
    swapped_memory,
    two_processes,
)

if __name__ == "__main__":
    for program in PROGRAMS:
        print(program.__name__, flush=True)
        program()

"""Capturing and replaying with NPUGraph."""

import copy
import gc
import json
import threading

import pytest
import torch

import torch_npu
from tests.support import assert_matches, keep_busy


def captured(work, **options):
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph, **options):
        result = work()
    return graph, result


def test_a_capture_runs_nothing_and_each_replay_rereads_the_inputs():
    x, total = torch.ones(4, device="npu"), torch.zeros(4, device="npu")

    def work():
        assert torch.npu.is_current_stream_capturing()
        return total.add_(x.exp())

    graph, _ = captured(work)
    assert total.tolist() == [0] * 4 and not torch.npu.is_current_stream_capturing()
    for value in (0.0, 1.0, 2.0):
        x.fill_(value)
        graph.replay()
    assert_matches(total, torch.arange(3.0).exp().sum().expand(4))


def test_a_whole_training_step_replays_as_the_cpu_trains():
    model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.GELU(), torch.nn.Linear(16, 2))
    ours, batches = copy.deepcopy(model).npu(), torch.randn(5, 4, 8)
    optimizers = [torch.optim.Adam(m.parameters(), capturable=m is ours) for m in (model, ours)]

    def step(net, optimizer, batch):
        optimizer.zero_grad()
        net(batch).square().mean().backward()
        optimizer.step()

    static = batches[0].npu()
    step(ours, optimizers[1], static)
    graph, _ = captured(lambda: step(ours, optimizers[1], static))
    for batch in batches[1:]:
        static.copy_(batch)
        graph.replay()
    for batch in batches:
        step(model, optimizers[0], batch)
    assert_matches(list(ours.parameters()), list(model.parameters()))


def test_other_streams_join_by_waiting():
    x, side = torch.arange(4.0, device="npu"), torch.npu.Stream()

    def work():
        main = torch.npu.current_stream()
        doubled = x * 2
        side.wait_stream(main)
        with torch.npu.stream(side):
            assert torch.npu.is_current_stream_capturing()
            branch = doubled + 1
        doubled.record_stream(side)
        del doubled
        other = x - 1
        main.wait_stream(side)
        return branch * other

    graph, result = captured(work)
    graph.replay()
    assert result.tolist() == [-1, 0, 5, 14] and not side.is_capturing()


def test_a_graph_keeps_its_memory_until_it_is_deleted():
    gc.collect()
    torch.npu.empty_cache()
    before, x = torch.npu.memory_reserved(), torch.ones(1 << 22, device="npu")
    first, sum_of_first = captured(lambda x=x: (x * 2).sum())
    held = torch.npu.memory_reserved()
    second, sum_of_second = captured(lambda x=x: (x * 3).sum(), pool=first.pool())
    assert torch.npu.memory_reserved() == held
    del first
    torch.npu.empty_cache()
    unrelated = torch.zeros(1 << 22, device="npu")
    second.replay()
    assert sum_of_second.item() == 3 << 22 and not unrelated.any()
    del second, sum_of_first, sum_of_second, x, unrelated
    torch.npu.empty_cache()
    assert torch.npu.memory_reserved() == before


def attention_with_dropout():
    query = torch.ones(1, 2, 16, 16, dtype=torch.half, device="npu")
    value = torch.arange(16, dtype=torch.half, device="npu").view(16, 1).expand_as(query)
    value = value.clone().requires_grad_()
    out = torch_npu.npu_fusion_attention(query, query, value, 2, "BNSD", keep_prob=0.5)[0]
    return torch.cat([out.detach(), *torch.autograd.grad(out.sum(), value)])


RANDOM_CALLS = {
    "rand": lambda: torch.rand(64, device="npu"),
    "randn": lambda: torch.randn(64, device="npu"),
    "randint": lambda: torch.randint(1000, (64,), device="npu"),
    "dropout": lambda: torch.nn.functional.dropout(torch.ones(64, device="npu")),
    "bernoulli": lambda: torch.bernoulli(torch.full((64,), 0.5, device="npu")),
    "multinomial": lambda: torch.multinomial(torch.ones(50, device="npu"), 20),
    "exponential": lambda: torch.empty(64, device="npu").exponential_(),
    "attention": attention_with_dropout,
}


@pytest.mark.emulator
@pytest.mark.parametrize("draw", RANDOM_CALLS.values(), ids=RANDOM_CALLS)
def test_replays_draw_the_numbers_that_eager_calls_would(draw):
    eager = [draw() for _ in range(6)]
    torch.manual_seed(0)
    graph, pair = captured(lambda: (draw(), draw()))
    replayed = []
    for _ in range(2):
        graph.replay()
        replayed += [part.clone() for part in pair]
    replayed += [draw(), draw()]
    assert all(map(torch.equal, eager, replayed)) and not torch.equal(eager[0], eager[2])


def test_randperm_with_a_custom_generator_differs_on_each_replay():
    generator = torch.Generator("npu").manual_seed(5)
    graph, order = captured(lambda: torch.randperm(40, device="npu", generator=generator))
    state, orders = torch.npu.get_rng_state(), set()
    for _ in range(3):
        graph.replay()
        assert sorted(order.tolist()) == list(range(40))
        orders.add(tuple(order.tolist()))
    assert len(orders) == 3 and torch.equal(torch.npu.get_rng_state(), state)


ILLEGAL = {
    r"Tensor\.item\(\)": lambda x: x.sum().item(),
    "blocking copy to the CPU": lambda x: x.cpu(),
    "blocking copy to the NPU": lambda x: torch.tensor([1.0], device="npu"),
    "aclnnNonzero": lambda x: x.nonzero(),
    r"torch\.npu\.synchronize": lambda x: torch.npu.synchronize(),
    r"Stream\.synchronize": lambda x: torch.npu.current_stream().synchronize(),
    r"Stream\.query": lambda x: torch.npu.current_stream().query(),
    "event recorded in a capture": lambda x: torch.npu.current_stream().record_event().query(),
    "outside the capture": lambda x: torch.npu.current_stream().wait_stream(
        torch.npu.default_stream()
    ),
    "Emptying the memory cache": lambda x: torch.npu.empty_cache(),
    "generator's seed": lambda x: torch.npu.manual_seed(99),
}


@pytest.mark.parametrize("name", ILLEGAL)
def test_an_illegal_call_is_named_and_the_capture_goes_on(name):
    x = torch.ones(3, device="npu")

    def work():
        with pytest.raises(RuntimeError, match=f"{name}.* not allowed while"):
            ILLEGAL[name](x)
        return x * 2

    graph, result = captured(work)
    graph.replay()
    assert result.tolist() == [2] * 3


def test_a_failed_capture_leaves_no_graph_and_a_usable_process():
    x, graph = torch.ones(3, device="npu"), torch.npu.NPUGraph()
    side = torch.npu.Stream(priority=-1)  # The ordinary pool may hand out the capturing stream.
    with pytest.raises(RuntimeError, match="never waited for it"), torch.npu.graph(graph):
        side.wait_stream(torch.npu.current_stream())
        with torch.npu.stream(side):
            x.add_(1)
    with pytest.raises(ZeroDivisionError), torch.npu.graph(graph):
        side.wait_stream(torch.npu.current_stream())
        raise ZeroDivisionError
    with pytest.raises(RuntimeError, match="whose capture has succeeded"):
        graph.replay()
    with pytest.raises(RuntimeError, match="default stream"):
        graph.capture_begin()
    assert torch.npu.current_stream() == torch.npu.default_stream()
    with torch.npu.graph(graph, stream=side):
        x.mul_(5)
    graph.replay()
    assert x.tolist() == [5] * 3


@pytest.mark.parametrize(
    ("mode", "allowed"), [("global", False), ("thread_local", True), ("relaxed", True)]
)
def test_the_capture_mode_decides_whether_other_threads_may_wait(mode, allowed):
    x, outcomes = torch.ones(1, device="npu"), []

    def read():
        try:
            outcomes.append(x.item())
        except RuntimeError as error:
            outcomes.append("capture_error_mode" in str(error) and None)

    def work():
        thread = threading.Thread(target=read)
        thread.start()
        thread.join()
        return x + 1

    graph, result = captured(work, capture_error_mode=mode)
    graph.replay()
    assert result.item() == 2 and outcomes == [1 if allowed else None]


def test_objects_deleted_during_a_capture_are_released_after_it():
    x, side = torch.ones(3, device="npu"), torch.npu.Stream()
    to_release = [captured(lambda: x + 1), torch.ones(3).pin_memory(), torch.ones(3, device="npu")]
    to_release[2].record_stream(side)
    with torch.npu.stream(side):
        to_release[1].to("npu", non_blocking=True)
    graph, result = captured(lambda: (to_release.clear(), x * 3)[1], stream=side)
    graph.replay()
    assert result.tolist() == [3] * 3
    torch.npu.empty_cache()
    statistics = torch.npu.memory_stats()
    assert statistics["active.all.current"] == statistics["allocation.all.current"]


def test_a_graph_reads_pinned_memory_at_each_replay():
    host = torch.zeros(4).pin_memory()
    graph, result = captured(lambda: host.to("npu", non_blocking=True) + 1)
    host.fill_(6)
    graph.replay()
    assert result.tolist() == [7] * 4


def test_a_task_group_is_updated_while_the_replay_waits_for_it():
    x, out = torch.ones(4, 3, device="npu").T, torch.zeros(3, 4, device="npu")
    event, updater = torch.npu.ExternalEvent(), torch.npu.Stream()

    def work():
        stream = torch.npu.current_stream()
        event.wait(stream)
        event.reset(stream)
        torch.npu.graph_task_group_begin(stream)
        torch.add(x, x, alpha=1, out=out)
        return torch.npu.graph_task_group_end(stream), out * 10

    def update(operators):
        with torch.npu.stream(updater):
            torch.npu.graph_task_update_begin(updater, group)
            operators()
            torch.npu.graph_task_update_end(updater)
            event.record()

    graph, (group, result) = captured(work)
    for alpha in (2, 5):
        graph.replay()
        assert not torch.npu.current_stream().query()
        update(lambda alpha=alpha: torch.add(x, x, alpha=alpha, out=out))
        assert (result == 10 + 10 * alpha).all()
    with pytest.raises(RuntimeError, match="aclnnMul in the place of aclnnAdd"):
        update(lambda: torch.mul(x, x, out=out))
    graph.reset()
    with pytest.raises(RuntimeError, match="reset or deleted"):
        update(lambda: None)


def test_a_handler_lets_update_change_host_arguments(monkeypatch):
    handlers = torch.npu._npugraph_handlers.npugraph_handler._NPU_GRAPH_OP_HANDLERS
    monkeypatch.setitem(handlers, "leaky_relu.default", torch.npu.NpuGraphOpHandler)
    x = torch.full((4,), -1.0, device="npu")
    with pytest.raises(TypeError, match="out= form"):
        captured(lambda: torch.nn.functional.leaky_relu(x), auto_dispatch_capture=True)

    @torch.npu.register_npu_graph_handler("leaky_relu.default")
    class Handler(torch.npu.NpuGraphOpHandler):
        UPDATE_SPECS = {"leaky_relu.out": [("arg", 1, "slope")]}  # noqa: RUF012

        @classmethod
        def prepare_capture(cls, func, args, kwargs):
            return torch.ops.aten.leaky_relu.out, args, {"out": torch.empty_like(args[0])}

    twice = torch.nn.Sequential(torch.nn.LeakyReLU(), torch.nn.LeakyReLU())
    graph, result = captured(lambda: twice(x * 2), auto_dispatch_capture=True)
    for updates, expected in ([{"slope": 0.5}], -0.5), ([{"slope": 2}, {"slope": 3}], -12):
        graph.update(updates)
        graph.replay()
        assert result.tolist() == [expected] * 4
    with pytest.raises(ValueError, match="1 or 2 updates"):
        graph.update([{}] * 3)


def test_graphed_callables_train_as_the_cpu_does():
    class Head(torch.nn.Linear):
        def forward(self, parts):
            return {"out": super().forward(parts[0] * parts[1]), "sign": parts[0] > 0}

    modules = torch.nn.ModuleList([torch.nn.Linear(6, 5), Head(5, 2)])
    ours = copy.deepcopy(modules).npu()
    hidden = [torch.zeros(4, 5, device="npu", requires_grad=True) for _ in range(2)]
    torch.npu.make_graphed_callables(tuple(ours), ((torch.zeros(4, 6, device="npu"),), (hidden,)))
    for batches in torch.randn(3, 2, 4, 6):
        for (body, head), device in ((modules, "cpu"), (ours, "npu")):
            for batch in batches:  # gradients add up over two batches
                middle = body(batch.to(device))
                head([middle, middle.tanh()])["out"].square().sum().backward()
            torch.optim.SGD([*body.parameters(), *head.parameters()], lr=0.01).step()
            body.zero_grad(), head.zero_grad()
    assert_matches(list(ours.parameters()), list(modules.parameters()))
    with pytest.raises(ValueError, match=r"captured for torch.float32 \[4, 6\]"):
        ours[0](torch.zeros(1, 6, device="npu"))
    assert ours[0].eval()(torch.zeros(1, 6, device="npu")).shape == (1, 5)


def test_tensors_are_saved_and_printed_at_each_replay(tmp_path, capsys):
    x = torch.zeros(2, 3, device="npu")

    def work():
        torch_npu.save_npugraph_tensor(x.add_(1).T, save_path=str(tmp_path / "x.pt"))
        torch_npu.save_npugraph_tensor(
            [x, x * 2], save_path=str(tmp_path / "pair.pt"), overwrite=True
        )
        torch_npu.print_npugraph_tensor(x[0, 0], tensor_name="corner")

    graph, _ = captured(work)
    graph.replay(), graph.replay()
    torch.npu.synchronize()
    work()
    for number in range(3):
        assert torch.equal(
            torch.load(tmp_path / f"x_device_0_{number}.pt"), torch.full((3, 2), number + 1.0)
        )
    assert [part[0, 0] for part in torch.load(tmp_path / "pair_device_0.pt")] == [3, 6]
    assert capsys.readouterr().out.count("corner=tensor(") == 3
    with pytest.raises(FileNotFoundError, match="no folder"):
        torch_npu.save_npugraph_tensor(x, save_path=str(tmp_path / "absent/x.pt"))


@pytest.mark.skipif(not hasattr(torch.accelerator, "Graph"), reason="needs a newer torch")
def test_torch_accelerators_graph(tmp_path):
    x, graph = torch.ones(2, device="npu"), torch.accelerator.Graph()
    with torch.Stream(), graph:
        x.mul_(3)
    keep_busy()
    graph.replay(), graph.replay()
    graph.debug_dump(str(tmp_path / "graph.json"))
    graph.reset()  # while the replays are still queued
    assert x.tolist() == [9, 9]
    assert any("Mul" in task["name"] for task in json.loads((tmp_path / "graph.json").read_text()))

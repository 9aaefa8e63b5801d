"""How Dynamo and torch.export trace NPU functions and operators."""

import importlib

import pytest
import torch
import torch._dynamo.testing
from torch.utils.checkpoint import checkpoint

import torch_npu
from tests.compile.support import fresh_compiler  # noqa: F401
from tests.ops.harness import as_results, assert_close, load_cases
from tests.support import assert_matches

# Dynamo refuses strided out= tensors on any device.
CASES = {
    case.name: case
    for case in reversed(load_cases()[0])
    if "A2" in case.options.chips
    and all(x.is_contiguous() for x in case.arguments.get("out", [torch.ones(1)]))
}


def compile_fullgraph(function, backend="aot_eager"):
    return torch.compile(function, backend=backend, fullgraph=True)


@pytest.mark.parametrize("backend", ["aot_eager", "npugraphs", "inductor"])
@pytest.mark.filterwarnings("ignore:A compiled function is not replayed")
def test_streams_and_events(backend):
    def forked(x, given):
        side, done = torch.npu.Stream(), torch.npu.Event()
        y = x + 1
        side.wait_stream(torch.npu.current_stream())
        with torch.npu.stream(side):
            z = y @ y
            done.record()
        given.wait_event(done)
        with torch.npu.stream(given):
            w = z @ z
        torch.npu.current_stream().wait_stream(given)
        torch.npu.synchronize()
        return w

    x = torch.randn(8, 8)
    got = compile_fullgraph(forked, backend)(x.npu(), torch.npu.Stream())
    assert_matches(got, torch.linalg.matrix_power(x + 1, 4), 1e-3)


@pytest.mark.parametrize("first", ["torch._dynamo", "torch_npu.contrib.transfer_to_npu"])
def test_a_cuda_script(first, run_python):
    def script():
        importlib.import_module(first)
        importlib.import_module("torch_npu.contrib.transfer_to_npu")

        def forked(x, side):
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side), torch.autocast("cuda"):
                y = x @ torch.ones(2, 2, device="cuda")
            torch.cuda.current_stream().wait_stream(side)
            return y + torch.zeros(2).cuda().half() + torch.zeros(2).to("cuda", y.dtype) + x.is_cuda

        y = torch.compile(forked, backend="aot_eager", fullgraph=True)(
            torch.ones(2, 2).cuda(), torch.cuda.Stream()
        )
        assert y.is_npu and y.dtype == torch.float16 and y.tolist() == [[3, 3], [3, 3]], y

    run_python(script)


def test_device_queries_are_traced():
    def query_device(x):
        if torch.npu.is_available() and torch.npu.get_device_name().startswith("Ascend"):
            return x + torch.npu.device_count() + torch.npu.current_device()

    assert (
        compile_fullgraph(query_device)(torch.zeros(1, device="npu")).item()
        == torch.npu.device_count()
    )


@pytest.mark.parametrize("autocast", [torch.npu.amp.autocast, lambda: torch.autocast("npu")])
def test_autocast(autocast):
    def mixed(x):
        with autocast():
            y = checkpoint(torch.mm, x, x, use_reentrant=False)
        return y, x @ x

    x = torch.randn(8, 8, device="npu", requires_grad=True)
    narrow, wide = compile_fullgraph(mixed)(x)
    assert (narrow.dtype, wide.dtype) == (torch.float16, torch.float32)
    torch.testing.assert_close(narrow, x.half() @ x.half())


def test_autocast_around_the_call():
    x = torch.randn(8, 8, device="npu", requires_grad=True)
    matmul = compile_fullgraph(
        lambda x: torch.cond(x.sum() > 0, lambda: x @ x.sin(), lambda: x @ x.cos())
    )
    with torch.autocast("npu"):
        assert matmul(x).dtype == torch.float16


@pytest.mark.skipif("910B" not in torch.npu.get_device_name(), reason="the cases are the A2's")
@pytest.mark.parametrize("name", CASES)
@torch.no_grad()
def test_an_operator_makes_no_graph_break(name):
    case, (short, _, overload) = CASES[name], name.partition(".")

    def call(named):
        operator = getattr(torch_npu, short)
        return getattr(operator, overload)(**named) if overload else operator(**named)

    got = compile_fullgraph(call, "eager")(case.on_device())
    for ours, eager in zip(*map(as_results, (got, case.operator(**case.on_device()))), strict=True):
        if not case.options.random and torch.is_tensor(eager) and eager.itemsize > 1:
            assert ours.shape == eager.shape and ours.dtype == eager.dtype
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == 1


def test_attention_is_traced_as_flash_for_any_length():
    def attend(x):
        return torch.nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True)

    backend = torch._dynamo.testing.AotEagerAndRecordGraphs()
    compiled = torch.compile(attend, backend=backend, dynamic=True)
    for x in (torch.randn(2, 3, 5, 16), torch.randn(4, 3, 9, 16)):
        assert_matches(compiled(x.npu()), attend(x))
    (graph,) = backend.fw_graphs
    assert "npu_fusion_attention" in graph.code


def test_export(tmp_path):
    class Block(torch.nn.Linear):
        def forward(self, x):
            return torch_npu.npu_swiglu(torch_npu.npu_rms_norm(super().forward(x), self.bias)[0])

    block, x = Block(8, 16).npu(), torch.randn(5, 8, device="npu")
    exported = torch.export.export(block, (x[:3],), dynamic_shapes=({0: torch.export.Dim("n")},))
    torch.export.save(exported, tmp_path / "block.pt2")
    assert_close(torch.export.load(tmp_path / "block.pt2").module()(x), block(x).cpu(), 1e-6, "")

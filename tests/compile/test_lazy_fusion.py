"""Lazy fusion changes which kernels are launched, but not the results."""

import json
import random

import pytest
import torch
import torch.nn.functional as F

from tests.ops.opinfo import OPERATORS, has_values, known, on_device, samples
from tests.support import on_npu, with_gradients
from torch_npu._compiler.scopes import lazy_fusion

pytestmark = [pytest.mark.emulator, pytest.mark.filterwarnings("ignore")]
DTYPES = [torch.float32, torch.float16, torch.bfloat16]


@pytest.mark.parametrize("name", [name for name in OPERATORS if not known(name, "float32")])
def test_opinfo_results_match_unfused_results(name):
    op = OPERATORS[name]
    narrow = type(op).__name__.endswith("UfuncInfo")
    for dtype in op.dtypes.intersection(DTYPES if narrow else DTYPES[:1]):
        grad = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
        for sample in () if known(name, str(dtype)[6:]) else samples(op, dtype, 2, grad):

            def run(sample=sample):
                arguments = on_npu(((sample.input, *sample.args), sample.kwargs))
                results = with_gradients(on_device(op, op, "npu"), *arguments)
                return [x.cpu() if torch.is_tensor(x) else x for x in results]

            if has_values(op, sample):
                with lazy_fusion():
                    fused = run()
                torch.testing.assert_close(fused, run(), equal_nan=True)


# Each step gives the same bits fused or unfused, so any difference is a bug.
STEPS = [
    lambda a, b: a + b,
    lambda a, b: a * b,
    lambda a, b: a / (b.abs() + 0.3),
    lambda a, b: 0.1 - a,
    lambda a, b: a * 0.7,
    lambda a, b: torch.where(a > 0.3, a, -b),
    lambda a, b: (a <= b).to(a.dtype),
    lambda a, b: a.relu().sqrt(),
    lambda a, b: a.clamp(-0.9, 1.1).square(),
    lambda a, b: torch.maximum(a, b),
    lambda a, b: a.half(),
    lambda a, b: a.bfloat16().float(),
    lambda a, b: a.T,
    lambda a, b: a[1] + b,
    lambda a, b: b - a[:, 2:3],
    lambda a, b: a.clone(),
    lambda a, b: a.add_(b.clone()),
    lambda a, b: a.mul_(0.5),
    lambda a, b: a.neg_(),
    lambda a, b: (a[::2].mul_(-1.5), a)[1],
    lambda a, b: (a[0].add_(a[1]), b)[1],
    lambda a, b: (torch.sub(a[2:4], a[4:6], out=a[:2]), b)[1],
    lambda a, b: a.nan_to_num(0.1, 2, -2) + b.nan_to_num_(0.2, 1, -1),
]


def random_program(seed):
    draw = random.Random(seed)
    torch.manual_seed(seed)
    size = draw.choice([6, 50, 200])
    values = [torch.randn(size, size).to(draw.choice(DTYPES)).npu() for _ in range(4)]
    streams = [torch.npu.current_stream(), torch.npu.Stream(), torch.npu.Stream()]
    stream = streams[0]
    for _ in range(150):
        if draw.random() < 0.1:
            stream, previous = draw.choice(streams), stream
            stream.wait_stream(previous)
        with torch.npu.stream(stream):
            a, b = draw.choices(values, k=2)
            values[draw.randrange(4)] = draw.choice(STEPS)(a, b)
    streams[0].wait_stream(stream)
    return [value.cpu() for value in values]


@pytest.mark.parametrize("seed", range(60))
def test_random_programs_match_unfused_results(seed):
    with lazy_fusion():
        fused = random_program(seed)
    torch.testing.assert_close(fused, random_program(seed), rtol=0, atol=0, equal_nan=True)


def test_a_graph_captures_deferred_operators():
    x = torch.ones(4, device="npu")
    with lazy_fusion():
        y = x + 1
        with torch.npu.graph(graph := torch.npu.NPUGraph()):
            z = F.silu(y * 0) + y * 3
        y.add_(1)
        graph.replay()
    assert (y.tolist(), z.tolist()) == ([3] * 4, [9] * 4)


def test_only_live_tensors_are_materialized(run_python, tmp_path):
    def script():
        def chain(x):
            kept = (x * 2 + 1).tanh()
            return kept, ((kept - x).relu() * x).exp()

        x = torch.randn(300, 300)
        torch.testing.assert_close([y.cpu() for y in chain(x.npu())], list(chain(x)))

    run_python(
        script,
        TORCH_NPU_LAZY_FUSION=" TRUE",
        NPU_EMU_TRACE=tmp_path / "trace",
        TASK_QUEUE_ENABLE=2,
        NPU_EMU_JITTER=1,
    )
    (plan,) = (json.loads(line) for line in (tmp_path / "trace").open() if "GetWorkspace" in line)
    assert plan["call"] == "npuEmuRunBytecodeGetWorkspaceSize"
    assert len(plan["args"]["results"]) == 2

"""Programs for the entries that no single operator reaches: fractal weights, captures and so on."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

import torch_npu
from tests.ops.harness import assert_close, integers, randn, uniform
from vendor_check.fractal import fractal

npu = torch.ops.npu


def check_fractal(matmul: Callable[[torch.Tensor], Any], weight: torch.Tensor) -> None:
    """Assert that a fractal weight gives the result of a plain one."""
    got, want = matmul(fractal(weight)), matmul(weight.to("npu"))
    assert_close(got, want.cpu().double(), 4e-3, "the result")


def fractal_mm() -> None:
    x, bias = randn(4, 64).to("npu"), randn(32).to("npu")
    check_fractal(lambda w: torch.mm(x, w), randn(64, 32))
    check_fractal(lambda w: torch.addmm(bias, x, w), randn(64, 32))


def fractal_batch_matmul() -> None:
    x, weight = randn(4, 2, 128).to("npu"), randn(2, 128, 128)
    check_fractal(lambda w: npu.npu_transpose_batchmatmul(x, w, perm_x1=[1, 0, 2]), weight)


def fractal_grouped_matmul() -> None:
    x = randn(8, 64).to("npu")
    groups = {"group_list": torch.tensor([3, 8]).to("npu"), "group_type": 0, "split_item": 2}
    check_fractal(lambda w: npu.npu_grouped_matmul([x], [w], **groups)[0], randn(2, 64, 32))


def fractal_quant_matmul() -> None:
    x, scale = integers(-9, 9, 4, 64).to("npu"), uniform(0.01, 0.1, 32).to("npu")
    tokens, weight = uniform(1, 2, 4).to("npu"), integers(-9, 9, 64, 32)
    named = {"pertoken_scale": tokens, "output_dtype": torch.half}
    check_fractal(lambda w: torch_npu.npu_quant_matmul(x, w, scale, **named), weight)


def fractal_quant_matmul_gelu() -> None:
    x, scale = integers(-9, 9, 4, 64).to("npu"), uniform(0.01, 0.1, 32).to("npu")
    tokens, weight = uniform(1, 2, 4).to("npu"), integers(-9, 9, 64, 32)
    check_fractal(lambda w: npu.npu_quant_matmul_gelu(x, w, tokens, scale), weight)


def fractal_weight_quant_matmul() -> None:
    x, scale = randn(4, 64).to("npu"), randn(32).to("npu")
    check_fractal(lambda w: npu.npu_weight_quant_batchmatmul(x, w, scale), integers(-9, 9, 64, 32))


def fractal_quant_batch_matmul() -> None:
    x, weight = (randn(*shape, dtype=torch.float8_e4m3fn) for shape in ((2, 2, 64), (2, 64, 32)))
    scales = {
        name: integers(125, 129, *shape, dtype=torch.uint8).view(torch.float8_e8m0fnu).to("npu")
        for name, shape in (("x1_scale", (2, 2, 1, 2)), ("x2_scale", (2, 1, 32, 2)))
    }
    check_fractal(
        lambda w: torch_npu.npu_transpose_quant_batchmatmul(
            x.to("npu"), w, torch.half, group_sizes=[0, 0, 32], **scales
        ),
        weight,
    )


def weight_quant_matmul_in_fast_mode() -> None:
    x, weight, scale = randn(4, 64), integers(-9, 9, 64, 32), randn(2, 32)
    got = npu.npu_weight_quant_batchmatmul(
        x.to("npu"), weight.to("npu"), scale.to("npu"), antiquant_group_size=32, inner_precise=1
    )
    want = x.double() @ (weight * scale.double().repeat_interleave(32, 0))
    assert_close(got, want, 4e-3, "the result")


def sync_batch_norm() -> None:
    """Run the operators that SyncBatchNorm calls, as if two ranks held parts of the batch."""
    x, weight, bias, grad = (
        randn(*s, dtype=torch.float32) for s in ((6, 3, 4), [3], [3], (6, 3, 4))
    )
    leaves = [tensor.requires_grad_() for tensor in (x, weight, bias)]
    running = [torch.zeros(3), torch.ones(3)]
    x, weight, bias, grad_on_device, *updated = (
        t.detach().to("npu") for t in (*leaves, grad, *running)
    )
    y = F.batch_norm(leaves[0], running[0], running[1], leaves[1], leaves[2], training=True)
    want = [y, *running, *torch.autograd.grad(y, leaves, grad)]

    parts = [torch.batch_norm_stats(part, 1e-5) for part in x.split(4)]
    means, invstds = (torch.stack(column) for column in zip(*parts, strict=True))
    counts = x.new_tensor([16, 8])
    stats = torch.batch_norm_gather_stats_with_counts(
        x, means, invstds, updated[0], updated[1], 0.1, 1e-5, counts
    )
    y = torch.batch_norm_elemt(x, weight, bias, *stats, 1e-5)
    common = grad_on_device, x, *stats, weight
    sum_dy, sum_dy_xmu, *for_parameters = torch.batch_norm_backward_reduce(
        *common, True, True, True
    )
    for_input = torch.batch_norm_backward_elemt(*common, sum_dy, sum_dy_xmu, counts.int())
    for index, pair in enumerate(zip([y, *updated, for_input, *for_parameters], want, strict=True)):
        assert_close(*pair, 1e-4, f"result {index}")


def check_capture(draw: Callable[[], torch.Tensor]) -> None:
    """Assert that a replay gives the random numbers of an eager call."""
    graph = torch_npu.npu.NPUGraph()
    with torch_npu.npu.graph(graph):
        replayed = draw()
    torch.manual_seed(1)
    eager = draw().cpu()
    torch.manual_seed(1)
    graph.replay()
    assert torch.equal(replayed.cpu(), eager)


def captured_floats() -> None:
    check_capture(lambda: torch.rand(8, device="npu"))
    check_capture(lambda: torch.randn(8, device="npu"))


def captured_integers() -> None:
    check_capture(lambda: torch.randint(9, (8,), device="npu"))


def captured_multinomial() -> None:
    weights = uniform(0, 1, 4, 8).to("npu")
    check_capture(lambda: weights.multinomial(2, replacement=True))


def captured_dropout() -> None:
    x = randn(1, 2, 8, 16).to("npu")
    check_capture(lambda: npu._npu_dropout(x, 0.25)[0])


def programs(chip: str) -> list[Callable[[], None]]:
    if chip == "950":
        return [fractal_weight_quant_matmul, fractal_quant_batch_matmul, sync_batch_norm]
    return [
        fractal_mm,
        fractal_batch_matmul,
        fractal_grouped_matmul,
        fractal_quant_matmul,
        fractal_quant_matmul_gelu,
        weight_quant_matmul_in_fast_mode,
        sync_batch_norm,
        captured_floats,
        captured_integers,
        captured_multinomial,
        captured_dropout,
    ]

"""The operator calls that both adapters run. Each case is a function and its arguments."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch.utils._pytree import tree_leaves, tree_map_only


@dataclass
class Case:
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    random: bool = False  # If true, only shapes and dtypes are compared with the CPU's.
    reference: Callable[..., Any] | None = None  # The formula, if the CPU lacks the operator.


def floats(*shape: int) -> torch.Tensor:
    return torch.rand(shape) + 0.5


def with_grad(*shape: int) -> torch.Tensor:
    """Return a tensor that requires a gradient, which is then compared too."""
    return torch.randn(shape).requires_grad_()


def integers(*shape: int, below: int = 3) -> torch.Tensor:
    return torch.randint(below, shape)


def mask(*shape: int) -> torch.Tensor:
    return torch.rand(shape) < 0.5


def case(function: Callable[..., Any], *arguments: Any, **options: Any) -> Case:
    return Case(function, arguments, **options)


def pointwise() -> dict[str, Case]:
    cases = {}
    for name in [
        "abs",
        "neg",
        "exp",
        "exp2",
        "expm1",
        "log",
        "log2",
        "log10",
        "log1p",
        "sqrt",
        "rsqrt",
        "reciprocal",
        "sin",
        "cos",
        "tanh",
        "sigmoid",
        "erf",
        "floor",
        "ceil",
        "round",
        "trunc",
        "sign",
        "nan_to_num",
    ]:
        cases[name] = case(getattr(torch, name), floats(3, 4))
    for name in [
        "add",
        "sub",
        "mul",
        "div",
        "floor_divide",
        "remainder",
        "fmod",
        "pow",
        "eq",
        "ne",
        "lt",
        "le",
        "gt",
        "ge",
    ]:
        cases[name] = case(getattr(torch, name), floats(3, 4), floats(4))
        cases[f"{name} number"] = case(getattr(torch, name), floats(3, 4), 0.75)
    for name in ("bitwise_and", "bitwise_or", "bitwise_xor"):
        cases[name] = case(getattr(torch, name), integers(3, 4), integers(4))
        cases[f"{name} number"] = case(getattr(torch, name), integers(3, 4), 2)
    for name in ("logical_and", "logical_or", "logical_xor"):
        cases[name] = case(getattr(torch, name), mask(3, 4), mask(4))
    for name in ["relu", "silu", "elu", "leaky_relu", "softplus", "hardtanh", "gelu"]:
        cases[name] = case(getattr(F, name), with_grad(3, 4))
    return cases | {
        "erfinv": case(torch.erfinv, floats(3) / 2),
        "bitwise_not": case(torch.bitwise_not, integers(3)),
        "logical_not": case(torch.logical_not, mask(3)),
        "tanh backward": case(torch.tanh, with_grad(3, 4)),
        "sigmoid backward": case(torch.sigmoid, with_grad(3, 4)),
        "threshold": case(lambda x: F.threshold(x, 1.0, 3.0), floats(3, 4)),
        "add in place": case(lambda x, y: x.add_(y, alpha=2), floats(3, 4), floats(3, 4)),
        "add bfloat16": case(torch.add, floats(2, 3, 4).bfloat16(), floats(4).bfloat16()),
        "add mixed dtypes": case(torch.add, floats(3).half(), floats(3)),
        "rsub": case(lambda x: 1 - x, floats(3, 4)),
        "div floor": case(lambda x, y: x.div(y, rounding_mode="floor"), floats(4), floats(4)),
        "div trunc number": case(lambda x: x.div(0.3, rounding_mode="trunc"), floats(4)),
        "pow of number": case(lambda x: torch.pow(2.0, x), floats(4)),
        "maximum": case(torch.maximum, floats(3, 4), floats(4)),
        "minimum": case(torch.minimum, floats(3, 4), floats(4)),
        "addcmul": case(lambda *t: torch.addcmul(*t, value=2), floats(4), floats(4), floats(4)),
        "addcdiv": case(lambda *t: torch.addcdiv(*t, value=2), floats(4), floats(4), floats(4)),
        "lerp": case(torch.lerp, floats(4), floats(4), floats(4)),
        "lerp number": case(torch.lerp, floats(4), floats(4), 0.25),
        "clamp": case(torch.clamp, floats(4), 0.75, 1.25),
        "clamp tensors": case(torch.clamp, floats(4), floats(4) - 0.5, floats(4) + 0.5),
        "where": case(torch.where, mask(3, 4), floats(3, 4), floats(4)),
        "masked_fill": case(lambda x, m: x.masked_fill_(m, 2.0), floats(3, 4), mask(4)),
        "masked_fill tensor": case(torch.Tensor.masked_fill_, floats(3, 4), mask(4), floats()),
        "add_relu": case(torch._add_relu, floats(3, 4) - 2, floats(3, 4)),
        "gcd": case(torch.gcd, integers(4, below=30), integers(4, below=30)),
        "left shift": case(operator.lshift, integers(4, below=30), integers(4)),
        "left shift by a number": case(operator.lshift, integers(4, below=30), 2),
        "right shift": case(operator.rshift, integers(4, below=30), integers(4)),
        "npu_gelu": case(torch.ops.npu.npu_gelu, with_grad(3, 4), reference=F.gelu),
    }


def movement() -> dict[str, Case]:
    return {
        "fill": case(lambda x: x.fill_(2.0), floats(3, 4)),
        "zero": case(torch.Tensor.zero_, floats(3, 4)),
        "copy": case(lambda x, y: x.copy_(y.T), floats(3, 4), floats(4, 3)),
        "cast": case(torch.Tensor.half, floats(3, 4)),
        "npu_dtype_cast": case(
            torch.ops.npu.npu_dtype_cast, floats(3, 4), torch.half, reference=torch.Tensor.to
        ),
        "range": case(lambda x: torch.range(1, 9, 2, device=x.device), floats()),
        "arange": case(lambda x: torch.arange(1, 9, 2, device=x.device), floats()),
        "linspace": case(lambda x: torch.linspace(0, 1, 5, device=x.device), floats()),
        "cat": case(lambda *t: torch.cat(t, 1), floats(3, 4), floats(3, 2)),
        "flip": case(lambda x: x.flip(1), floats(3, 4)),
        "tril": case(lambda x: x.tril(1), floats(3, 4)),
        "triu": case(lambda x: x.triu(1), floats(3, 4)),
        "index": case(lambda x, i: x[:, i], floats(3, 4), integers(5)),
        "index_put": case(
            lambda x, i, v: x.index_put_((i,), v, True), floats(3, 4), integers(5), floats(5, 4)
        ),
        "index_select": case(lambda x, i: x.index_select(1, i), floats(3, 4), integers(5)),
        "index_add": case(
            lambda x, i, v: x.index_add(0, i, v), floats(3, 4), integers(5), floats(5, 4)
        ),
        "index_copy": case(
            lambda x, i, v: x.index_copy_(0, i, v), floats(3, 4), integers(1), floats(1, 4)
        ),
        "gather": case(lambda x, i: x.gather(1, i), floats(3, 4), integers(3, 2)),
        "scatter": case(
            lambda x, i, v: x.scatter(1, i, v), floats(3, 4), integers(3, 1), floats(3, 1)
        ),
        "scatter number": case(lambda x, i: x.scatter(1, i, 2.0), floats(3, 4), integers(3, 1)),
        "scatter_add": case(
            lambda x, i, v: x.scatter_add(1, i, v), floats(3, 4), integers(3, 2), floats(3, 2)
        ),
        "masked_scatter": case(torch.Tensor.masked_scatter_, floats(3, 4), mask(3, 4), floats(12)),
        "masked_select": case(torch.masked_select, floats(3, 4), mask(3, 4)),
        "nonzero": case(torch.nonzero, mask(3, 4)),
        "embedding": case(F.embedding, integers(2, 5), with_grad(3, 4)),
        "embedding_renorm": case(torch.embedding_renorm_, floats(3, 4), integers(5), 1.0, 2.0),
        "embedding_bag": case(F.embedding_bag, integers(2, 5), floats(3, 4)),
    }


def reductions() -> dict[str, Case]:
    cases = {
        name: case(lambda x, name=name: getattr(torch, name)(x, 1), floats(3, 4, 5))
        for name in [
            "sum",
            "mean",
            "prod",
            "amax",
            "amin",
            "max",
            "min",
            "argmax",
            "argmin",
            "cumsum",
            "cumprod",
            "sort",
        ]
    }
    return cases | {
        "all": case(lambda x: x.all(1), mask(3, 4)),
        "any": case(lambda x: x.any(1), mask(3, 4)),
        "vector_norm": case(lambda x: torch.linalg.vector_norm(x, 2, 1), floats(3, 4)),
        "var_mean": case(lambda x: torch.var_mean(x, 1), floats(3, 4)),
        "topk": case(lambda x: x.topk(2, 1), floats(3, 4)),
        "histc": case(lambda x: x.histc(4, 0, 2), floats(20)),
        "searchsorted": case(torch.searchsorted, floats(8).sort().values, floats(3)),
        "softmax": case(lambda x: x.softmax(1), with_grad(3, 4)),
        "log_softmax": case(lambda x: x.log_softmax(1), with_grad(3, 4)),
    }


def attention_formula(*qkv: torch.Tensor) -> torch.Tensor:
    query, key, value = qkv
    return F.scaled_dot_product_attention(query, key, value, scale=0.25)


def packed_attention_formula(*qkv: torch.Tensor) -> torch.Tensor:
    parts = zip(*(t.transpose(0, 1).split([3, 5], 1) for t in qkv), strict=True)
    return torch.cat([attention_formula(*part) for part in parts], 1).transpose(0, 1)


def layers() -> dict[str, Case]:
    npu = torch.ops.npu
    images = 2, 4, 6, 6
    ends = {"actual_seq_qlen": [3, 8], "actual_seq_kvlen": [3, 8]}
    return {
        "mm": case(torch.mm, floats(3, 4), floats(4, 5)),
        "mm float16": case(torch.mm, floats(3, 4).half(), floats(5, 4).half().T),
        "addmm": case(torch.addmm, floats(5), floats(3, 4), floats(4, 5)),
        "linear": case(F.linear, with_grad(6, 4), with_grad(5, 4), with_grad(5)),
        "bmm": case(torch.bmm, floats(2, 3, 4), floats(2, 4, 5)),
        "baddbmm": case(torch.baddbmm, floats(2, 3, 5), floats(2, 3, 4), floats(2, 4, 5)),
        "conv2d": case(
            F.conv2d, with_grad(*images), with_grad(6, 2, 3, 3), with_grad(6), 1, 1, 1, 2
        ),
        "conv2d of data": case(F.conv2d, floats(*images), with_grad(6, 4, 3, 3)),
        "conv_transpose2d": case(F.conv_transpose2d, with_grad(*images), with_grad(4, 3, 3, 3)),
        "conv_depthwise2d": case(
            lambda x, w, b: torch.ops.aten._conv_depthwise2d(x, w, [3, 3], b, *[[1, 1]] * 3),
            *(floats(*images), floats(4, 1, 3, 3), floats(4)),
            reference=lambda x, w, b: F.conv2d(x, w, b, padding=1, groups=4),
        ),
        "bicubic with antialiasing": case(
            lambda x: F.interpolate(x, (4, 4), mode="bicubic", antialias=True), with_grad(*images)
        ),
        "adaptive_max_pool3d": case(F.adaptive_max_pool3d, with_grad(2, *images), 2),
        "cdist": case(torch.cdist, with_grad(3, 4), floats(5, 4), 3.0),
        "pdist": case(torch.pdist, floats(3, 4)),
        "multilabel_margin_loss": case(
            F.multilabel_margin_loss, floats(2, 3), torch.tensor([[2, -1, 0], [0, 1, -1]])
        ),
        "max_pool2d": case(F.max_pool2d, with_grad(*images), 2),
        "max_pool3d": case(F.max_pool3d, with_grad(2, *images), 2),
        "avg_pool2d": case(F.avg_pool2d, with_grad(*images), 2),
        "adaptive_avg_pool2d": case(F.adaptive_avg_pool2d, with_grad(*images), (2, 3)),
        "batch_norm": case(
            F.batch_norm, with_grad(*images), floats(4), floats(4), with_grad(4), with_grad(4), True
        ),
        "layer_norm": case(F.layer_norm, with_grad(2, 3, 8), (8,), with_grad(8), with_grad(8)),
        "group_norm": case(F.group_norm, with_grad(*images), 2, with_grad(4), with_grad(4)),
        "nll_loss": case(F.nll_loss, with_grad(5, 3), integers(5)),
        "nll_loss2d": case(F.nll_loss, with_grad(*images), integers(2, 6, 6)),
        "mse_loss": case(F.mse_loss, with_grad(3, 4), floats(3, 4)),
        "npu_rms_norm": case(
            lambda x, gamma: npu.npu_rms_norm(x, gamma)[0],
            with_grad(2, 3, 8),
            with_grad(8),
            reference=lambda x, gamma: F.rms_norm(x, (8,), gamma, 1e-6),
        ),
        "npu_fusion_attention": case(
            lambda *qkv: npu.npu_fusion_attention(*qkv, 2, "BNSD", scale=0.25)[0],
            *(with_grad(1, 2, 8, 16) for _ in range(3)),
            reference=attention_formula,
        ),
        "npu_fusion_attention TND": case(
            lambda *qkv: npu.npu_fusion_attention(*qkv, 2, "TND", scale=0.25, **ends)[0],
            *(with_grad(8, 2, 16) for _ in range(3)),
            reference=packed_attention_formula,
        ),
        "npu_fusion_attention dropout": case(
            lambda *qkv: npu.npu_fusion_attention(*qkv, 2, "BNSD", keep_prob=0.5)[0],
            *(floats(1, 2, 8, 16) for _ in range(3)),
            reference=attention_formula,
            random=True,
        ),
    }


def sampling() -> dict[str, Case]:
    functions: dict[str, Callable[..., Any]] = {
        "uniform": lambda x: x.uniform_(1, 2),
        "normal": lambda x: x.normal_(1, 2),
        "random": lambda x: x.random_(1, 9),
        "bernoulli": lambda x: x.bernoulli_(0.25),
        "bernoulli tensor": lambda x: x.bernoulli_(x / 2),
        "multinomial": lambda x: x.multinomial(2),
        "randperm": lambda x: torch.randperm(5, device=x.device),
        "dropout": lambda x: F.dropout(x, 0.25),
    }
    return {name: case(function, floats(3, 4), random=True) for name, function in functions.items()}


def fused_adamw(*lists: list[torch.Tensor]) -> Any:
    params, grads, averages, squares, steps = lists
    torch._fused_adamw_(
        params,
        grads,
        averages,
        squares,
        [],
        steps,
        lr=0.1,
        beta1=0.8,
        beta2=0.9,
        weight_decay=0.1,
        eps=1e-8,
        amsgrad=False,
        maximize=False,
    )
    return lists[0], lists[2], lists[3]


def unscale(grads: list[torch.Tensor], found_inf: torch.Tensor, inv_scale: torch.Tensor) -> Any:
    torch._amp_foreach_non_finite_check_and_unscale_(grads, found_inf, inv_scale)
    return grads, found_inf


UNARY_FOREACH = (
    "abs", "acos", "asin", "atan", "ceil", "cos", "cosh", "erf", "erfc", "exp", "expm1", "floor",
    "frac", "log", "log10", "log1p", "log2", "neg", "norm", "reciprocal", "round", "sigmoid",
    "sign", "sin", "sinh", "sqrt", "tan", "tanh", "trunc", "zero_",
)  # fmt: skip


def foreach(dtype: torch.dtype) -> dict[str, Case]:
    def tensors() -> list[torch.Tensor]:
        return [(floats(*shape) / 2).to(dtype) for shape in ((3, 4), (5,))]

    operands: dict[str, tuple[Any, ...]] = dict.fromkeys(UNARY_FOREACH, ())
    for name in ("add", "sub", "mul", "div", "maximum", "minimum", "pow"):
        operands |= {name: (tensors(),), f"{name} number": (1.5,), f"{name} numbers": ([0.5, 2.5],)}
    operands |= {
        "addcmul": (tensors(), tensors(), 1.5),
        "addcdiv": (tensors(), tensors(), 1.5),
        "lerp": (tensors(), tensors()),
        "lerp number": (tensors(), 0.25),
        "copy_": (tensors(),),
    }
    return {
        f"foreach_{name} in {str(dtype).removeprefix('torch.')}": case(
            getattr(torch, f"_foreach_{name.split()[0]}"), tensors(), *rest
        )
        for name, rest in operands.items()
    }


def lists() -> dict[str, Case]:
    def tensor_list() -> list[torch.Tensor]:
        return [floats(3, 4), floats(5)]

    cases = foreach(torch.float32) | foreach(torch.float16) | foreach(torch.bfloat16)
    steps = [torch.tensor(3.0), torch.tensor(3.0)]
    return cases | {
        "fused_adamw": case(
            fused_adamw, tensor_list(), tensor_list(), tensor_list(), tensor_list(), steps
        ),
        "unscale": case(unscale, tensor_list(), torch.zeros(1), floats(1)),
    }


def all_cases() -> dict[str, Case]:
    torch.manual_seed(0)
    return pointwise() | movement() | reductions() | layers() | sampling() | lists()


def evaluate(function: Callable[..., Any], arguments: Any, device: str) -> list[torch.Tensor]:
    """Return the outputs and the gradients."""

    def moved(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.detach().to(device, copy=True).requires_grad_(tensor.requires_grad)

    arguments = tree_map_only(torch.Tensor, moved, arguments)
    inputs = [leaf for leaf in tree_leaves(arguments) if getattr(leaf, "requires_grad", False)]
    results = tree_leaves(function(*arguments))
    if inputs:
        # Use the output as its own upstream gradient, so that no further operator runs.
        results += torch.autograd.grad(results[0], inputs, results[0].detach())
    return [result.detach().cpu() for result in results]


def check_case(case: Case) -> None:
    got = evaluate(case.function, case.arguments, "npu")
    want = evaluate(case.reference or case.function, case.arguments, "cpu")
    if case.random:
        got, want = ([torch.zeros_like(tensor) for tensor in side] for side in (got, want))
    tolerance = 2e-3 if got[0].dtype.itemsize > 2 else 2e-2
    torch.testing.assert_close(got, want, rtol=tolerance, atol=tolerance)

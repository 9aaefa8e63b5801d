"""The programs whose operator calls the table is made from."""

import contextlib
import copy
import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_leaves, tree_map_only

from tests.ops.opinfo import OPERATORS
from vendor_check import fused, models, operators, sparse_calls
from vendor_check.table import samples

Program = Callable[[], object]

_FLOATS = (torch.float32, torch.float16, torch.bfloat16)
_OPTIMIZERS = "SGD Adam AdamW Adagrad Adamax Adadelta Adafactor NAdam RAdam RMSprop Muon".split()  # noqa: SIM905
# A failure under our adapter is reported as an error, and so needs no rule.
_attempt = partial(contextlib.suppress, Exception)


def _backward(results: Any) -> None:
    roots = [leaf for leaf in tree_leaves(results) if getattr(leaf, "requires_grad", False)]
    if roots:
        torch.autograd.backward(roots, [root.detach() for root in roots])


def _opinfo(name: str, dtype: torch.dtype) -> None:
    op = OPERATORS[name]
    count = 30 if dtype in samples.USUAL_DTYPES else 4
    has_gradient = op.supports_autograd and dtype in _FLOATS
    for number, sample in enumerate(samples.choose(name, dtype, count, held_out=False)):
        with _attempt():
            results = samples.call(name, op, sample)
            if op.supports_out and number < 2:
                out = tree_map_only(torch.Tensor, torch.Tensor.clone, results)
                samples.call(name, op, sample, out=out)
        if op.inplace_variant and number < 3:
            with _attempt():
                samples.call(name, op.inplace_variant, sample)
        if has_gradient and (dtype == torch.float32 or number < 4):
            with _attempt():
                _backward(samples.call(name, op, sample, grad=True))


def _model(name: str, dtype: torch.dtype, autocast: bool) -> None:
    factory, settings = models.MODELS[name]
    model = factory.from_config(models.hf.AutoConfig.for_model(name, **settings))
    model.to("npu", torch.float32 if autocast else dtype)
    batch = {
        key: value.to("npu", model.dtype if value.is_floating_point() else None)
        for key, value in models.batch(name).items()
    }
    with torch.autocast("npu", dtype, enabled=autocast):
        loss = model(**batch).loss
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    if name == "llama":
        prompt = {key: batch[key] for key in ("input_ids", "attention_mask")}
        for options in ({"do_sample": True, "top_p": 0.9, "top_k": 5}, {"num_beams": 2}):
            model.eval().generate(**prompt, max_new_tokens=3, **options)


def _optimizers(dtype: torch.dtype) -> None:
    model = nn.Sequential(nn.Linear(8, 6, bias=False), nn.Linear(6, 4, bias=False)).to("npu", dtype)
    for name in _OPTIMIZERS:
        forms: list[dict[str, Any]] = [{}, {"foreach": True}, {"fused": True}, {"capturable": True}]
        for options in (*forms, *(form | {"momentum": 0.9} for form in forms)):
            with _attempt():
                trained = copy.deepcopy(model)
                optimizer = getattr(torch.optim, name)(
                    trained.parameters(), weight_decay=0.1, **options
                )
                scaler = torch.amp.GradScaler("npu", enabled=dtype == torch.float32)
                for _ in range(2):
                    scaler.scale(trained(torch.ones(2, 8).to("npu", dtype)).sum()).backward()
                    scaler.step(optimizer)
                    scaler.update()


def _conversions(dtype: torch.dtype) -> None:
    """Make casts and memory formats, of which OpInfo has few."""
    for shape, format_ in (
        ((2, 3, 4, 5), torch.channels_last),
        ((2, 3, 4, 5, 6), torch.channels_last_3d),
    ):
        host = torch.ones(shape, dtype=dtype)
        for source in (host, host.contiguous(memory_format=format_)):
            for memory_format in (format_, torch.contiguous_format, torch.preserve_format):
                for function in (
                    *(torch.Tensor.contiguous, torch.Tensor.to, torch.clone),
                    *(torch.empty_like, torch.zeros_like, partial(torch.Tensor.to, copy=True)),
                ):
                    with _attempt():
                        function(source.to("npu"), memory_format=memory_format)
                with _attempt():
                    source.to("npu", memory_format=memory_format)
                    torch.empty(shape, dtype=dtype, device="npu", memory_format=memory_format)
    for target in (*samples.USUAL_DTYPES, *samples.RARE_DTYPES):
        for sizes in ((), (3,), (2, 3), (2, 3, 4)):
            host = torch.ones(sizes, dtype=dtype)
            with _attempt():
                host.to("npu", target).copy_(host.to("npu")).copy_(host)
                host.to("npu").to(target).to("cpu", dtype)


def _many_dimensions() -> None:
    for dtype in (torch.float32, torch.bfloat16, torch.int64):
        tensor = torch.ones([2] * 9, dtype=dtype).to("npu")
        for source in (tensor, tensor.permute(8, *range(8))):
            for function in (
                *(torch.clone, torch.Tensor.contiguous, torch.Tensor.cpu, torch.Tensor.half),
                *(torch.sum, torch.neg, torch.zeros_like, torch.ones_like, torch.flatten),
            ):
                with _attempt():
                    function(source)
            torch.empty_like(tensor).copy_(source)


def _scaled_matmuls() -> None:
    left, right = (torch.ones(32, 32).to(torch.float8_e4m3fn).to("npu") for _ in range(2))
    scale_shapes = (((), ()), ((1,), (1,)), ((32, 1), (1, 32)))
    biases = (None, torch.ones(32, dtype=torch.bfloat16, device="npu"))
    dtypes = (None, *_FLOATS)
    for shapes, bias, dtype in itertools.product(scale_shapes, biases, dtypes):
        first, second = (torch.ones(shape, device="npu") for shape in shapes)
        with _attempt():
            torch._scaled_mm(left, right.t(), first, second, bias=bias, out_dtype=dtype)


def all_programs() -> list[Program]:
    """Return the programs, which run under our adapter."""
    dtypes = (*samples.USUAL_DTYPES, *samples.RARE_DTYPES)
    cases = operators.all_cases().values()
    # A call is recorded even if this chip refuses it, and is replayed on every chip.
    fused_cases = {case.label: case for chip in ("A2", "950") for case in fused.cases_for(chip)}
    return [
        *(partial(_opinfo, *pair) for pair in samples.pairs(dtypes)),
        *(partial(_conversions, dtype) for dtype in dtypes),
        *(partial(_optimizers, dtype) for dtype in _FLOATS),
        *(
            partial(_model, name, dtype, autocast)
            for name in models.MODELS
            for dtype in _FLOATS
            for autocast in {False, dtype != torch.float32}
        ),
        *(partial(operators.evaluate, case.function, case.arguments, "npu") for case in cases),
        *(partial(fused.check_case, case) for case in fused_cases.values()),
        *sparse_calls.programs().values(),
        _many_dimensions,
        _scaled_matmuls,
    ]

"""The two passes of flex_attention, which never hold more than one chunk of queries' scores.

Flash attention computes a band with a constant scale in one launch. Other calls go chunk by chunk,
with flash attention if score_mod is linear, and otherwise with the formula.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._higher_order_ops.flex_attention import _permute_strides
from torch.fx import GraphModule

from torch_npu._core.refusals import is_refusal
from torch_npu._kernels.flex import analysis, flash, formula
from torch_npu._kernels.flex.blocks import Blocks
from torch_npu._kernels.flex.call import Call, Part, Saved
from torch_npu.npu.streams import is_current_stream_capturing

_T = TypeVar("_T")
_CHUNK_ELEMENTS = 1 << 24  # A chunk is this large, as far as the limits on its queries allow.
_FEWEST_QUERIES, _MOST_QUERIES = 128, 1024
_WORTH_A_WAIT = 1 << 18  # With up to this many scores in a head, the blocks stay on the device.
_AUTOCAST = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCPU).add(
    torch._C.DispatchKey.AutocastPrivateUse1  # type: ignore[attr-defined]
)
_LN2 = math.log(2)  # The operator's logarithms have the base 2.


def _band_parts(band: analysis.Band, queries: int, keys: int) -> list[Part]:
    """Leave out the queries that see no key, and the keys that no query sees."""
    rows = slice(max(0, -band.highest), min(queries, keys - band.lowest))
    if band.is_empty or rows.start >= rows.stop:
        return []
    columns = slice(max(0, rows.start + band.lowest), min(keys, rows.stop + band.highest))
    shift = rows.start - columns.start
    return [Part(rows, columns, analysis.Band(band.lowest + shift, band.highest + shift))]


def _parts(call: Call, holds_scores: bool) -> list[Part]:
    """Divide the call. `holds_scores` says whether a part needs a number for each of its scores."""
    batch, heads, queries, _ = call.query.shape
    keys = call.key.size(2)
    if not (call.query.numel() and keys):
        return []
    # A graph may be replayed with other blocks, so a capture must not depend on their values.
    is_read = queries * keys > _WORTH_A_WAIT and not is_current_stream_capturing()
    known = call.blocks.on_host() if call.blocks and is_read else None
    band = None if holds_scores else call.band
    if band and (not call.blocks or (known and known.agree_with(band))):
        return _band_parts(band, queries, keys)
    by_head = analysis.reads_head(call.mask_mod) or (call.blocks and call.blocks.kinds.size(1) > 1)
    per_query = batch * keys * (heads if holds_scores or by_head else 1)
    fitting = _CHUNK_ELEMENTS // per_query // _FEWEST_QUERIES * _FEWEST_QUERIES
    step = min(max(fitting, _FEWEST_QUERIES), _MOST_QUERIES)
    chunks = [slice(start, min(start + step, queries)) for start in range(0, queries, step)]
    parts = [Part(rows, known.keys_of(rows) if known else slice(0, keys)) for rows in chunks]
    return [part for part in parts if part.keys.stop]


def _is_whole(call: Call, parts: list[Part]) -> bool:
    whole = slice(0, call.query.size(2)), slice(0, call.key.size(2))
    return len(parts) == 1 and parts[0][:2] == whole


def _widened(call: Call) -> Call:
    dtype = torch.float64 if call.query.dtype == torch.float64 else torch.float32
    query, key, value = (x.to(dtype) for x in (call.query, call.key, call.value))
    return replace(call, query=query, key=key, value=value)


def _run(
    call: Call, run: Callable[[ModuleType, Call, list[Part]], _T], has_grad_logsumexp: bool = False
) -> _T:
    """Call `run` with the module that computes a part, the call as it needs it, and the parts."""
    batch = call.query.size(0)
    if call.key.size(0) not in (1, batch):
        raise RuntimeError(f"Bq and Bkv must broadcast. Got Bq={batch} and Bkv={call.key.size(0)}")
    key, value = (x.expand(batch, -1, -1, -1) for x in (call.key, call.value))
    call = replace(call, key=key, value=value)
    has_bias = bool(call.linear_score and call.linear_score.has_bias)
    if has_bias:  # CANN's bias has the operands' dtype, and 16 bits would lose its precision.
        call = _widened(call)
    # A kernel is called with autograd turned off, and by a dispatch mode with vmap turned off too.
    # The user's functions need both.
    included = torch._C._dispatch_tls_local_include_set()
    with torch.no_grad(), torch._C._ForceDispatchKeyGuard(included, _AUTOCAST):
        if flash.supports(call, has_grad_logsumexp):
            try:
                return run(flash, call, _parts(call, holds_scores=has_bias))
            except RuntimeError as error:  # Not every chip has flash attention.
                if not is_refusal(error):
                    raise
        return run(formula, _widened(call), _parts(call, holds_scores=True))


def result_strides(shape: Sequence[int], like: Tensor) -> tuple[int, ...]:
    """Return the strides with which torch traces a result that is laid out like an operand."""
    return _permute_strides(torch.empty(shape, device="meta"), like.stride()).stride()


def _laid_out(tensor: Tensor, like: Tensor) -> Tensor:
    strides = result_strides(tensor.shape, like)
    if (tensor.stride(), tensor.dtype) == (strides, like.dtype):
        return tensor
    return like.new_empty_strided(tensor.shape, strides).copy_(tensor)


def forward(call: Call) -> tuple[Tensor, Tensor, Tensor]:
    """Return the output, and the logsumexp and the maximum of each query's scores in base 2."""

    def run(method: ModuleType, call: Call, parts: list[Part]) -> Any:
        if _is_whole(call, parts):
            return method.forward(call, parts[0])
        rows, dtype = call.query.shape[:3], torch.promote_types(call.query.dtype, torch.float32)
        results = [call.query.new_zeros((*rows, call.value.size(3)))]
        results += [call.query.new_full(rows, -torch.inf, dtype=dtype) for _ in range(2)]
        for part in parts:
            for whole, piece in zip(results, method.forward(call, part), strict=True):
                whole[:, :, part.queries] = piece
        return results

    out, logsumexp, maxima = _run(call, run)
    return _laid_out(out, call.query), (logsumexp / _LN2).contiguous(), (maxima / _LN2).contiguous()


def backward(
    call: Call,
    out: Tensor,
    logsumexp: Tensor,
    grad_out: Tensor | None,
    grad_logsumexp: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor, dict[int, Tensor]]:
    """Return the gradients of the operands, and of the differentiated buffers by position."""
    grad = torch.zeros_like(out) if grad_out is None else grad_out
    natural = (logsumexp * _LN2).masked_fill_(logsumexp == -torch.inf, 0)
    grad_natural = None if grad_logsumexp is None else grad_logsumexp / _LN2
    buffers = [call.score_buffers[position] for position in call.differentiated]

    def run(method: ModuleType, call: Call, parts: list[Part]) -> Any:
        saved = Saved(out.to(call.query.dtype), natural, grad.to(call.query.dtype), grad_natural)
        if _is_whole(call, parts):
            return method.backward(call, parts[0], saved)
        totals = [
            x.new_zeros(x.shape, dtype=torch.promote_types(x.dtype, torch.float32))
            for x in (call.query, call.key, call.value, *buffers)
        ]
        for part in parts:
            rows = Saved._make(x if x is None else x[:, :, part.queries] for x in saved)
            targets = [totals[0][:, :, part.queries], *(x[:, :, part.keys] for x in totals[1:3])]
            pieces = method.backward(call, part, rows)
            for target, piece in zip(targets + totals[3:], pieces, strict=True):
                target.add_(piece)
        return totals

    grad_query, *grads = _run(call, run, grad_logsumexp is not None)
    grad_key, grad_value = (
        _laid_out(x, like) if len(x) == len(like) else x.sum(0, True).to(like.dtype).contiguous()
        for x, like in zip(grads[:2], (call.key, call.value), strict=True)
    )
    captured = [x.to(like).contiguous() for x, like in zip(grads[2:], buffers, strict=True)]
    by_position = dict(zip(call.differentiated, captured, strict=True))
    return _laid_out(grad_query, call.query), grad_key, grad_value, by_position


def check_options(kernel_options: dict[str, Any]) -> None:
    """Refuse the one option that changes a result. The others tune CUDA's kernels."""
    if kernel_options.get("BACKEND") == "FLASH":
        raise NotImplementedError(
            "flex_attention: the BACKEND 'FLASH' is a library for CUDA. Leave it out: the NPU "
            "uses CANN's flash attention wherever it can."
        )


def _call(
    operands: Sequence[Tensor],
    score_mod: Any,
    block_mask: tuple[Any, ...],
    scale: float,
    kernel_options: dict[str, Any],
    score_buffers: Sequence[Any] = (),
    mask_buffers: Sequence[Any] = (),
) -> Call:
    check_options(kernel_options)
    query, key, value = operands
    blocks = Blocks.of(block_mask[2:6], block_mask[-3:-1], (*query.shape[:3], key.size(2)))
    return Call(
        query, key, value, scale, score_mod, score_buffers, block_mask[-1], mask_buffers, blocks
    )


def forward_kernel(*args: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The kernel of torch's higher-order operator flex_attention."""
    return forward(_call(args[:3], *args[3:]))


def backward_kernel(*args: Any) -> tuple[Any, ...]:
    """The kernel of torch's higher-order operator flex_attention_backward."""
    score_mod, joint_graph, *rest = args[7:]
    call = _call(args[:3], score_mod, *rest)
    if isinstance(joint_graph, GraphModule):  # A compiled graph's buffers never require gradients.
        outputs: Any = joint_graph.graph.find_nodes(op="output")[0].args[0]
        is_needed = [output is not None for output in outputs[5:]]
    else:
        is_needed = [getattr(x, "requires_grad", False) for x in call.score_buffers]
    call = replace(call, differentiated=[i for i, needed in enumerate(is_needed) if needed])
    *grads, captured = backward(call, *args[3:7])
    return *grads, tuple(map(captured.get, range(len(call.score_buffers))))

"""Varies recorded calls in the ways that programs do and OpInfo rarely does."""

from collections import Counter
from collections.abc import Iterator

import torch

from vendor_check.table.calls import StoredCall, StoredTensor

_CALLS_PER_DTYPE = 2
_OTHER_DTYPES = {
    torch.float32: (torch.bfloat16, torch.float16),
    torch.bfloat16: (torch.float32, torch.float16),
    torch.float16: (torch.float32,),
    torch.int64: (torch.int32,),
}


def _other_forms(stored: StoredTensor, has_company: bool) -> Iterator[torch.Tensor]:
    tensor = stored.restore("cpu")
    if has_company:
        yield from map(tensor.to, _OTHER_DTYPES.get(stored.dtype, ()))
    if stored.dtype != torch.float32:
        return
    yield torch.stack([tensor, tensor], -1)[..., 0]
    if tensor.dim() in (4, 5):
        yield tensor.movedim(1, -1).contiguous().movedim(-1, 1)


def variations(calls: list[StoredCall]) -> Iterator[StoredCall]:
    """Yield copies of a few calls of each operator, with one tensor's dtype or layout changed."""
    varied: Counter[tuple[object, ...]] = Counter()
    for call in calls:
        tensors = {
            position: value
            for position, value in enumerate(call.arguments)
            if isinstance(value, StoredTensor) and value.device == "npu"
        }
        first = next(iter(tensors.values()), None)
        if not first or first.dtype not in _OTHER_DTYPES or len(first.data) < 16:
            continue
        key = call.operator, first.dtype, tuple(tensors), len(first.sizes) in (4, 5)
        varied[key] += 1
        if varied[key] > _CALLS_PER_DTYPE or len(tensors) > 6:
            continue
        for position, stored in tensors.items():
            for form in _other_forms(stored, has_company=len(tensors) > 1):
                arguments = list(call.arguments)
                arguments[position] = StoredTensor.of(form, "npu", stored.requires_grad)
                yield call._replace(arguments=arguments)
        # A layer's parameters change their dtype together.
        if len(tensors) > 2:
            for dtype in _OTHER_DTYPES[first.dtype]:
                arguments = list(call.arguments)
                for position, stored in list(tensors.items())[1:]:
                    if stored.dtype == first.dtype:
                        form = stored.restore("cpu").to(dtype)
                        arguments[position] = StoredTensor.of(form, "npu", stored.requires_grad)
                yield call._replace(arguments=arguments)

from collections.abc import Iterator
from typing import Any

from torch_npu.distributed._sharding.rules import Way, along, rule


def _runs(a: Any, dims: int) -> Iterator[Way]:
    if a.indices.ndim == 1 and a.updates.shape[0] == a.self.shape[0]:
        yield along("self indices updates", 0, 0)
    for dim in range(1, dims):
        if dim != a.axis % a.self.ndim:
            yield along("self updates", dim, dim)


@rule("scatter_update", "_scatter_update_writing")
def _scatter_update(a: Any) -> Iterator[Way]:
    return _runs(a, a.self.ndim)


@rule("npu_quant_scatter", "_npu_quant_scatter_writing")
def _quant_scatter(a: Any) -> Iterator[Way]:
    return _runs(a, a.self.ndim - 1)


@rule("npu_scatter_nd_update", "_npu_scatter_nd_update_writing")
def _scatter_nd_update(a: Any) -> Iterator[Way]:
    for dim in range(a.indices.shape[-1] - a.self.ndim, 0):
        yield along("self updates", dim, dim)

from collections.abc import Iterator
from typing import Any

from torch_npu.distributed._sharding.rules import SUM, Way, along, by_rows, rule

by_rows("npu_rotary_mul", "self r1 r2")
by_rows("npu_interleave_rope", "x cos sin")
by_rows("_npu_apply_rotary_pos_emb_writing", "query key cos sin", results=0)


@rule("npu_rotary_mul_backward")
def _rotary_mul_backward(a: Any) -> Iterator[Way]:
    for dim in range(a.self.ndim - 1):
        angles = dim if a.r1.shape[dim] > 1 else SUM
        yield along("grad self r1 r2", dim, dim, angles, angles)


@rule("npu_mrope")
def _mrope(a: Any) -> Iterator[Way]:
    yield Way({"positions": -1, "query": 0, "key": 0}, (0, 0))


@rule("npu_scatter_pa_kv_cache", "_npu_reshape_and_cache")
def _write_cache(a: Any) -> Iterator[Way]:
    if getattr(a, "cache_mode", None) != "PA_NZ" and a.key.shape[1:] == a.key_cache.shape[2:]:
        yield Way({"key": 1, "value": 1, "key_cache": 2, "value_cache": 2})


@rule("npu_gather_pa_kv_cache")
def _read_cache(a: Any) -> Iterator[Way]:
    yield Way({"key": 1, "value": 1, "key_cache": 2, "value_cache": 2})

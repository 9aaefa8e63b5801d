"""Tokens change places, so only the hidden dimension can be split."""

from collections.abc import Iterator
from typing import Any

from torch_npu.distributed._sharding.rules import SUM, Way, along, rule


def by_hidden(a: Any, names: str, *other_results: int) -> Iterator[Way]:
    # An empty result counts as whole, so it must keep its hidden size.
    tensors = [getattr(a, name, None) for name in names.split()]
    if all(tensor is None or 0 not in tensor.shape for tensor in tensors):
        yield along(names, -1, -1, *other_results)


@rule(
    "npu_moe_token_permute",
    "npu_moe_token_permute_grad",
    "npu_moe_token_permute_grad_v2",
    "npu_moe_token_permute_with_routing_map",
    "npu_moe_token_permute_with_routing_map_grad",
)
def _permute(a: Any) -> Iterator[Way]:
    return by_hidden(a, "tokens grad_permuted_tokens permuted_token_out_grad")


@rule("_npu_moe_token_unpermute_keeping")
def _unpermute(a: Any) -> Iterator[Way]:
    return by_hidden(a, "permuted_tokens kept")


@rule("npu_moe_token_unpermute_grad", "npu_moe_token_unpermute_grad_v2")
def _unpermute_grad(a: Any) -> Iterator[Way]:
    return by_hidden(a, "permuted_tokens grad_unpermuted_tokens", SUM)


@rule("npu_moe_finalize_routing")
def _finalize_routing(a: Any) -> Iterator[Way]:
    return by_hidden(a, "expanded_permuted_rows skip1 skip2 bias")

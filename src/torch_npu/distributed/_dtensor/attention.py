"""Flash attention on DTensors, with ring attention under torch's context parallelism."""

from typing import Any

import torch
from torch._C import DispatchKey
from torch._ops import OpOverload
from torch.distributed.tensor import DTensor, Shard

from torch_npu._core import compat
from torch_npu.distributed._dtensor.custom_operators import mesh_of, named_arguments, run_sharded

aten, npu = torch.ops.aten, torch.ops.npu

# The NPU's scaled_dot_product_attention asks this, to send DTensors to the fused operator.
_library = torch.library.Library("npu_dtensor", "DEF")
_library.define("is_dtensor(Tensor tensor) -> bool")
_library.impl("is_dtensor", lambda tensor: isinstance(tensor, DTensor), "CompositeExplicitAutograd")

_CAUSAL_MODES = (2, 3)  # These sparse modes are the same when there are as many queries as keys.
_STATISTICS_WIDTH = 8  # softmax_max and softmax_sum repeat each value this many times.
_UNSUPPORTED_IN_RING = (
    "pse",
    "padding_mask",
    "sink",
    "prefix",
    "actual_seq_qlen",
    "actual_seq_kvlen",
)


def _is_context_parallel(named: dict[str, Any]) -> bool:
    """Return whether context parallelism is on, and the queries are sharded by sequence."""
    # Torch installs a handler for its own flash attention for exactly that time.
    handlers = DTensor._op_dispatcher._custom_op_handlers
    query, dim = named["query"], max(named["input_layout"].upper().find("S"), 0)
    return (
        aten._scaled_dot_product_flash_attention.default in handlers
        and isinstance(query, DTensor)
        and Shard(dim) in query.placements
    )


def _check_ring_arguments(named: dict[str, Any]) -> None:
    is_causal = named["sparse_mode"] in _CAUSAL_MODES
    query, layout = named["query"], named["input_layout"].upper()
    problems = {name: named[name] is not None for name in _UNSUPPORTED_IN_RING} | {
        "dropout": named["keep_prob"] < 1,
        "a layout other than BNSD and BSND": layout not in ("BNSD", "BSND"),
        "a mask, unless sparse_mode is 2 or 3": named["atten_mask"] is not None and not is_causal,
        "a sequence that the ranks do not divide": any(
            named[name].shape[max(layout.find("S"), 0)] % query.device_mesh.size()
            for name in ("query", "key")
        ),
        "a mesh of several dimensions": query.device_mesh.ndim > 1,
        "keys or values that are sharded unlike the queries": any(
            getattr(named[name], "placements", None) != query.placements
            for name in ("key", "value")
        ),
    }
    if found := [problem for problem, is_present in problems.items() if is_present]:
        raise NotImplementedError(f"Context-parallel attention does not support {', '.join(found)}")


class _Ring:
    """One call of fused attention, in the form that torch's ring attention takes.

    Torch passes blocks of keys and values around the ranks, and merges the blocks' results by their
    log-sum-exp. It needs the BNSD layout.
    """

    def __init__(self, named: dict[str, Any]) -> None:
        _check_ring_arguments(named)
        self.named = named
        self.mesh = mesh_of(named)
        self.sequence_dim = named["input_layout"].upper().index("S")
        mask = named["atten_mask"]
        self.mask = mask.full_tensor() if isinstance(mask, DTensor) else mask

    def local(self, name: str) -> torch.Tensor:
        shard = self.named[name].redistribute(placements=[Shard(self.sequence_dim)])._local_tensor
        local: torch.Tensor = shard.transpose(self.sequence_dim, 2)
        return local

    def sharded_result(self, local: torch.Tensor) -> DTensor:
        """Wrap a BNSD result as a DTensor in the caller's layout."""
        local = local.transpose(self.sequence_dim, 2).contiguous()
        return self.sharded(local, self.sequence_dim)

    def sharded(self, local: torch.Tensor, dim: int) -> DTensor:
        return DTensor.from_local(local, self.mesh, [Shard(dim)])

    def block_options(self, is_causal: bool) -> dict[str, Any]:
        options = {name: self.named[name] for name in ("head_num", "inner_precise")}
        masking = {"atten_mask": self.mask, "sparse_mode": 2} if is_causal else {}
        return options | masking | {"input_layout": "BNSD"}

    def forward(self, op: OpOverload) -> tuple[Any, ...]:
        def block(*qkv: torch.Tensor, is_causal: bool) -> tuple[Any, ...]:
            out, maximum, total, *rest = op(
                *qkv, scale=self.named["scale"], **self.block_options(is_causal)
            )
            return out, maximum[..., 0] + total[..., 0].log(), *rest

        out, logsumexp, *rest = compat.ring_attention()._templated_ring_attention(
            self.mesh.get_group(),
            2,
            block,
            *map(self.local, ("query", "key", "value")),
            is_causal=self.mask is not None,
        )
        statistics = (self.sharded(tensor, 2) for tensor in _as_statistics(logsumexp))
        return self.sharded_result(out), *statistics, *map(self.replicated, rest)

    def backward(self, op: OpOverload) -> tuple[Any, ...]:
        def block(
            out: torch.Tensor, logsumexp: torch.Tensor, is_causal: bool, **tensors: torch.Tensor
        ) -> Any:
            maximum, total = _as_statistics(logsumexp)
            return op(
                **tensors,
                softmax_max=maximum,
                softmax_sum=total,
                attention_in=out,
                scale_value=self.named["scale_value"],
                **self.block_options(is_causal),
            )

        maximum, total = (
            self.named[name].redistribute(placements=[Shard(2)])._local_tensor[..., 0]
            for name in ("softmax_max", "softmax_sum")
        )
        results = compat.ring_attention()._templated_ring_attention_backward(
            self.mesh.get_group(),
            2,
            block,
            self.local("dy"),
            "dy",
            *map(self.local, ("query", "key", "value", "attention_in")),
            logsumexp=maximum + total.log(),
            is_causal=self.mask is not None,
        )
        return *map(self.sharded_result, results[:3]), *map(self.replicated, results[3:])

    def replicated(self, value: Any) -> Any:
        is_on_device = isinstance(value, torch.Tensor) and not value.is_cpu
        return DTensor.from_local(value, self.mesh) if is_on_device else value


def _as_statistics(logsumexp: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return a softmax_max and a softmax_sum that stand for this log-sum-exp."""
    maximum = logsumexp.unsqueeze(-1).expand(*logsumexp.shape, _STATISTICS_WIDTH).contiguous()
    return maximum, torch.ones_like(maximum)


def _fusion_attention(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    named = named_arguments(op, args, kwargs)
    if not _is_context_parallel(named):
        return run_sharded(op, args, kwargs)
    with torch.no_grad():
        return _Ring(named).backward(op) if "dy" in named else _Ring(named).forward(op)


def _scaled_dot_product_attention(
    op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Choose the NPU's kernel in inference mode, where DTensor would decompose the operator."""
    if args[0].device.type == "npu":
        return op._op_dk(DispatchKey.AutogradPrivateUse1, *args, **kwargs)
    return op.decompose(*args, **kwargs)


HANDLERS = {
    aten.scaled_dot_product_attention.default: _scaled_dot_product_attention,
    npu.npu_fusion_attention.default: _fusion_attention,
    npu.npu_fusion_attention_v3.default: _fusion_attention,
    npu.npu_fusion_attention_grad.default: _fusion_attention,
    npu.npu_fusion_attention_grad_v3.default: _fusion_attention,
}

"""Adds the NPU's handlers and sharding strategies to DTensor's tables."""

from typing import Any

import torch
from torch.distributed.tensor._op_schema import RuntimeSchemaInfo

from torch_npu.distributed._dtensor import attention, collective_matmul, matmul
from torch_npu.distributed._dtensor.custom_operators import run_sharded
from torch_npu.distributed._sharding import primitive_operators


def add_handlers(handlers: dict[Any, Any]) -> None:
    handlers.update(dict.fromkeys(primitive_operators(), run_sharded))
    handlers.update(attention.HANDLERS | collective_matmul.HANDLERS)


def add_strategies(propagator: Any) -> None:
    aten = torch.ops.aten
    propagator.register_op_strategy(aten.matmul.default, matmul.matmul_strategy)
    # The mask, which is argument 3, must be part of the key under which a choice is cached.
    propagator.register_op_strategy(
        aten.matmul_backward.default, matmul.matmul_backward_strategy, RuntimeSchemaInfo(3)
    )

"""The handlers that let `NPUGraph.update` change the host arguments of captured operators."""

from torch_npu.npu._npugraph_handlers import attention as attention
from torch_npu.npu._npugraph_handlers.npugraph_handler import (
    NpuGraphOpHandler,
    register_npu_graph_handler,
)

__all__ = ["NpuGraphOpHandler", "register_npu_graph_handler"]

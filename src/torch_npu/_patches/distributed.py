"""Makes HCCL a group's default backend."""

from collections.abc import Callable
from typing import Any

from torch_npu.distributed.distributed_c10d import ProcessGroupHCCL


def wrap_register_backend(original: Callable[..., Any]) -> Callable[..., Any]:
    def _register_backend(self: Any, device: Any, backend_type: Any, backend: Any = None) -> None:
        original(self, device, backend_type, backend)
        if isinstance(backend, ProcessGroupHCCL):
            self._set_default_backend(backend_type)

    return _register_backend

"""Tells torch that Triton supports the NPU, without changing how it compiles for other devices."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial, wraps
from typing import Any

from torch.utils import _triton

from torch_npu._core.compat import hide_from_dynamo

# These write through their first operand, but torch's analysis of a kernel does not know them.
_WRITES = ("tt.descriptor_reduce", "tt.descriptor_scatter", "tt.index_put", "tt.indirect_store")


def count_npu(original: Callable[[], bool]) -> Callable[[], bool]:
    @cache
    @wraps(original)
    def has_triton() -> bool:
        from torch._inductor import config

        # Every Triton has a driver for the NPU, ours or Huawei's, so there is no need to load CANN.
        may_detect = not getattr(config, "triton_disable_device_detection", False)
        return may_detect and _triton.has_triton_package()

    has_triton.without_npu = original  # type: ignore[attr-defined]
    return has_triton


def with_npu(imported: Callable[[], bool]) -> Callable[[], bool]:
    return _triton.has_triton


def without_npu(imported: Callable[[], bool]) -> Callable[[], bool]:
    return partial(getattr(imported, "without_npu", imported))


def hide_launch(run: Any) -> None:
    hide_from_dynamo(run.__code__)


def count_all_writes(original: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @wraps(original)
    def ttir_to_functions(module: Any) -> Any:
        functions = original(module)
        for by_result in functions.values():
            for operations in by_result.values():
                operations[:] = [
                    replace(operation, name="tt.store") if operation.name in _WRITES else operation
                    for operation in operations
                ]
        return functions

    return ttir_to_functions


def launch_through_triton(original: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
    @wraps(original)
    def codegen(self: Any, wrapper: Any) -> None:
        from torch_npu._inductor.user_kernels import write_launch

        (write_launch if self.get_device().type == "npu" else original)(self, wrapper)

    return codegen

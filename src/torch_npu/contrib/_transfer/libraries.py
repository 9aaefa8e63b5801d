"""Patches Dynamo, Lightning and Triton on their import, since they test for CUDA themselves."""

import functools
import sys
from typing import Any

from torch_npu._core.import_hooks import when_imported
from torch_npu.contrib._transfer.replacements import constant_functions, eager_functions
from torch_npu.npu.utils import _NPUDeviceProperties, set_device

_LIGHTNING = ("lightning.fabric", "lightning.pytorch", "lightning_fabric", "pytorch_lightning")
_TRITON_DRIVER = "triton.backends.nvidia.driver"


def _redirect_is_cuda() -> None:
    """Patch Dynamo, which evaluates `Tensor.is_cuda` without calling the property."""
    from torch._dynamo.variables.constant import ConstantVariable
    from torch._dynamo.variables.tensor import TensorVariable

    def is_cuda(self: Any, tx: Any) -> Any:
        return self.device and ConstantVariable.create(self.device.type == "npu")

    TensorVariable.method_attr_is_cuda = is_cuda  # type: ignore[method-assign]


def _set_tracing_rules() -> None:
    """Replace the rules that our functions inherit from CUDA's functions of the same names."""
    from torch._dynamo import trace_rules, utils
    from torch._dynamo.decorators import assume_constant_result
    from torch._dynamo.variables import SkipFunctionVariable

    rules = trace_rules.get_torch_obj_rule_map()
    rules.update(dict.fromkeys(eager_functions, SkipFunctionVariable))
    for function in constant_functions:
        rules.pop(function, None)
        assume_constant_result(function)
    utils.common_constant_types.add(_NPUDeviceProperties)  # CUDA's properties are in this set.


def _redirect_lightning(module: str) -> None:
    """Patch Lightning's CUDA accelerator, which rejects a device whose type is not "cuda"."""
    sys.modules[module].CUDAAccelerator.setup_device = lambda self, device: set_device(device)


def _deactivate_cuda_driver() -> None:
    """Patch Triton, whose driver for CUDA would take the NPU for a GPU."""
    sys.modules[_TRITON_DRIVER].CudaDriver.is_active = staticmethod(lambda: False)


def install() -> None:
    when_imported(_TRITON_DRIVER, _deactivate_cuda_driver)
    when_imported("torch._dynamo.variables", _redirect_is_cuda)
    when_imported("torch._dynamo", _set_tracing_rules)
    for package in _LIGHTNING:
        module = f"{package}.accelerators.cuda"
        when_imported(module, functools.partial(_redirect_lightning, module))

"""Maps CUDA's mixed precision to the NPU's, and its TF32 switches to HF32."""

from collections.abc import Callable
from typing import Any

import torch
import torch.jit._builtins

from torch_npu._core.transfer_calls import announce
from torch_npu.contrib._transfer.arguments import redirect, to_npu
from torch_npu.npu import _autocast, amp, npu_config

# Maps torch's name for a kind of operator to the NPU's settings for it.
_HF32_SETTINGS = {"matmul": npu_config.matmul, "conv": npu_config.conv}


def _redirect_mixed_precision() -> None:
    redirect(torch.autocast, "__init__")
    redirect(torch.amp, "custom_fwd", "custom_bwd")
    torch.cuda.amp.custom_fwd = amp.custom_fwd
    torch.cuda.amp.custom_bwd = amp.custom_bwd
    torch.get_autocast_gpu_dtype = _autocast.get_autocast_dtype
    torch.set_autocast_gpu_dtype = _autocast.set_autocast_dtype
    is_enabled, set_enabled = torch.is_autocast_enabled, torch.set_autocast_enabled
    make_scaler = torch.amp.grad_scaler.GradScaler.__init__

    # Torch's versions of these three default to CUDA when no device is given.
    def is_autocast_enabled(device_type: str = "npu") -> bool:
        return is_enabled(device_type)

    def set_autocast_enabled(*args: Any, **kwargs: Any) -> None:
        set_enabled(*(("npu",) if len(args) + len(kwargs) == 1 else ()), *args, **kwargs)

    def scaler_init(self: Any, device: str = "npu", *args: Any, **kwargs: Any) -> None:
        make_scaler(self, to_npu(device), *args, **kwargs)

    torch.jit._builtins._register_builtin(is_autocast_enabled, "aten::is_autocast_enabled")
    torch.is_autocast_enabled = is_autocast_enabled
    torch.set_autocast_enabled = set_autocast_enabled
    torch.amp.grad_scaler.GradScaler.__init__ = scaler_init  # type: ignore[method-assign]


def _cuda_precision(operator: str) -> str:
    """Return "tf32", "ieee" or "none". All of torch's switches, old and new, set this value."""
    return torch._C._get_fp32_precision_getter("cuda", operator)


def _copy_to_hf32(operator: str) -> None:
    setting, is_allowed = _HF32_SETTINGS[operator], _cuda_precision(operator) == "tf32"
    if setting.allow_hf32 != is_allowed:
        announce(f"TF32 for {operator}")
        setting.allow_hf32 = is_allowed


def _also_setting_hf32(setter: Callable[..., None], target: str = "") -> Callable[..., None]:
    """Wrap a setter, so that HF32 follows it for `target`, and for whatever else it changes.

    Dynamo writes the old value back after each compilation. That changes nothing, and so does not
    undo the program's own `allow_hf32`.
    """

    def set_both(*args: Any) -> None:
        before = {operator: _cuda_precision(operator) for operator in _HF32_SETTINGS}
        setter(*args)
        for operator, precision in before.items():
            if operator == target or precision != _cuda_precision(operator):
                _copy_to_hf32(operator)

    return set_both


def _redirect_tf32() -> None:
    for name, target in (
        ("_set_cublas_allow_tf32", "matmul"),
        ("_set_float32_matmul_precision", "matmul"),
        ("_set_cudnn_allow_tf32", "conv"),
        ("_set_fp32_precision_setter", ""),
    ):
        setattr(torch._C, name, _also_setting_hf32(getattr(torch._C, name), target))
    # This property holds on to the original setter.
    vars(type(torch.backends.cudnn))["allow_tf32"].setter = torch._C._set_cudnn_allow_tf32
    # The defaults agree: on for convolutions, off for matmuls. Copy what the script has changed.
    if _cuda_precision("matmul") == "tf32":
        _copy_to_hf32("matmul")
    if _cuda_precision("conv") != "tf32":
        _copy_to_hf32("conv")


def install() -> None:
    _redirect_mixed_precision()
    _redirect_tf32()

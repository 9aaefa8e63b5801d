"""Works out from the stack why the host waits for the device, and what to write instead."""

from types import FrameType
from typing import NamedTuple

import torch

# The runtime's names for these waits.
DOWNLOAD = "A blocking copy to the CPU"
_UPLOAD = "A blocking copy to the NPU"  # Every data loop has one, so it is not reported.
_ITEM = "Tensor.item()"
_WAITS_FOR_RANKS = ("A barrier", "Work.wait()")

# The waits of these parts of torch are by design, and the script cannot avoid them.
_UNAVOIDABLE = (
    "torch.distributed.fsdp",
    "torch.distributed.pipelining",
    "torch.distributed.checkpoint",
    "torch.distributed._state_dict_utils",
    "torch.nn.parallel",
    "torch.serialization",
)
_COMPILER = "torch._dynamo.convert_frame"
_MODULE_CALL = "torch.nn.modules.module", "_call_impl"
_OPTIMIZER_STEP = "torch.optim.optimizer", "wrapper"

_FOR_SCALARS = (
    "Keep the value on the device: add it to a tensor that you read every few steps, and write "
    "`torch.where` in place of `if`. For many values, `torch.stack` them and call `tolist()` once."
)
_FOR_DOWNLOADS = (
    "Concatenate the tensors on the device and copy them once, or copy with `non_blocking=True` "
    "and synchronize once before you read them."
)
_FOR_MASKS = (
    "The result's shape depends on the data. Keep the shape fixed with `torch.where(mask, x, y)`, "
    "`x.masked_fill(mask, value)` or `(x * mask).sum() / mask.sum()`."
)
_FOR_SHAPES = (
    "The result's shape depends on the data. Use a form with a fixed shape, such as `sort` or "
    "`scatter_add`, or compute it once outside the loop."
)
_FOR_SYNCHRONIZE = (
    "Time with `torch.npu.Event(enable_timing=True)` and order streams with `wait_stream`, or "
    "synchronize only every few steps."
)
_FOR_RANKS = "Collectives already keep the ranks in step. Wait for them only where the host must."
# The advice for a wait inside these modules of torch.
_FOR_TORCH_MODULES = {
    "torch._tensor_str": "Print every few steps.",
    "torch.amp.grad_scaler": "Train in bfloat16, which needs no GradScaler and no overflow check.",
    "torch.nn.utils.clip_grad": "Leave `error_if_nonfinite` off, and check every few steps.",
    "torch.distributed.distributed_c10d": "Exchange tensors, not objects, or do it less often.",
}


class Context(NamedTuple):
    """Where and why the host waits."""

    name: str
    advice: str
    place: tuple[str, int, int] | None  # the innermost instruction outside torch
    model_call: FrameType | None  # the outermost call of a module or of an optimizer's step
    printing: FrameType | None  # the outermost frame that formats a tensor
    may_be_slow: bool


def _advice_for(cause: str) -> str:
    if cause.startswith("aclnn"):
        return _FOR_MASKS if "Nonzero" in cause or "Masked" in cause else _FOR_SHAPES
    if cause in _WAITS_FOR_RANKS:
        return _FOR_RANKS
    if cause.endswith("synchronize()"):
        return _FOR_SYNCHRONIZE
    return {_ITEM: _FOR_SCALARS, DOWNLOAD: _FOR_DOWNLOADS}.get(cause, "Do it less often.")


def examine(frame: FrameType | None, cause: str) -> Context | None:
    """Return the context of a wait, or None if it is torch's own and the script cannot avoid it."""
    if cause == _UPLOAD:
        return None
    place = model_call = printing = None
    torch_advice, is_direct, is_saving = "", True, False
    while frame is not None:
        module, code = str(frame.f_globals.get("__name__")), frame.f_code
        if module == _COMPILER:
            return None
        if (module, code.co_name) in (_MODULE_CALL, _OPTIMIZER_STEP):
            model_call, is_direct = frame, False
        elif place is None and module.partition(".")[0] not in ("torch", "torch_npu"):
            place, is_direct = (code.co_filename, code.co_firstlineno, frame.f_lasti), False
        elif is_direct:  # The script's call has reached this function of torch.
            if module.startswith(_UNAVOIDABLE):
                return None
            torch_advice = _FOR_TORCH_MODULES.get(module, torch_advice)
            printing = frame if module == "torch._tensor_str" else printing
        is_saving |= "save" in code.co_name or "state_dict" in code.co_name
        frame = frame.f_back
    in_backward = torch._C._current_graph_task_id() >= 0
    if (place is None or in_backward) and torch._C._current_autograd_node() is None:
        return None  # DDP's callback at the end of the backward pass looks for unused parameters.

    name = "Printing a tensor" if printing else cause
    advice = _FOR_RANKS if cause in _WAITS_FOR_RANKS else torch_advice or _advice_for(cause)
    is_deliberate = is_saving or bool(torch_advice) or advice in (_FOR_RANKS, _FOR_SYNCHRONIZE)
    may_be_slow = model_call is not None or in_backward or not is_deliberate
    return Context(name, advice, place, model_call, printing, may_be_slow)

"""Selects the gradients to watch, and registers their hooks."""

import itertools
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.nn.parameter import is_lazy
from torch.utils.hooks import unserializable_hook
from torch.utils.weak import WeakIdKeyDictionary

from torch_npu._core import settings
from torch_npu.asd.config import read_config
from torch_npu.asd.detector import Detector, process_detector
from torch_npu.asd.spikes import History


@dataclass
class _WatchedSlot:
    """A parameter or activation of a model. Each step may put a new tensor in the slot."""

    history: History
    hook_id: int = -1

    def watch(self, tensor: torch.Tensor, detector: Detector) -> None:
        """Register the detector's hook on the tensor, unless it already has it."""
        if self.hook_id not in (tensor._backward_hooks or ()):
            hook = unserializable_hook(partial(detector.measure, self.history))
            self.hook_id = tensor.register_hook(hook).id


class ParameterWatcher:
    """A global forward pre-hook that watches one in every `grad_sample_interval` parameters."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._slots = WeakIdKeyDictionary()
        self._parameter_indices = itertools.count()

    def __call__(self, module: torch.nn.Module, inputs: Any) -> None:
        if torch.compiler.is_compiling() or not torch.is_grad_enabled():
            return
        if module in self._slots:
            self._attach(module)
            return
        # Visit the submodules now: only the outermost module knows their qualified names, and a
        # compiled module does not call their hooks.
        for prefix, inner in module.named_modules(prefix=type(module).__name__):
            if inner not in self._slots:
                self._slots[inner] = self._choose(inner, prefix)
                self._attach(inner)

    def _choose(self, module: torch.nn.Module, prefix: str) -> dict[str, _WatchedSlot]:
        interval = self._detector.config.grad_sample_interval
        return {
            key: _WatchedSlot(History(f"{prefix}.{key}"))
            for key, _ in module.named_parameters(recurse=False)
            if next(self._parameter_indices) % interval == 0
        }

    def _attach(self, module: torch.nn.Module) -> None:
        for key, slot in self._slots[module].items():
            tensor = getattr(module, key, None)
            if tensor is not None and tensor.requires_grad and not is_lazy(tensor):
                slot.watch(tensor, self._detector)


_inputs = WeakIdKeyDictionary()


def register_asd_hook(x: torch.Tensor | None, weight: torch.Tensor) -> None:
    """Watch the gradient of an activation for spikes that suggest silent data corruption.

    Call this in every forward pass. It works whether or not NPU_ASD_CONFIG has `enable:true`.

    Args:
        x (Tensor or None): the activation. It is ignored if it does not require a gradient.
        weight (Tensor): a weight of the layer. It identifies the layer from step to step, so that
            each gradient is compared with that layer's history.
    """
    if not isinstance(weight, torch.Tensor):
        raise TypeError(f"weight must be a tensor, not {type(weight).__name__}")
    if x is None or not x.requires_grad:
        return
    if weight not in _inputs:
        name = f"input {len(_inputs)} (weight {list(weight.shape)})"
        _inputs[weight] = _WatchedSlot(History(name))
    _inputs[weight].watch(x, process_detector())


def start() -> None:
    """Start watching the parameters of all modules, if NPU_ASD_CONFIG enables that."""
    if read_config().enable:
        watcher = ParameterWatcher(process_detector())
        torch.nn.modules.module.register_module_forward_pre_hook(watcher)
    elif settings.text("NPU_ASD_ENABLE") not in ("", "0"):
        settings.warn(
            "NPU_ASD_ENABLE is for an older detector, so no gradient is watched. "
            "Set NPU_ASD_CONFIG=enable:true."
        )

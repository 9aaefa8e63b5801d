"""Choosing the gradients to watch."""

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
class _Place:
    """A place in a model. Its history outlasts the tensor there, which each step may replace."""

    history: History
    hook_id: int = -1

    def watch(self, tensor: torch.Tensor, detector: Detector) -> None:
        if self.hook_id not in (tensor._backward_hooks or ()):
            hook = unserializable_hook(partial(detector.measure, self.history))
            self.hook_id = tensor.register_hook(hook).id


class ParameterWatcher:
    """A hook for all modules, that watches one in every few of their parameters."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._places = WeakIdKeyDictionary()
        self._numbers = itertools.count()

    def __call__(self, module: torch.nn.Module, inputs: Any) -> None:
        if torch.compiler.is_compiling() or not torch.is_grad_enabled():
            return
        if module in self._places:
            self._attach(module)
            return
        # The outermost module knows the names, and a compiled one calls no hooks inside.
        for prefix, inner in module.named_modules(prefix=type(module).__name__):
            if inner not in self._places:
                self._places[inner] = self._choose(inner, prefix)
                self._attach(inner)

    def _choose(self, module: torch.nn.Module, prefix: str) -> dict[str, _Place]:
        interval = self._detector.config.grad_sample_interval
        return {
            key: _Place(History(f"{prefix}.{key}"))
            for key, _ in module.named_parameters(recurse=False)
            if next(self._numbers) % interval == 0
        }

    def _attach(self, module: torch.nn.Module) -> None:
        for key, place in self._places[module].items():
            tensor = getattr(module, key, None)
            if tensor is not None and tensor.requires_grad and not is_lazy(tensor):
                place.watch(tensor, self._detector)


_inputs = WeakIdKeyDictionary()


def register_asd_hook(x: torch.Tensor | None, weight: torch.Tensor) -> None:
    """Watch the gradient of the activation `x`, whether or not NPU_ASD_CONFIG enables the rest.

    Call it in each forward pass. `weight` stands for the layer, and so for the history.
    """
    if not isinstance(weight, torch.Tensor):
        raise TypeError(f"weight must be a tensor, not {type(weight).__name__}")
    if x is None or not x.requires_grad:
        return
    if weight not in _inputs:
        name = f"input {len(_inputs)} (weight {list(weight.shape)})"
        _inputs[weight] = _Place(History(name))
    _inputs[weight].watch(x, process_detector())


def start() -> None:
    """Act on NPU_ASD_CONFIG."""
    if read_config().enable:
        watcher = ParameterWatcher(process_detector())
        torch.nn.modules.module.register_module_forward_pre_hook(watcher)
    elif settings.text("NPU_ASD_ENABLE") not in ("", "0"):
        settings.warn(
            "NPU_ASD_ENABLE is for an older detector, so no gradient is watched. "
            "Set NPU_ASD_CONFIG=enable:true."
        )

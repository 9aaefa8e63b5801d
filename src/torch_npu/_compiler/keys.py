"""Builds the keys under which captured graphs are looked up.

A key holds everything that can change a result without changing the traced graph.
"""

import struct
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from torch_npu import _C
from torch_npu._compiler.traits import Traits


def settings() -> tuple[Hashable, ...]:
    """Return the global settings that operators read when they are traced or launched."""
    return (
        torch.are_deterministic_algorithms_enabled() and _C.deterministic_level(),
        torch._C._get_deterministic_fill_uninitialized_memory(),
        torch.get_default_dtype(),
        torch.is_autocast_enabled("npu") and torch.get_autocast_dtype("npu"),
        torch.backends.cuda.flash_sdp_enabled(),
        torch.backends.cuda.mem_efficient_sdp_enabled(),
        torch.backends.cuda.math_sdp_enabled(),
        torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed(),
        _C.matmul.allow_hf32,
        _C.matmul.math_type,
        _C.conv.allow_hf32,
        _C.conv.math_type,
        _C.allows_private_formats(),
        _C.uses_compatible_impl(),
    )


def address_of(tensor: Tensor) -> Hashable:
    """Return a key for the memory from which a captured operator reads the tensor.

    A storage in a private format cannot be resized, and only the storage itself knows its layout.
    Its key therefore holds a weak reference, which keeps another storage from reusing its identity.
    """
    storage = tensor.untyped_storage()
    layout = None if storage.resizable() else StorageWeakRef(storage)
    return tensor.data_ptr(), tensor.storage_offset(), layout is None, layout


def _scalar(value: Any) -> Any:
    """Return a key that separates 1, 1.0 and True, and 0.0 and -0.0, and lets NaN equal NaN."""
    return struct.pack("d", value) if isinstance(value, float) else (type(value), value)


def _layout(tensor: Tensor) -> Hashable:
    return tensor.dtype, tensor.shape, tensor.stride(), tensor.is_conj(), tensor.is_neg()


def _contents(tensor: Tensor) -> Hashable:
    dense = tensor.new_empty(tensor.shape).copy_(tensor)
    return _layout(tensor), bytes(dense.view(-1).view(torch.uint8).tolist())


def of_inputs(inputs: Sequence[Any], traits: Traits) -> tuple[Hashable, ...]:
    """Return what a capture bakes in of its inputs, except the addresses of the movable ones."""
    return (
        *[_scalar(inputs[i]) for i in traits.scalars],
        *[_contents(inputs[i]) for i in traits.on_host],
        *[_layout(inputs[i]) for i in traits.dynamic],
        *[address_of(inputs[i]) for i in traits.fixed],
        *[inputs[i].untyped_storage().nbytes() for i in traits.with_storage],
    )

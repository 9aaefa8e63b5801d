"""All that can change a result without changing the graph, as values that can be compared."""

import struct
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from torch_npu import _C
from torch_npu._compiler.traits import Traits


def settings() -> tuple[Hashable, ...]:
    """The global settings that operators read, when they are traced or when they are launched."""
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


def place(tensor: Tensor) -> Hashable:
    """Where a captured operator finds the tensor's elements.

    A storage in a private format cannot be resized, and only the storage itself knows its layout.
    The weak reference keeps another storage from taking on its identity.
    """
    storage = tensor.untyped_storage()
    layout = None if storage.resizable() else StorageWeakRef(storage)
    return tensor.data_ptr(), tensor.storage_offset(), layout is None, layout


def _number(value: Any) -> Any:
    """Python takes 1, 1.0 and True for equal, and 0.0 and -0.0, but not NaN and NaN."""
    return struct.pack("d", value) if isinstance(value, float) else (type(value), value)


def _layout(tensor: Tensor) -> Hashable:
    return tensor.dtype, tensor.shape, tensor.stride(), tensor.is_conj(), tensor.is_neg()


def _contents(tensor: Tensor) -> Hashable:
    dense = tensor.new_empty(tensor.shape).copy_(tensor)
    return _layout(tensor), bytes(dense.view(-1).view(torch.uint8).tolist())


def of_inputs(inputs: Sequence[Any], traits: Traits) -> tuple[Hashable, ...]:
    """What a captured graph has built in. The places of movable inputs are checked apart."""
    return (
        *[_number(inputs[i]) for i in traits.numbers],
        *[_contents(inputs[i]) for i in traits.on_host],
        *[_layout(inputs[i]) for i in traits.dynamic],
        *[place(inputs[i]) for i in traits.fixed],
        *[inputs[i].untyped_storage().nbytes() for i in traits.with_storage],
    )

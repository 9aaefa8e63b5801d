"""Pickles NPU tensors and events for torch.multiprocessing. Memory is shared, not copied."""

from typing import Any

import torch

from torch_npu import _C
from torch_npu._core import torch_originals
from torch_npu._core.formats import Format, get_npu_format
from torch_npu.npu.streams import Event

_Reduced = tuple[Any, tuple[Any, ...]]


def rebuild_npu_event(device: torch.device, handle: bytes) -> Event:
    """Open an event that another process has sent.

    Args:
        device: The NPU on which to open it.
        handle: The result of `Event.ipc_handle` in the sender.
    """
    return Event.from_ipc_handle(device, handle)


def rebuild_npu_tensor(
    tensor_cls: type[torch.Tensor],
    tensor_size: torch.Size,
    tensor_stride: tuple[int, ...],
    tensor_offset: int,
    storage_cls: type,
    dtype: torch.dtype,
    storage_device: int,
    storage_handle: bytes | None,
    storage_size_bytes: int,
    storage_offset_bytes: int,
    requires_grad: bool,
    ref_counter_handle: bytes,
    ref_counter_offset: int,
    event_handle: bytes | None,
    event_sync_required: bool,
) -> torch.Tensor:
    """Return a tensor that shares the memory of one in another process.

    Pass the arguments that `reduce_tensor` returned. They are in the same order as for CUDA's
    `rebuild_cuda_tensor`, since frameworks replace `storage_device` by its position.
    """
    tensor = torch.empty(0, dtype=dtype, device=torch.device("npu", storage_device))
    storage = tensor.untyped_storage()
    if storage_handle is not None:
        location = storage_handle, storage_size_bytes, storage_offset_bytes
        storage = _C.borrow(storage_device, *location, ref_counter_handle, ref_counter_offset)
    if event_sync_required and event_handle is not None:
        rebuild_npu_event(tensor.device, event_handle).synchronize()
    tensor.set_(storage, tensor_offset, tensor_size, tensor_stride)
    if tensor_cls is torch.nn.Parameter:
        return torch.nn.Parameter(tensor, requires_grad)
    return tensor.requires_grad_(requires_grad)


def reduce_tensor(tensor: torch.Tensor) -> _Reduced:
    """Prepare a tensor for sharing with other processes. Tensors of other devices go to torch.

    The result can be used several times and by several processes, for as long as this process or a
    receiver holds the tensor. After that, rebuilding it raises.

    Args:
        tensor: The tensor to share.

    Returns:
        A function, and the arguments with which it rebuilds the tensor in another process.
    """
    return _reduce(tensor, single_use=False)


def _reduce_for_one_receiver(tensor: torch.Tensor) -> _Reduced:
    """Reduce a tensor for a queue or a pipe, whose sender need not keep the tensor alive."""
    return _reduce(tensor, single_use=True)


def _reduce(tensor: torch.Tensor, single_use: bool) -> _Reduced:
    is_plain = tensor.device.type == "npu" and tensor.layout == torch.strided
    if not is_plain or (tensor.requires_grad and not tensor.is_leaf):
        return torch_originals.reduce_tensor(tensor)  # type: ignore[no-any-return]
    if get_npu_format(tensor) == Format.FRACTAL_NZ:
        raise RuntimeError("A FRACTAL_NZ tensor cannot be sent to another process. Send a clone.")
    if tensor.is_conj() or tensor.is_neg():
        raise RuntimeError("Call resolve_conj() and resolve_neg() before sending this tensor.")
    torch.utils.hooks.warn_if_has_hooks(tensor)
    storage = tensor.untyped_storage()
    shared = _C.lend(storage, single_use) if storage.nbytes() else (None, 0, b"", 0)
    handle, offset, counter_handle, counter_offset = shared
    view = type(tensor), tensor.size(), tensor.stride(), tensor.storage_offset()
    memory = type(storage), tensor.dtype, tensor.device.index, handle, storage.nbytes(), offset
    return rebuild_npu_tensor, (
        *view,
        *memory,
        tensor.requires_grad,
        counter_handle,
        counter_offset,
        None,
        False,
    )

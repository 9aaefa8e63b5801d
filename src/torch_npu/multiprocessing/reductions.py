"""How torch.multiprocessing pickles NPU tensors and events. The memory itself is shared."""

from typing import Any

import torch

from torch_npu import _C
from torch_npu._core import torch_originals
from torch_npu._core.formats import Format, get_npu_format
from torch_npu.npu.streams import Event

_Reduced = tuple[Any, tuple[Any, ...]]


def rebuild_npu_event(device: torch.device, handle: bytes) -> Event:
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
    """The arguments are those of CUDA's, since frameworks change the device by its position."""
    tensor = torch.empty(0, dtype=dtype, device=torch.device("npu", storage_device))
    storage = tensor.untyped_storage()
    if storage_handle is not None:
        place = storage_handle, storage_size_bytes, storage_offset_bytes
        storage = _C.borrow(storage_device, *place, ref_counter_handle, ref_counter_offset)
    if event_sync_required and event_handle is not None:
        rebuild_npu_event(tensor.device, event_handle).synchronize()
    tensor.set_(storage, tensor_offset, tensor_size, tensor_stride)
    if tensor_cls is torch.nn.Parameter:
        return torch.nn.Parameter(tensor, requires_grad)
    return tensor.requires_grad_(requires_grad)


def reduce_tensor(tensor: torch.Tensor) -> _Reduced:
    """Return a function and the arguments with which it rebuilds the tensor in another process.

    They can be used several times and by several processes, for as long as this process or a
    receiver has the tensor. After that the function raises.
    """
    return _reduce(tensor, single_use=False)


def _reduce_for_one_receiver(tensor: torch.Tensor) -> _Reduced:
    """For multiprocessing's queues and pipes, whose senders need not keep the tensor."""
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
    lent = _C.lend(storage, single_use) if storage.nbytes() else (None, 0, b"", 0)
    handle, offset, ledger, loan = lent
    view = type(tensor), tensor.size(), tensor.stride(), tensor.storage_offset()
    memory = type(storage), tensor.dtype, tensor.device.index, handle, storage.nbytes(), offset
    return rebuild_npu_tensor, (*view, *memory, tensor.requires_grad, ledger, loan, None, False)

"""Moving many tensors into one buffer, so that one operator can update them all."""

from collections.abc import Sequence

import torch


def _elements(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().nbytes() // tensor.element_size()


def npu_combine_tensors(
    list_of_tensor: Sequence[torch.Tensor], require_copy_value: bool = True
) -> torch.Tensor | None:
    """Return a flat tensor in which the storages of the given ones then lie, end to end."""
    if not list_of_tensor:
        return None
    first = list_of_tensor[0]
    if any((t.dtype, t.device) != (first.dtype, first.device) for t in list_of_tensor):
        raise ValueError("The tensors to combine must have one dtype and one device.")
    combined = first.new_zeros(sum(map(_elements, list_of_tensor)))
    start = 0
    for tensor in list_of_tensor:
        values = tensor.detach().clone() if require_copy_value else None
        torch.ops.npu.npu_change_data_ptr(tensor, combined, start)
        if values is not None:
            tensor.detach().copy_(values)
        start += _elements(tensor)
    return combined


def get_part_combined_tensor(
    combined_tensor: torch.Tensor | None, index: int, size: int
) -> torch.Tensor | None:
    return None if combined_tensor is None or size == 0 else combined_tensor.narrow(0, index, size)


def is_combined_tensor_valid(
    combined_tensor: torch.Tensor | None, list_of_tensor: Sequence[torch.Tensor | None]
) -> bool:
    """Return whether all of the tensors still lie in the combined one."""
    if combined_tensor is None:
        return not list_of_tensor
    addresses = range(
        combined_tensor.data_ptr(), combined_tensor.data_ptr() + combined_tensor.nbytes
    )
    return all(tensor is not None and tensor.data_ptr() in addresses for tensor in list_of_tensor)

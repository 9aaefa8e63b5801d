"""Moves many tensors into one flat buffer, so that one operator can update them all."""

from collections.abc import Sequence

import torch


def _elements(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().nbytes() // tensor.element_size()


def npu_combine_tensors(
    list_of_tensor: Sequence[torch.Tensor], require_copy_value: bool = True
) -> torch.Tensor | None:
    """Move the storages of several tensors, end to end, into one new flat tensor.

    The given tensors then share the flat tensor's memory, so writing to it changes them.

    Args:
        list_of_tensor (sequence of Tensors): NPU tensors with the same dtype and device.
        require_copy_value (bool): whether they keep their values. Otherwise they become zeros.

    Returns:
        The flat tensor, or None if the sequence is empty.

    Example:
        >>> a, b = torch.ones(2, device="npu"), torch.ones(3, device="npu")
        >>> flat = torch_npu.utils.npu_combine_tensors([a, b]).mul_(2)
        >>> b.tolist()
        [2.0, 2.0, 2.0]
    """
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
    """Return a view of part of a combined tensor.

    Args:
        combined_tensor (Tensor or None): the output of `npu_combine_tensors`.
        index (int): the first element.
        size (int): the number of elements.

    Returns:
        The view, or None if the tensor is None or the size is 0.
    """
    return None if combined_tensor is None or size == 0 else combined_tensor.narrow(0, index, size)


def is_combined_tensor_valid(
    combined_tensor: torch.Tensor | None, list_of_tensor: Sequence[torch.Tensor | None]
) -> bool:
    """Return whether all of the tensors still lie inside a combined tensor.

    Args:
        combined_tensor (Tensor or None): the output of `npu_combine_tensors`. None is valid only
            for an empty list.
        list_of_tensor (sequence of Tensors): the tensors that were combined.
    """
    if combined_tensor is None:
        return not list_of_tensor
    addresses = range(
        combined_tensor.data_ptr(), combined_tensor.data_ptr() + combined_tensor.nbytes
    )
    return all(tensor is not None and tensor.data_ptr() in addresses for tensor in list_of_tensor)

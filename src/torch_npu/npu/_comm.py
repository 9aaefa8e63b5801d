"""Copies between the devices of one process, which `torch.nn.parallel.comm` is built on.

The functions take the arguments of torch's C++ functions for CUDA. Devices are indices.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from torch_npu.npu.streams import StreamContext

_Streams = Sequence[torch.Stream | None] | None


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise RuntimeError(message)


def _check_on_npu(tensors: Sequence[Tensor], role: str) -> None:
    _require(len(tensors) > 0, f"Expected at least one {role} tensor.")
    for tensor in tensors:
        _require(tensor.device.type == "npu", f"An {role} is on {tensor.device}, not on an NPU.")


def _check_shape(tensor: Tensor, expected: torch.Size, role: str) -> None:
    _require(tensor.shape == expected, f"An {role} has the shape {tensor.shape}, not {expected}.")


def _on_stream(streams: _Streams, position: int, device: int) -> StreamContext:
    stream = streams[position] if streams and position < len(streams) else None
    if stream is not None:
        message = f"Stream {position} is on {stream.device}, but its chunk goes to npu:{device}."
        _require(stream.device.index == device, message)
    return StreamContext(stream)


def broadcast(tensor: Tensor, devices: Sequence[int]) -> list[Tensor]:
    """Return the tensor on each device. On its own device it is not copied."""
    return [tensor.to(torch.device("npu", device), non_blocking=True) for device in devices]


def broadcast_out(tensor: Tensor, outputs: Sequence[Tensor]) -> list[Tensor]:
    """Copy the tensor into each output."""
    for output in outputs:
        _check_on_npu([output], "output")
        _check_shape(output, tensor.shape, "output")
    return [output.copy_(tensor, non_blocking=True) for output in outputs]


def broadcast_coalesced(
    tensors: Sequence[Tensor], devices: Sequence[int], buffer_size: int
) -> list[list[Tensor]]:
    """Return the tensors on each device. Each is copied by itself, so no buffer is needed."""
    source = torch.device("npu", devices[0])
    for tensor in tensors:
        _require(tensor.device == source, f"A tensor is on {tensor.device}, not on {source}.")
    targets = [torch.device("npu", device) for device in devices]
    return [[tensor.to(target, non_blocking=True) for tensor in tensors] for target in targets]


def scatter(
    tensor: Tensor,
    devices: Sequence[int],
    chunk_sizes: Sequence[int] | None,
    dim: int,
    streams: _Streams,
) -> list[Tensor]:
    """Split the tensor, and move one chunk to each device. A short tensor gives fewer chunks."""
    _require(len(devices) > 0, "Expected at least one device to scatter to.")
    if chunk_sizes is None:
        chunks = tensor.chunk(len(devices), dim)
    else:
        message = f"There are {len(devices)} devices, but {len(chunk_sizes)} chunk sizes."
        _require(len(chunk_sizes) == len(devices), message)
        chunks = tensor.split_with_sizes(chunk_sizes, dim)
    moved = []
    for position, (chunk, device) in enumerate(zip(chunks, devices, strict=False)):
        with _on_stream(streams, position, device):
            moved.append(chunk.to(torch.device("npu", device), non_blocking=True))
    return moved


def scatter_out(
    tensor: Tensor, outputs: Sequence[Tensor], dim: int, streams: _Streams
) -> list[Tensor]:
    """Split the tensor into the outputs."""
    _check_on_npu(outputs, "output")
    chunks = tensor.split_with_sizes([output.size(dim) for output in outputs], dim)
    for chunk, output in zip(chunks, outputs, strict=True):
        _check_shape(output, chunk.shape, "output")
    for position, (chunk, output) in enumerate(zip(chunks, outputs, strict=True)):
        with _on_stream(streams, position, output.device.index):
            output.copy_(chunk, non_blocking=True)
    return list(outputs)


def gather(tensors: Sequence[Tensor], dim: int, destination: int) -> Tensor:
    """Concatenate the tensors on a device, or on the CPU if `destination` is -1."""
    _check_on_npu(tensors, "input")
    target = torch.device("cpu") if destination == -1 else torch.device("npu", destination)
    return torch.cat([tensor.to(target) for tensor in tensors], dim)


def gather_out(tensors: Sequence[Tensor], output: Tensor, dim: int) -> Tensor:
    """Concatenate the tensors into the output."""
    _check_on_npu(tensors, "input")
    chunks = output.split_with_sizes([tensor.size(dim) for tensor in tensors], dim)
    for chunk, tensor in zip(chunks, tensors, strict=True):
        _check_shape(tensor, chunk.shape, "input")
    for chunk, tensor in zip(chunks, tensors, strict=True):
        chunk.copy_(tensor)
    return output

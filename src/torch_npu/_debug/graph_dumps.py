"""save_npugraph_tensor and print_npugraph_tensor, which inspect tensors during a graph's replay."""

import itertools
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path

import torch

from torch_npu import _C
from torch_npu.npu.streams import current_stream

_Tensors = Sequence[torch.Tensor]
_library = torch.library.Library("npu", "FRAGMENT")


def _when_computed(tensors: _Tensors, use: Callable[[list[torch.Tensor]], None]) -> None:
    """Call `use` with host copies of the tensors: now, or during a capture, at each replay."""
    devices = [tensor.device for tensor in tensors if tensor.device.type == "npu"]
    if not devices or not current_stream(devices[0]).is_capturing():
        return use([tensor.detach().to("cpu", copy=True) for tensor in tensors])
    pinned = [torch.empty(t.shape, dtype=t.dtype, device="cpu", pin_memory=True) for t in tensors]
    for buffer, tensor in zip(pinned, tensors, strict=True):
        buffer.copy_(tensor.detach(), non_blocking=True)
    _C.launch_host_function(current_stream(devices[0]), lambda: use([t.clone() for t in pinned]))


def _save(
    input: torch.Tensor | _Tensors, save_path: str | None = None, overwrite: bool = False
) -> None:
    tensors = [input] if isinstance(input, torch.Tensor) else input
    path = Path(save_path or f"tensor_{datetime.now():%Y%m%d_%H%M%S_%f}.pt").absolute()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"save_npugraph_tensor: there is no folder {path.parent}")
    stem = f"{path.stem}_device_{max((t.get_device() for t in tensors), default=0)}"
    numbers = itertools.count()

    def write(copies: list[torch.Tensor]) -> None:
        content = copies[0] if single else copies
        if overwrite:
            return torch.save(content, path.with_stem(stem))
        for number in numbers:
            try:
                with path.with_stem(f"{stem}_{number}").open("xb") as file:
                    return torch.save(content, file)
            except FileExistsError:
                continue

    single = isinstance(input, torch.Tensor)
    _when_computed(tensors, write)


def _print(input: torch.Tensor, tensor_name: str | None = None) -> None:
    def show(copies: list[torch.Tensor]) -> None:
        label = f"{tensor_name}=" if tensor_name else ""
        print(f"{label}{copies[0]!r}, shape={tuple(copies[0].shape)}, dtype={copies[0].dtype}")

    _when_computed([input], show)


def save_npugraph_tensor(
    input: torch.Tensor | _Tensors, save_path: str | None = None, overwrite: bool = False
) -> None:
    """Save tensors with `torch.save`. During a graph capture, they are saved at each replay.

    Args:
        input: A tensor, or a list of tensors.
        save_path: The file, in an existing folder. "x.pt" becomes "x_device_0_<n>.pt", with the
            device's index and the first unused number. The default name holds the current time.
        overwrite: Whether to leave out the number, and overwrite the same file each time.
    """
    # Torch's overload resolution would print the tensors, which a capture does not allow.
    overloads = torch.ops.npu.save_npugraph_tensor
    overload = overloads.default if isinstance(input, torch.Tensor) else overloads.tensor_list
    overload(input, save_path=None if save_path is None else str(save_path), overwrite=overwrite)


def register() -> None:
    """Define both operators in `torch.ops.npu`."""
    saving = "*, str? save_path=None, bool overwrite=False) -> ()"
    kernels: dict[str, Callable[..., None]] = {
        f"save_npugraph_tensor(Tensor input, {saving}": _save,
        f"save_npugraph_tensor.tensor_list(Tensor[] input, {saving}": _save,
        "print_npugraph_tensor(Tensor input, *, str? tensor_name=None) -> ()": _print,
    }
    for schema, kernel in kernels.items():
        _library.define(schema)
        name = schema.partition("(")[0]
        _library.impl(name, kernel, "CompositeExplicitAutograd")
        _library.impl(name, lambda *args, **kwargs: None, "Meta")

"""A call of one operator, stored so that another process can repeat it under either adapter."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_map_only


@dataclass(frozen=True)
class StoredTensor:
    """A strided tensor. Tensors themselves are slow to pickle."""

    data: bytes  # The storage, from the first element on.
    dtype: torch.dtype
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    device: str
    requires_grad: bool = False
    is_conjugate: bool = False

    @classmethod
    def of(cls, tensor: torch.Tensor, device: str, requires_grad: bool) -> "StoredTensor":
        raw = tensor.detach().conj() if tensor.is_conj() else tensor.detach()
        pairs = zip(raw.shape, raw.stride(), strict=True)
        span = 1 + sum((size - 1) * step for size, step in pairs) if raw.numel() else 0
        flat = raw.as_strided((span,), (1,)).cpu().resolve_neg()
        data = flat.view(torch.uint8).numpy().tobytes()
        layout = tuple(raw.shape), raw.stride()
        return cls(data, raw.dtype, *layout, device, requires_grad, tensor.is_conj())

    def restore(self, device: str) -> torch.Tensor:
        if not self.data:
            tensor = torch.empty(self.sizes, dtype=self.dtype).to(device)
        else:
            flat = torch.frombuffer(bytearray(self.data), dtype=self.dtype)
            tensor = flat.as_strided(self.sizes, self.strides)
            if tensor.is_contiguous():
                tensor = tensor.to(device)
            else:
                tensor = flat.to(device).as_strided(self.sizes, self.strides)
        return tensor.conj() if self.is_conjugate else tensor


@dataclass(frozen=True)
class StoredSparse:
    on_cpu: torch.Tensor


class StoredCall(NamedTuple):
    operator: str
    arguments: list[Any]


def find_operator(operator: str) -> Any:
    namespace, _, rest = operator.partition("::")
    name, _, overload = rest.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), name), overload or "default")


def store(operator: str, arguments: tuple[Any, ...]) -> StoredCall:
    def stored(tensor: torch.Tensor) -> StoredTensor | StoredSparse:
        if tensor.layout != torch.strided:
            return StoredSparse(tensor.detach().cpu())
        return StoredTensor.of(tensor, tensor.device.type, tensor.requires_grad and tracks)

    tracks = torch.is_grad_enabled()
    with torch.no_grad():
        values = tree_map_only(torch.Tensor, stored, list(arguments))
    return StoredCall(operator, tree_map_only(torch.Generator, lambda _: None, values))


def bind(call: StoredCall) -> tuple[Any, list[Any], dict[str, Any]]:
    """Return the operator, and its positional and keyword arguments on the device."""
    operator = find_operator(call.operator)

    def restored(value: Any, is_written: bool) -> Any:
        if isinstance(value, list | tuple):
            return [restored(item, is_written) for item in value]
        if isinstance(value, StoredSparse):
            return value.on_cpu.to("npu")
        if not isinstance(value, StoredTensor):
            return value
        tensor = value.restore(value.device)
        return tensor.requires_grad_() if value.requires_grad and not is_written else tensor

    positional, named = [], {}
    for parameter, value in zip(operator._schema.arguments, call.arguments, strict=False):
        if parameter.kwarg_only:
            named[parameter.name] = restored(value, parameter.is_write)
        else:
            positional.append(restored(value, parameter.is_write))
    return operator, positional, named

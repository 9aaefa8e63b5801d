"""Turns the arguments of a Triton launch into those of its TTIR, and launches the kernel.

It imports no Triton, so that upstream's driver and the one for triton-ascend can share it.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import torch

from torch_npu import _C
from torch_npu._triton import autotuning
from torch_npu._triton.building import Kernel
from torch_npu.npu import streams
from torch_npu.npu._sanitizer import npu_sanitizer

# A captured launch is assumed to be replayed this often, since replays cannot be counted.
_REPLAYS = 1000


class Launch(NamedTuple):
    """What an observer is told, just before a kernel is built and launched."""

    ttir: str
    name: str
    site: str  # the kernel's file:line
    options: Mapping[str, Any]  # Triton's metadata, which includes the compile options
    grid: tuple[int, int, int]
    arguments: tuple[Any, ...]  # one for each parameter of the TTIR
    roles: str  # see `Translation`
    # If so, raising Triton's `OutOfResources` makes the autotuner try another config.
    is_trial: bool
    source: Any  # Triton's `ASTSource` or `IRSource`


observers: list[Callable[[Launch], None]] = []


@cache
def _stream_handle(device: int, stream_id: int) -> int:
    return _C.stream_handle(streams.current_stream(device))


def current_stream_handle(device: int | None = None) -> int:
    """Return the aclrtStream of the current stream, without waiting for the task queue."""
    device = _C.current_device() if device is None else device
    return _stream_handle(device, _C.current_stream_id(device))


def _pointer(value: Any) -> Any:
    """Return a tensor, None or an address. Triton takes any object that has `data_ptr`."""
    if value is None or isinstance(value, torch.Tensor | int):
        return value
    if not hasattr(value, "data_ptr"):
        raise TypeError(f"A Triton kernel's pointer must be a tensor, not {type(value).__name__}.")
    base = getattr(value, "base", None)  # `triton.reinterpret` wraps a tensor.
    address = value.data_ptr()
    return base if isinstance(base, torch.Tensor) and base.data_ptr() == address else address


def _descriptor(value: Any) -> list[Any]:
    """Return the parameters that a `TensorDescriptor` becomes. Its layout appears twice."""
    layout = [*value.shape, *value.strides]
    flags = [value.padding == "nan"]
    if hasattr(value, "round_f32_to_tf32"):  # since Triton 3.7
        flags.append(value.round_f32_to_tf32)
    return [_pointer(value.base), *layout, *flags, *layout]


def _expressions(name: str, kind: Any) -> Iterator[str]:
    """Yield the Python expressions that convert an argument of one of Triton's types."""
    if isinstance(kind, tuple | list):
        for index, member in enumerate(kind):
            yield from _expressions(f"{name}[{index}]", member)
    elif kind.startswith("*"):
        yield f"{name} if type({name}) is Tensor else pointer({name})"
    elif kind.startswith("tensordesc"):
        yield f"*descriptor({name})"
    elif kind != "constexpr":
        yield name


def _flattener(types: Sequence[Any]) -> Callable[..., tuple[Any, ...]]:
    """Generate the function that converts all arguments, since a loop would be slower."""
    names = [f"a{index}" for index in range(len(types))]
    values = [f"{text}," for pair in zip(names, types, strict=True) for text in _expressions(*pair)]
    scope: dict[str, Any] = {"Tensor": torch.Tensor, "pointer": _pointer, "descriptor": _descriptor}
    exec(f"def kernel({', '.join(names)}): return ({' '.join(values)})", scope)
    flatten: Callable[..., tuple[Any, ...]] = scope["kernel"]
    return flatten


def _work(kernel: Kernel, programs: int, arguments: Iterable[Any]) -> int:
    """Estimate a launch's element operations. Tensors' sizes stand for loops of unknown length."""
    work = programs * kernel.translation.cost
    for argument in arguments:
        if isinstance(argument, torch.Tensor):
            work += 4 * argument.numel()
    if work * _REPLAYS >= kernel.work_left and streams.is_current_stream_capturing():
        return work * _REPLAYS
    return work


class Launcher:
    """Launches a `Kernel`, which the driver's `load_binary` gives Triton as the function.

    Args:
        types: Triton's type of each argument that a launch passes, such as "*fp32", "i32" or a
            tuple of types. It is "constexpr" for one that the TTIR lacks.
        options: Triton's metadata, for the observers.
        source: What Triton compiled, for the observers.
    """

    def __init__(self, types: Sequence[Any], options: Mapping[str, Any], source: Any) -> None:
        self._source = source
        self._flatten = _flattener(types)
        self._options = options

    def __call__(
        self,
        x: int,
        y: int,
        z: int,
        stream: int | None,
        kernel: Kernel,
        packed_metadata: object,
        launch_metadata: object,
        enter_hook: Callable[[object], object] | None,
        exit_hook: Callable[[object], object] | None,
        *arguments: Any,
    ) -> None:
        if stream and stream != current_stream_handle():
            hooks = launch_metadata, enter_hook, exit_hook
            with streams.stream(streams.ExternalStream(stream)):
                return self(x, y, z, None, kernel, packed_metadata, *hooks, *arguments)
        arguments = self._flatten(*arguments)
        code = kernel.translation
        if observers:
            about = kernel.ttir, code.name, code.site, self._options
            is_trial = autotuning.is_trial.get()
            launch = Launch(*about, (x, y, z), arguments, code.roles, is_trial, self._source)
            for observer in tuple(observers):
                observer(launch)
        if npu_sanitizer.enabled and x and y and z:
            npu_sanitizer.before_kernel(code.name, code.roles, arguments)
        address = kernel.optimized or kernel.address(
            _work(kernel, int(x) * int(y) * int(z), arguments)
        )
        if enter_hook is not None:
            enter_hook(launch_metadata)
        _C.launch_triton(address, code.name, code.roles, x, y, z, *arguments)
        if exit_hook is not None:
            exit_hook(launch_metadata)


def for_source(source: Any, metadata: Any) -> Launcher:
    """Return the launcher for upstream Triton's `ASTSource` or `IRSource`."""
    constants = getattr(source, "constants", {})

    def passed(path: tuple[int, ...], kind: Any) -> Any:
        if path in constants:
            return "constexpr"
        if isinstance(kind, tuple | list):
            return [passed((*path, index), member) for index, member in enumerate(kind)]
        return kind

    # A file's parameters have numbers instead of names.
    types = [
        passed((source.fn.arg_names.index(name) if isinstance(name, str) else name,), kind)
        for name, kind in source.signature.items()
    ]
    options = {name: value for name, value in metadata._asdict().items() if value is not None}
    return Launcher(types, options, source)

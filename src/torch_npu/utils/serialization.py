"""Saving a checkpoint while training goes on."""

import copy
import os
import pickle
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import torch
from torch.serialization import DEFAULT_PROTOCOL

_last_save: threading.Thread | None = None


@contextmanager
def _opened(target: str | os.PathLike[str] | IO[bytes]) -> Iterator[IO[bytes]]:
    """A path keeps its old contents until the new ones are whole."""
    if not isinstance(target, str | os.PathLike):
        yield target
        return
    partial = f"{os.fspath(target)}.{os.getpid()}.partial"
    try:
        with open(partial, "wb") as file:
            yield file
        os.replace(partial, target)
    finally:
        if os.path.exists(partial):
            os.remove(partial)


def save_async(
    obj: object,
    f: str | os.PathLike[str] | IO[bytes],
    pickle_module: Any = pickle,
    pickle_protocol: int = DEFAULT_PROTOCOL,
    _use_new_zipfile_serialization: bool = True,
    _disable_byteorder_record: bool = False,
    model: torch.nn.Module | None = None,
) -> None:
    """Copy the object on its devices, and have a thread write the copy as torch.save does.

    So `model`, which tells the vendor's version when the weights may change again, is not needed.
    A save first waits for the one before it, and the process waits for the last.
    """
    global _last_save
    if isinstance(f, str | os.PathLike) and not os.access(os.path.dirname(f) or ".", os.W_OK):
        raise OSError(f"{os.fspath(f)} cannot be written: its folder is missing or read-only")
    if _last_save:
        _last_save.join()
    snapshot = _snapshot(obj)
    npu = torch.get_device_module("npu")
    copied = npu.current_stream().record_event() if npu.is_initialized() else None

    def write() -> None:
        if copied:
            copied.synchronize()
        with _opened(f) as file:
            torch.save(
                snapshot,
                file,
                pickle_module,
                pickle_protocol,
                _use_new_zipfile_serialization,
                _disable_byteorder_record,
            )

    _last_save = threading.Thread(target=write, name="save_async")
    _last_save.start()


class _DetachedCopies(torch.overrides.TorchFunctionMode):
    """deepcopy refuses the results of operators, such as a loss, which torch.save takes."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone().requires_grad_()
        return func(*args, **kwargs or {})


def _snapshot(obj: object) -> object:
    with _DetachedCopies():
        return copy.deepcopy(obj)

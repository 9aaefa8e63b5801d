"""Records the exceptions and warnings of the vendor's wheel, in a process that runs under it.

check/records.py describes the files that it writes.
"""

import atexit
import ctypes
import faulthandler
import json
import os
import sys
import threading
import traceback
from collections import Counter
from contextlib import suppress
from types import FrameType
from typing import Any

from torch_npu_tools.in_script import WARNING_TAP_VARIABLE, exceptions, steps, vendor_messages
from torch_npu_tools.in_script.origins import StackOrigin, of_stack
from torch_npu_tools.in_script.vendor_messages import Verdict

# Printing and loss scaling briefly use float64, which the script cannot avoid.
_WIDENING_MODULES = {"torch._tensor_str", "torch.amp.grad_scaler"}


class _Recorder:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.restart()

    def restart(self) -> None:
        self._prefix = os.path.join(self._folder, f"{os.getpid()}-{os.urandom(4).hex()}.")
        self._counts: Counter[str] = Counter()
        with suppress(OSError):  # Then the next row cannot be written either.
            faulthandler.enable(open(self._prefix + "crash", "wb"), all_threads=False)  # noqa: SIM115
        self.process({"steps": 0})

    def _put(self, section: str, key: str, row: dict[str, Any]) -> None:
        try:
            with open(self._prefix + "jsonl", "a", encoding="ascii") as file:
                file.write(json.dumps([section, key, row]) + "\n")
        except OSError:
            with suppress(OSError):
                os.remove(os.path.join(self._folder, "complete"))

    def process(self, fields: dict[str, Any]) -> None:
        self._put("process", "state", fields)

    def _finding(self, verdict: Verdict, origin: StackOrigin) -> None:
        key = repr((verdict.name, origin))
        self._counts[key] += 1
        self._put(
            "findings", key, verdict._asdict() | origin.fields() | {"count": self._counts[key]}
        )

    def exception(self, error: BaseException) -> None:
        self.process({"raised": True})
        self._finding(vendor_messages.of_exception(error), exceptions.origin(error))

    def warning(self, message: bytes) -> None:
        verdict = vendor_messages.of_warning(message.decode(errors="replace"))
        if verdict is None:
            return
        # Autograd's thread has no user code. The main thread is waiting for it in `backward`.
        threads = dict.fromkeys([threading.get_ident(), threading.main_thread().ident])
        stack = [entry for thread in threads for entry in _frames(thread)]
        if _WIDENING_MODULES.isdisjoint(frame.f_globals.get("__name__") for frame, _ in stack):
            self._finding(verdict, of_stack(stack))


def _frames(thread: int | None) -> list[tuple[FrameType, int]]:
    frame = sys._current_frames().get(thread or 0)
    return list(traceback.walk_stack(frame)) if frame else []


def _synchronize() -> None:
    import torch

    npu: Any = torch.get_device_module("npu")
    if npu.is_initialized():
        npu.synchronize()


def start(folder: str) -> None:
    """Start recording in `folder`. torch must be loaded, and the wheel's library not yet."""
    recorder = _Recorder(folder)
    os.register_at_fork(after_in_child=recorder.restart)
    exceptions.watch(recorder.exception)
    steps.watch(recorder.process, lambda count: recorder.process({"steps": count}), _synchronize)

    tap = ctypes.CDLL(os.environ[WARNING_TAP_VARIABLE], ctypes.RTLD_GLOBAL)
    listener = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(recorder.warning)
    tap.listen_to_warnings(listener)
    # This keeps the listener alive, and removes it before the interpreter is gone.
    atexit.register(lambda _: tap.listen_to_warnings(None), listener)

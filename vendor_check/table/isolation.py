"""Runs work in forked processes, so that a crash or a broken device costs only one item."""

import gc
import os
import pickle
import signal
import tempfile
import traceback
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch

Item = TypeVar("Item")

_SECONDS_PER_ITEM = 120


def synchronize() -> None:
    torch.get_device_module("npu").synchronize()


class BrokenDevice(Exception):
    """Carries an item's result, and asks for a new process for the next one."""


def is_device_broken() -> bool:
    try:
        synchronize()
    except Exception:
        return True
    return False


def map_isolated(function: Callable[[Item], Any], items: Sequence[Item], crashed: Any) -> list[Any]:
    """Return the function's results, with `crashed` for each item that ended its process."""
    gc.freeze()  # Otherwise the collector of each forked process copies every object's page.
    results: list[Any] = []
    while len(results) < len(items):
        with tempfile.TemporaryFile() as file:
            if not (child := os.fork()):
                _work(function, items[len(results) :], file)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            if status > 0:
                raise SystemExit("A worker failed.")
            end = file.seek(0, os.SEEK_END)
            file.seek(0)
            while file.tell() < end:
                results.append(pickle.load(file))
        if status < 0:
            results.append(crashed)
    return results


def _work(function: Callable[[Item], Any], items: Sequence[Item], file: Any) -> None:
    try:
        for item in items:
            signal.alarm(_SECONDS_PER_ITEM)
            os.write(file.fileno(), pickle.dumps(function(item)))
    except BrokenDevice as broken:
        os.write(file.fileno(), pickle.dumps(broken.args[0]))
    except Exception:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)

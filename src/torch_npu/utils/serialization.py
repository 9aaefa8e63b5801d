"""Writes a checkpoint in a background thread while training continues."""

import atexit
import ctypes
import io
import multiprocessing
import os
import pickle
import sys
import threading
import traceback
from collections import deque
from contextlib import AbstractContextManager, suppress
from functools import cache
from typing import IO, Any

import torch
from torch import serialization
from torch.serialization import DEFAULT_PROTOCOL

from torch_npu._core.triggers import Trigger, fire


class _StagedArchive:
    """A replacement for torch's zip writer that copies each record to host memory."""

    def __init__(self) -> None:
        self._calls: deque[tuple[str, tuple[Any, ...]]] = deque()

    def write_record(self, name: str, data: Any, size: int) -> None:
        copy = data if isinstance(data, str | bytes) else data.clone()
        self._calls.append(("write_record", (name, copy, size)))

    def write_record_metadata(self, name: str, size: int) -> None:
        self._calls.append(("write_record_metadata", (name, size)))

    def write_to(self, writer: Any) -> None:
        while self._calls:
            method, arguments = self._calls.popleft()
            getattr(writer, method)(*arguments)


class _Save(threading.Thread):
    """A thread that writes one checkpoint. The constructor opens the file."""

    def __init__(self, path: str, content: _StagedArchive | io.BytesIO) -> None:
        super().__init__(name="save_async", daemon=False)
        self.path = path
        self.error: BaseException | None = None
        self._content: _StagedArchive | io.BytesIO | None = content
        self._file: AbstractContextManager[Any] | None = (
            serialization._open_zipfile_writer(path)
            if isinstance(content, _StagedArchive)
            else serialization._open_file_like(path, "wb")
        )
        self.status = os.stat(path)

    def run(self) -> None:
        opened, content, self._file, self._content = self._file, self._content, None, None
        assert opened is not None and content is not None
        try:
            with opened as file:
                if isinstance(content, _StagedArchive):
                    content.write_to(file)
                else:
                    file.write(content.getbuffer())
        except BaseException as error:
            self.error = error
            print(f"save_async could not write {self.path}:", file=sys.stderr, flush=True)
            traceback.print_exc()
            traceback.clear_frames(error.__traceback__)  # The frames keep the checkpoint alive.


class _Saves:
    """Tracks the save in progress. Only one runs at a time, and its failure is raised once."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.RLock()  # It is reentrant, since a signal handler may save too.
        self.last: _Save | None = None

    def wait_if_writing(self, path: str | os.PathLike[str]) -> None:
        save = self.last
        with suppress(OSError):
            if save is not None and os.path.samestat(os.stat(path), save.status):
                save.join()

    def take_failure(self) -> OSError | None:
        """Wait for the last save. Return its error, unless that was returned before."""
        save = self.last
        if save is None:
            return None
        save.join()
        self.last = None
        if save.error is None:
            return None
        failure = OSError(f"An earlier save_async could not write {save.path}: {save.error}")
        failure.__cause__ = save.error
        return failure

    def succeeded(self) -> bool:
        try:
            return self.take_failure() is None
        except KeyboardInterrupt:
            return False


_saves = _Saves()


def _fail_at_exit_if_lost() -> None:
    if not _saves.succeeded():
        # Python's exit handlers cannot set the status, and os._exit would skip the other handlers
        # and lose buffered output. glibc lets one of its own handlers call exit again.
        libc = ctypes.CDLL(None)
        libc["__cxa_atexit"](libc.exit, ctypes.c_void_p(1), None)


@cache
def _install_hooks() -> None:
    atexit.register(_fail_at_exit_if_lost)
    os.register_at_fork(after_in_child=_saves.reset)
    fire(Trigger.SAVE_ASYNC)


def _can_report_later() -> bool:
    """Return whether a background save could finish and report its failure.

    It cannot during exit, nor in a daemon process or a pool's worker, which may be killed or whose
    exit status is ignored.
    """
    process = multiprocessing.current_process()
    target = getattr(process, "_target", None)
    is_pool_worker = getattr(target, "__name__", "") == "_process_worker"
    return threading.main_thread().is_alive() and not process.daemon and not is_pool_worker


def save_async(
    obj: object,
    f: str | os.PathLike[str] | IO[bytes],
    pickle_module: Any = pickle,
    pickle_protocol: int = DEFAULT_PROTOCOL,
    _use_new_zipfile_serialization: bool = True,
    _disable_byteorder_record: bool = False,
    model: torch.nn.Module | None = None,
) -> None:
    """Save an object as `torch.save` does, but write the file in a background thread.

    Before this returns, the object is pickled, its tensors are copied to host memory and the file
    is opened. Errors in those steps are raised here, and the tensors may be modified right
    afterwards.

    The next `save_async` and the end of the process wait for the thread, and so do `torch.save` and
    `torch.load` of the same file. If the write fails, the next `save_async` starts its own save and
    then raises OSError. If there is no further call, the process exits with status 1.

    Args:
        obj: the object to save.
        f (str, path or binary file): where to save it. An open file is written before this returns,
            since the caller may close or read it next. So is any file in a daemon process or a
            pool's worker.
        pickle_module, pickle_protocol, _use_new_zipfile_serialization, _disable_byteorder_record:
            as for `torch.save`.
        model (torch.nn.Module, optional): not needed. The vendor's version uses it to find out when
            the weights may change again.

    Example:
        >>> torch_npu.utils.save_async({"weight": torch.ones(4, device="npu")}, "checkpoint.pt")
    """
    options = pickle_module, pickle_protocol
    formats = _use_new_zipfile_serialization, _disable_byteorder_record
    with _saves.lock:
        if _saves.last is not None:
            _saves.last.join()  # Wait first, so that only one checkpoint is in memory.
        save = None
        if not isinstance(f, str | os.PathLike) or not _can_report_later():
            torch.save(obj, f, *options, *formats)
        else:
            content: _StagedArchive | io.BytesIO
            if _use_new_zipfile_serialization:
                serialization._check_dill_version(pickle_module)
                content = _StagedArchive()
                serialization._save(obj, content, *options, _disable_byteorder_record)
            else:
                content = io.BytesIO()
                torch.save(obj, content, *options, *formats)
            _install_hooks()
            save = _Save(os.fspath(f), content)
        failure = _saves.take_failure()
        if save is not None:
            save.start()
            _saves.last = save
        if failure is not None:
            raise failure

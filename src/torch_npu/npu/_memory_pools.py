"""Memory that is kept apart, or that comes from the user's own allocator."""

import ctypes
import itertools
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch_npu import _C
from torch_npu.npu._memory_history import memory_snapshot
from torch_npu.npu._utils import DeviceLike, _checked_index

PoolId = tuple[int, int]

_pool_numbers = itertools.count(1)
_backend = "native"


def new_pool_id() -> PoolId:
    return 0, next(_pool_numbers)


class NPUPluggableAllocator:
    """Two C functions of a shared library, in the place of aclrtMalloc and aclrtFree.

    void* alloc_fn(size_t size, int device, aclrtStream stream);
    void free_fn(void* address, size_t size, int device, aclrtStream stream);
    """

    def __init__(self, path_to_so_file: str, alloc_fn_name: str, free_fn_name: str) -> None:
        _C.cann_version()  # loads CANN, which the library probably needs
        library = ctypes.CDLL(path_to_so_file)
        functions = (library[name] for name in (alloc_fn_name, free_fn_name))
        self._allocator = _C._npu_NPUAllocator(
            *(ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions)
        )

    def allocator(self) -> _C._npu_NPUAllocator:
        return self._allocator


def change_current_allocator(allocator: NPUPluggableAllocator) -> None:
    """Get each tensor's memory from the allocator, with no cache. Call this before the first."""
    global _backend
    _C.replace_allocator(allocator.allocator())
    _backend = "pluggable"


def get_allocator_backend() -> str:
    return _backend


class MemPool:
    """Memory that only `use_mem_pool` hands out, and that `empty_cache` leaves alone."""

    def __init__(
        self,
        allocator: _C._npu_NPUAllocator | None = None,
        use_on_oom: bool = False,
        no_split: bool = False,
    ) -> None:
        self._id = new_pool_id()
        self._options = allocator, use_on_oom, no_split
        self._devices: set[int] = set()
        self._open_on(_checked_index(None))

    def _open_on(self, index: int) -> None:
        if index not in self._devices:
            _C.retain_pool(index, self._id, *self._options)
            self._devices.add(index)
            weakref.finalize(self, _C._npu_releasePool, index, self._id).atexit = False

    @property
    def id(self) -> PoolId:
        return self._id

    @property
    def allocator(self) -> _C._npu_NPUAllocator | None:
        return self._options[0]

    def use_count(self) -> int:
        """Return how many hold the pool: this object, each open context and each graph."""
        return 1 + sum(_C.pool_users(index, self._id) - 1 for index in self._devices)

    def snapshot(self) -> list[dict[str, Any]]:
        return memory_snapshot(self._id)


@contextmanager
def use_mem_pool(pool: MemPool, device: DeviceLike = None) -> Iterator[None]:
    """Send this thread's allocations on the device to the pool."""
    index = _checked_index(device)
    pool._open_on(index)
    _C.begin_route(index, pool.id)
    try:
        yield
    finally:
        _C.end_route(index, pool.id)

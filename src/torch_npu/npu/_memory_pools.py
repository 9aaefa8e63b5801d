"""Private memory pools, and allocators that the user supplies."""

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
    """An allocator made of two C functions in a shared library.

    They take the place of aclrtMalloc and aclrtFree, and have these signatures:

        void* alloc_fn(size_t size, int device, aclrtStream stream);
        void free_fn(void* address, size_t size, int device, aclrtStream stream);

    Args:
        path_to_so_file: The path of the library.
        alloc_fn_name: The name of the function that allocates.
        free_fn_name: The name of the function that frees.
    """

    def __init__(self, path_to_so_file: str, alloc_fn_name: str, free_fn_name: str) -> None:
        _C.cann_version()  # This loads CANN, which the library probably needs.
        library = ctypes.CDLL(path_to_so_file)
        functions = (library[name] for name in (alloc_fn_name, free_fn_name))
        self._allocator = _C._npu_NPUAllocator(
            *(ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions)
        )

    def allocator(self) -> _C._npu_NPUAllocator:
        """Return the underlying allocator object, which `MemPool` takes."""
        return self._allocator


def change_current_allocator(allocator: NPUPluggableAllocator) -> None:
    """Allocate every NPU tensor with this allocator, with no caching.

    Call this before the first tensor is allocated.

    Args:
        allocator: The allocator to use from now on.
    """
    global _backend
    _C.replace_allocator(allocator.allocator())
    _backend = "pluggable"


def get_allocator_backend() -> str:
    """Return "pluggable" after `change_current_allocator`, and "native" otherwise."""
    return _backend


class MemPool:
    """A private pool of device memory, from which only `use_mem_pool` allocates.

    `empty_cache` does not release its memory. Deleting the pool does.

    Args:
        allocator: The result of `NPUPluggableAllocator.allocator()`. By default, memory comes from
            CANN.
        use_on_oom: Whether allocations outside the pool may use it rather than run out of memory.
        no_split: Whether to forbid splitting the pool's segments into smaller blocks.

    Example:
        >>> pool = torch.npu.MemPool()
        >>> with torch.npu.use_mem_pool(pool):
        ...     weights = torch.empty(1024, device="npu")
    """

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
        """The pool's id, a pair of integers. A graph capture accepts it as its `pool`."""
        return self._id

    @property
    def allocator(self) -> _C._npu_NPUAllocator | None:
        """The allocator that the pool was made with, or None."""
        return self._options[0]

    def use_count(self) -> int:
        """Return the pool's reference count: this object, each open context and each graph."""
        return 1 + sum(_C.pool_users(index, self._id) - 1 for index in self._devices)

    def snapshot(self) -> list[dict[str, Any]]:
        """Return the pool's segments, in the format of `memory_snapshot`."""
        return memory_snapshot(self._id)


@contextmanager
def use_mem_pool(pool: MemPool, device: DeviceLike = None) -> Iterator[None]:
    """Return a context in which this thread's allocations on a device come from a pool.

    Args:
        pool: The pool to allocate from.
        device: The NPU, as an index, a string or a `torch.device`. By default, the current one.
    """
    index = _checked_index(device)
    pool._open_on(index)
    _C.begin_route(index, pool.id)
    try:
        yield
    finally:
        _C.end_route(index, pool.id)

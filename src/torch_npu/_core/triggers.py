"""Lets a low layer start work that belongs to a higher one, without importing it.

`_patches` attaches each patch to a trigger, and the code that needs the patch fires that trigger.
"""

import os
import threading
from collections import deque
from collections.abc import Callable
from enum import Enum


class CallQueue:
    """Functions that each run once, in the order in which they were added."""

    def __init__(self) -> None:
        self._calls: deque[Callable[[], object]] = deque()
        self._reset_lock()
        # A thread that holds the lock during a fork does not exist in the child.
        os.register_at_fork(after_in_child=self._reset_lock)

    def _reset_lock(self) -> None:
        self._lock = threading.RLock()

    def add(self, call: Callable[[], object]) -> None:
        self._calls.append(call)

    def run(self) -> None:
        """Run the pending functions. One that raises stays queued, so the next run retries it."""
        with self._lock:
            while self._calls:
                call = self._calls.popleft()
                try:
                    call()
                except BaseException:
                    self._calls.appendleft(call)
                    raise


class Trigger(Enum):
    """A moment at which patches are applied. Each value is a heading in docs/differences.md."""

    IMPORT = "When torch_npu is imported"
    FIRST_USE = "When the NPU is first used, or the first HCCL group is created"
    DTENSOR_IMPORT = "When `torch.distributed.tensor` is imported"
    SAVE_ASYNC = "When `save_async` first writes in the background"
    DYNAMO_IMPORT = "When `torch._dynamo` is imported"
    PARTITIONER_IMPORT = "When `torch._functorch.partitioners` is imported"
    INDUCTOR_CONFIG_IMPORT = "When `torch._inductor.config` is imported"
    INDUCTOR_IMPORT = "When `torch._inductor.compile_fx` is imported"
    FLEX_ATTENTION_IMPORT = "When `torch.nn.attention.flex_attention` is imported"
    TRITON_IMPORT = "When Triton is imported"
    TRITON_ASCEND_IMPORT = "When triton-ascend is imported"
    TRITON_MATH_IMPORT = "When `triton.language.math` is imported"
    ONNX_IMPORT = "When `torch_npu.onnx` is imported"
    INDUCTOR_COMPILE = "When the default backend first gets a graph that uses the NPU"
    COMPILE_CACHE = "When a backend first compiles a graph for the NPU (torch 2.10 or newer)"


_queues = {trigger: CallQueue() for trigger in Trigger}


def attach(trigger: Trigger, action: Callable[[], object]) -> None:
    """Run `action` once, the next time that the trigger fires."""
    _queues[trigger].add(action)


def fire(trigger: Trigger) -> None:
    """Run the trigger's actions that have not run yet."""
    _queues[trigger].run()

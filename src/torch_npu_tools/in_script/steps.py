"""Counts a process's optimizer steps, and halts it at the limit that `check --steps` sets."""

import functools
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from torch_npu_tools.in_script import STEP_LIMIT_VARIABLE


class StepCounter:
    """Counts the steps of several optimizers in one iteration as one step.

    A new step begins when an optimizer runs for the second time, or for the first time if it was
    created after the last step. Optimizers are identified by their `id`.
    """

    def __init__(self) -> None:
        self.steps = 0
        self._last_step: dict[int, int] = {}
        self._running: set[int] = set()

    def create(self, optimizer: int) -> None:
        self._last_step[optimizer] = self.steps

    def begin(self, optimizer: int) -> int:
        """Note that an optimizer starts, and return the number of the step that it belongs to."""
        self._running.add(optimizer)
        return max(self._last_step.get(optimizer, 0) + 1, self.steps)

    def end(self, optimizer: int) -> bool:
        """Note that an optimizer has run, and return whether that completes a new step."""
        if optimizer not in self._running:  # Its `step` has called that of its base class.
            return False
        number = self._last_step[optimizer] = self.begin(optimizer)
        self._running.remove(optimizer)
        is_new, self.steps = number > self.steps, number
        return is_new


def _halt(record: Callable[[dict[str, Any]], None], finish: Callable[[], None]) -> NoReturn:
    """Wait for `check` to kill the whole command.

    An exception or an exit would run the script's handlers, fail the other ranks, and let a shell
    script or pytest go on to what comes next.
    """
    record({"reached_limit": True})
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with suppress(Exception):  # The script may have closed or replaced it.
            stream.flush()  # type: ignore[union-attr]
    finish()
    record({"halted": True})
    while True:
        time.sleep(60)


def _outside_graphs(function: Callable[[int], None]) -> Callable[..., None]:
    """Return a hook that calls `function` with the optimizer's id, without a graph break.

    Dynamo calls a "reorderable logging function" after the graph, instead of tracing into it.
    """
    import torch

    untraced = torch._disable_dynamo(function)

    def deferred(optimizer: int) -> None:
        untraced(optimizer)

    def register() -> None:
        torch._dynamo.config.reorderable_logging_functions.add(deferred)

    # This is torch.compiler.assume_constant_result, which would import Dynamo at once.
    register._dynamo_marked_constant = True  # type: ignore[attr-defined]

    def keep_calls(context: Any) -> None:
        """Dynamo makes only the calls of the outermost frame, and a hook is always inlined."""
        frame = context._i_will_not_complain_if_bc_breaks_InstructionTranslator()
        frame.debug_locals = frame.output.root_tx.debug_locals

    def hook(optimizer: object, *_: object) -> None:
        if torch.compiler.is_compiling():
            from torch._dynamo.comptime import comptime

            register()
            comptime(keep_calls)
        deferred(id(optimizer))

    return hook


def watch(
    record: Callable[[dict[str, Any]], None],
    on_step: Callable[[int], None],
    finish: Callable[[], None],
) -> None:
    """Follow the steps of every `torch.optim.Optimizer`.

    The process halts where the first step past the limit would begin. So the lines that follow
    `optimizer.step()` are checked, and so is a forward pass with the optimizer's state in memory.

    Args:
        record: writes fields of the journal's row for this process.
        on_step: is called with the number of each completed step.
        finish: waits for the device and saves the findings, before the process halts.
    """
    from torch.optim import Optimizer
    from torch.optim.optimizer import (
        register_optimizer_step_post_hook,
        register_optimizer_step_pre_hook,
    )

    counter, limit = StepCounter(), int(os.environ.get(STEP_LIMIT_VARIABLE, 0))

    def create(optimizer: int) -> None:
        counter.create(optimizer)
        record({"trains": True})

    def begin(optimizer: int) -> None:
        if counter.begin(optimizer) > limit > 0:
            _halt(record, finish)

    def end(optimizer: int) -> None:
        if counter.end(optimizer):
            on_step(counter.steps)

    initialize, created = Optimizer.__init__, _outside_graphs(create)

    @functools.wraps(initialize)
    def watched_initialize(self: Optimizer, *args: Any, **kwargs: Any) -> None:
        initialize(self, *args, **kwargs)
        created(self)

    Optimizer.__init__ = watched_initialize  # type: ignore[method-assign]
    register_optimizer_step_pre_hook(_outside_graphs(begin))
    register_optimizer_step_post_hook(_outside_graphs(end))

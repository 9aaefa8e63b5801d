"""Lets triton-ascend, which has no plugins, compile for the emulator."""

from functools import cached_property
from typing import Any

from torch_npu import _C


class _Backend:
    """Like Triton's `Backend`. It chooses at first use, since that loads CANN."""

    def __init__(self, for_cards: Any) -> None:
        self._for_cards = for_cards

    @cached_property
    def compiler(self) -> Any:
        if not _C.is_emulated():
            return self._for_cards.compiler
        from torch_npu._triton.ascend.compiler import EmulatorBackend

        return EmulatorBackend

    @cached_property
    def driver(self) -> Any:
        if not _C.is_emulated():
            return self._for_cards.driver
        from torch_npu._triton.ascend.driver import EmulatorDriver

        return EmulatorDriver


def add_emulator(backends: dict[str, Any]) -> None:
    backends["ascend"] = _Backend(backends["ascend"])

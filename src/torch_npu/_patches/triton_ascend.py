"""Lets triton-ascend, which has no plugins, compile for the emulator."""

from functools import cached_property
from importlib import metadata
from typing import Any

from torch_npu import _C

# Later releases give other meanings to the same IR, such as the scales of `tt.dot_scaled`.
_RELEASE = "3.2.0"


def _check_release() -> None:
    try:
        release = metadata.version("triton-ascend")  # `triton.__version__` is upstream's.
    except metadata.PackageNotFoundError:
        release = "of an unknown release"
    if release != _RELEASE:
        raise RuntimeError(
            f"The emulator cannot run triton-ascend {release}, only {_RELEASE}. Run "
            f"`pip install triton-ascend=={_RELEASE}`, or replace it with upstream Triton."
        )


class _Backend:
    """Like Triton's `Backend`. It chooses at first use, since that loads CANN."""

    def __init__(self, for_cards: Any) -> None:
        self._for_cards = for_cards

    @cached_property
    def compiler(self) -> Any:
        if not _C.is_emulated():
            return self._for_cards.compiler
        _check_release()
        from torch_npu._triton.ascend.compiler import EmulatorBackend

        return EmulatorBackend

    @cached_property
    def driver(self) -> Any:
        if not _C.is_emulated():
            return self._for_cards.driver
        _check_release()
        from torch_npu._triton.ascend.driver import EmulatorDriver

        return EmulatorDriver


def add_emulator(backends: dict[str, Any]) -> None:
    if "ascend" in backends:
        backends["ascend"] = _Backend(backends["ascend"])
        # Releases that read entry points also find our backend, which claims the same target.
        backends.pop("npu", None)

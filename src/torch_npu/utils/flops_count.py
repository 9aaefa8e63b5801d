"""Counting the floating-point operations of products, convolutions and flash attention."""

from torch_npu import _C

__all__ = ["FlopsCounter"]


class FlopsCounter:
    """A view of the process's one count, which covers every thread and device."""

    def start(self) -> None:
        _C.flop_count.enable()

    def stop(self) -> None:
        """Also sets the counts to zero and ends a pause."""
        _C.flop_count.disable()
        _C.flop_count.resume()
        _C.flop_count.reset()

    def pause(self) -> None:
        _C.flop_count.pause()

    def resume(self) -> None:
        _C.flop_count.resume()

    def get_flops(self) -> list[int]:
        """The count without what ran during pauses, and the count with it."""
        return _C.flop_count.counts()


_FlopsCounter = FlopsCounter  # the vendor's other name for it

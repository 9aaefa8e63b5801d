"""Counts the floating-point operations of matmuls, convolutions and flash attention."""

from torch_npu import _C

__all__ = ["FlopsCounter"]


class FlopsCounter:
    """Counts the FLOPs of matmuls, convolutions and flash attention, forward and backward.

    All instances share one count, which covers every thread and device of the process. Graph
    replays and generated kernels are not counted.

    Example:
        >>> counter, x = torch_npu.utils.FlopsCounter(), torch.ones(4, 4, device="npu")
        >>> counter.start()
        >>> y = x @ x
        >>> counter.get_flops()
        [128, 128]
        >>> counter.stop()
    """

    def start(self) -> None:
        """Start counting."""
        _C.flop_count.enable()

    def stop(self) -> None:
        """Stop counting, reset both counts to zero, and end any pause."""
        _C.flop_count.disable()
        _C.flop_count.resume()
        _C.flop_count.reset()

    def pause(self) -> None:
        """Leave the following work out of the first count, for example a recomputation."""
        _C.flop_count.pause()

    def resume(self) -> None:
        """End a pause."""
        _C.flop_count.resume()

    def get_flops(self) -> list[int]:
        """Return two counts: the FLOPs outside pauses, and all FLOPs since `start`."""
        return _C.flop_count.counts()


_FlopsCounter = FlopsCounter  # The vendor also exports it under this name.

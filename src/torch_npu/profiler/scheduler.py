"""Which steps are recorded."""

import warnings

from torch.profiler import ProfilerAction

__all__ = ["ProfilerAction", "Schedule"]


def _at_least(least: int, name: str, value: int) -> int:
    if isinstance(value, int) and value >= least:
        return value
    # Launch scripts rely on the vendor's schedule mending what torch's refuses.
    warnings.warn(
        f"The schedule's {name} must be a whole number from {least}, not {value!r}. Using {least}.",
        stacklevel=3,
    )
    return least


class Schedule:
    """After skip_first steps: wait, warm up, record; `repeat` times, or for ever if that is 0."""

    def __init__(
        self,
        wait: int,
        active: int,
        warmup: int = 0,
        repeat: int = 0,
        skip_first: int = 0,
        skip_first_wait: int = 0,
    ) -> None:
        self.wait = _at_least(0, "wait", wait)
        self.active = _at_least(1, "active", active)
        self.warmup = _at_least(0, "warmup", warmup)
        self.repeat = _at_least(0, "repeat", repeat)
        self.skip_first = _at_least(0, "skip_first", skip_first)
        self.skip_first_wait = _at_least(0, "skip_first_wait", skip_first_wait)

    def __call__(self, step: int) -> ProfilerAction:
        if step < 0:
            raise ValueError(f"A step cannot be negative, as {step} is.")
        length = self.wait + self.warmup + self.active
        head_start = self.wait if self.skip_first_wait else 0
        cycle, place = divmod(step - self.skip_first + head_start, length)
        if step < self.skip_first or place < self.wait or 0 < self.repeat <= cycle:
            return ProfilerAction.NONE
        if place < self.wait + self.warmup:
            return ProfilerAction.WARMUP
        return ProfilerAction.RECORD if place < length - 1 else ProfilerAction.RECORD_AND_SAVE

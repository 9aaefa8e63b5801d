"""The schedule that selects the steps to record."""

import warnings

from torch.profiler import ProfilerAction

__all__ = ["ProfilerAction", "Schedule"]


def _at_least(minimum: int, name: str, value: int) -> int:
    if isinstance(value, int) and value >= minimum:
        return value
    # The vendor's schedule corrects values that torch's rejects, and launch scripts rely on that.
    warnings.warn(
        f"The schedule's {name} must be a whole number from {minimum}, not {value!r}. "
        f"Using {minimum}.",
        stacklevel=3,
    )
    return minimum


class Schedule:
    """A profiler schedule whose cycles each wait, warm up and then record.

    Calling it with a step number returns that step's `ProfilerAction`. An argument that is too
    small or not an integer is replaced by its minimum, with a warning.

    Args:
        wait (int): the idle steps at the start of each cycle.
        active (int): the recorded steps of each cycle, at least 1.
        warmup (int): the steps before those, in which the profiler prepares but keeps nothing.
        repeat (int): the number of cycles, or 0 for no limit.
        skip_first (int): the steps to skip before the first cycle.
        skip_first_wait (int): if not 0, the first cycle omits its wait.
    """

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

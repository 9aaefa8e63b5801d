"""Decides when a gradient is a spike, and counts spikes as strikes."""

import math
from dataclasses import dataclass, field

from torch_npu.asd.config import Config

_DECAY = 0.99
_WARM_UP_STEPS = 10


@dataclass
class History:
    """The moving average of one gradient's feature value: the square of its largest magnitude."""

    name: str
    steps: int = 0
    _average: float = 0.0
    _previous: float = 0.0

    @property
    def usual(self) -> float:
        """The moving average, corrected for its bias towards zero in the first steps."""
        return self._average / (1 - _DECAY**self.steps) if self.steps else 0.0

    def is_spike(self, value: float, config: Config) -> bool:
        """Return whether the value is a spike. Outliers are left out of the moving average."""
        if not math.isfinite(value):
            return True
        if value == 0:  # For example, an MoE expert received no token.
            return False
        jump, self._previous = abs(value - self._previous), value
        if self.steps >= _WARM_UP_STEPS and value > self.usual * config.upper_thresh2:
            return min(value, jump) > self.usual * config.upper_thresh1
        self._average = _DECAY * self._average + (1 - _DECAY) * value
        self.steps += 1
        return False


@dataclass
class Strikes:
    """Counts the spikes in a sliding window. Times are in minutes."""

    config: Config
    _latest: float = -math.inf
    _times: list[float] = field(default_factory=list)

    def add(self, now: float) -> int:
        """Count a spike. Return its number in the window, or 0 within the last strike's cooldown.

        One wrong value spreads to many gradients, and must count only once.
        """
        if now - self._latest < self.config.cooldown:
            return 0
        if len(self._times) == self.config.strikes_num:
            self._times.clear()
        self._latest = now
        self._times = [t for t in (*self._times, now) if now - t <= self.config.strikes_window]
        return len(self._times)

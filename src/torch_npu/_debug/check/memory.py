"""A device's memory over the run, in a bounded number of points that keep every peak."""

import os
from typing import Any

from torch_npu import _C
from torch_npu._debug.check.findings import place
from torch_npu._debug.check.journal import Journal
from torch_npu._debug.sites import Site

_MOST_POINTS = 1024


class Timeline:
    def __init__(self, device: int, journal: Journal) -> None:
        self._journal = journal
        self._device = device
        self._allocated: list[int] = []
        self._reserved: list[int] = []
        self._operators = 0
        self._operators_per_point = 1
        self._allocators_peak = 0  # the script may reset it
        self._is_saved = False
        self._peak = 0
        self._peak_site = Site()

    def sample(self, site: Site) -> None:
        allocated, peak, reserved = _C.memory_use(self._device)
        if peak > self._allocators_peak:  # it was reached within the operator
            allocated = peak
        self._allocators_peak = peak
        is_peak = allocated > self._peak
        if is_peak:
            self._peak, self._peak_site = allocated, site
        if self._operators == _MOST_POINTS * self._operators_per_point:
            self._operators_per_point *= 2
            for points in (self._allocated, self._reserved):
                points[:] = map(max, points[::2], points[1::2])
        for points, value in ((self._allocated, allocated), (self._reserved, reserved)):
            is_new = self._operators % self._operators_per_point == 0
            points.append(value if is_new else max(value, points.pop()))
        self._operators += 1
        if not self._is_saved:
            self.save()
        elif is_peak:  # it may be a finding
            self._journal.put("memory", {self._device: self._peaks()})

    def _peaks(self) -> dict[str, Any]:
        return {
            "peak_allocated": self._peak,
            "peak_reserved": max(self._reserved),
            "peak_at": place(self._peak_site),
        }

    def save(self) -> None:
        if not self._operators:  # another thread is about to take the first sample
            return
        row = {
            "device": self._device,
            "pid": os.getpid(),
            **self._peaks(),
            "operators": self._operators,
            "allocated": self._allocated,
            "reserved": self._reserved,
        }
        self._journal.put("memory", {self._device: row})
        self._is_saved = True

"""A timeline of a device's memory use, downsampled to a bounded size without losing any peak."""

import os
from typing import Any

from torch_npu import _C
from torch_npu._debug.check.findings import site_fields
from torch_npu._debug.check.journal import Journal
from torch_npu._debug.sites import Site

_MAX_POINTS = 1024


class Timeline:
    def __init__(self, device: int, journal: Journal) -> None:
        self._journal = journal
        self._device = device
        self._allocated: list[int] = []
        self._reserved: list[int] = []
        self.operators = 0
        self._operators_per_point = 1
        self._allocator_peak = 0  # This is apart from `_peak`, since the script may reset it.
        self._is_saved = False
        self._peak = 0
        self._peak_site = Site()

    def sample(self, site: Site) -> None:
        allocated, peak, reserved = _C.memory_use(self._device)
        if peak > self._allocator_peak:  # The peak was reached inside the operator.
            allocated = peak
        self._allocator_peak = peak
        is_peak = allocated > self._peak
        if is_peak:
            self._peak, self._peak_site = allocated, site
        if self.operators == _MAX_POINTS * self._operators_per_point:
            self._operators_per_point *= 2
            for points in (self._allocated, self._reserved):
                points[:] = map(max, points[::2], points[1::2])
        for points, value in ((self._allocated, allocated), (self._reserved, reserved)):
            is_new = self.operators % self._operators_per_point == 0
            points.append(value if is_new else max(value, points.pop()))
        self.operators += 1
        if not self._is_saved:
            self.save()
        elif is_peak:  # A new peak may become a finding, so it is written at once.
            self._journal.put("memory", {self._device: self._peaks()})

    def _peaks(self) -> dict[str, Any]:
        return {
            "peak_allocated": self._peak,
            "peak_reserved": max(self._reserved),
            "peak_at": site_fields(self._peak_site),
        }

    def save(self) -> None:
        if not self.operators:  # Another thread is about to take the first sample.
            return
        row = {
            "device": self._device,
            "pid": os.getpid(),
            **self._peaks(),
            "operators": self.operators,
            "allocated": self._allocated,
            "reserved": self._reserved,
        }
        self._journal.put("memory", {self._device: row})
        self._is_saved = True

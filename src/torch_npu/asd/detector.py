"""Measuring gradients on the device and judging them on the host, which never waits for them."""

import atexit
import logging
import math
import threading
import time
from collections import deque
from dataclasses import dataclass
from functools import cache

import torch
import torch.distributed as dist

from torch_npu import _C, npu
from torch_npu.asd.config import Config, read_config
from torch_npu.asd.matmul_check import ProductChecker, is_plain
from torch_npu.asd.spikes import History, Strikes

_logger = logging.getLogger("torch_npu.silent")
_REQUESTS_KEY = "torch_npu/asd/checksum_requests"
_MINUTES_BETWEEN_POLLS = 1 / 6
# float16 overflows as a matter of course, while its loss scale settles.
_DTYPES = (torch.bfloat16, torch.float32)


def _minutes() -> float:
    return time.monotonic() / 60


@dataclass
class _Download:
    device: torch.device
    histories: list[History]
    peaks: torch.Tensor
    arrived: torch.Event


class Detector:
    def __init__(self, config: Config) -> None:
        self.config = config
        self._strikes = Strikes(config)
        self._products = ProductChecker()
        self._lock = threading.Lock()  # each device has its own autograd thread
        self._measured: dict[torch.Stream, list[tuple[History, torch.Tensor]]] = {}
        self._downloads: deque[_Download] = deque()
        self._backward_pass = -1
        self._requests_seen = 0
        self._polled_at = self._checked_at = -math.inf

    def measure(self, history: History, gradient: torch.Tensor | None) -> None:
        """A hook for a tensor's gradient."""
        gradient = getattr(gradient, "_local_tensor", gradient)  # a DTensor's
        if gradient is None or gradient.dtype not in _DTYPES or not is_plain(gradient):
            return
        peak = torch.linalg.vector_norm(gradient.detach(), math.inf).float()
        with self._lock:
            self._measured.setdefault(npu.current_stream(peak.device), []).append((history, peak))
            if self._backward_pass != torch._C._current_graph_task_id():
                self._backward_pass = torch._C._current_graph_task_id()
                torch.autograd.Variable._execution_engine.queue_callback(self._after_backward)

    def finish(self) -> None:
        """Wait for what has been measured, and judge it."""
        with self._lock:
            while self._downloads:
                self._downloads[0].arrived.synchronize()
                self._judge(self._downloads.popleft())

    def _after_backward(self) -> None:
        with self._lock:
            while self._downloads and self._downloads[0].arrived.query():
                self._judge(self._downloads.popleft())
            while self._measured:
                self._download(*self._measured.popitem())
            if self.config.with_checksum and _minutes() - self._polled_at > _MINUTES_BETWEEN_POLLS:
                self._exchange_requests(0)

    def _download(self, stream: torch.Stream, measured: list[tuple[History, torch.Tensor]]) -> None:
        with npu.stream(stream):
            peaks = torch.empty(len(measured), dtype=torch.float32, device="cpu", pin_memory=True)
            peaks.copy_(torch.stack([peak for _, peak in measured]), non_blocking=True)
        histories = [history for history, _ in measured]
        self._downloads.append(_Download(stream.device, histories, peaks, stream.record_event()))

    def _judge(self, download: _Download) -> None:
        for history, peak in zip(download.histories, download.peaks.tolist(), strict=True):
            if history.is_spike(peak * peak, self.config):
                rank = f" of rank {dist.get_rank()}" if _is_in_job() else ""
                self._report(
                    f"the gradient of {history.name} on {download.device}{rank} has the feature "
                    f"value {peak * peak:.3g}, where {history.usual:.3g} is usual"
                )

    def _report(self, spike: str) -> None:
        """Supervisors search the output for the words before each colon."""
        count, limit = self._strikes.add(_minutes()), self.config.strikes_num
        if count:
            _C.log("silent", f"A grad-norm spike may happen: {spike}. Strike {count} of {limit}.")
        if count == limit:
            _logger.warning(
                "feature detection detects abnormal results: strike %d within %d minutes; %s.",
                *(count, self.config.strikes_window, spike),
            )
            if self.config.with_checksum:
                self._exchange_requests(1)

    def _exchange_requests(self, added: int) -> None:
        """Check products if any rank has asked: the faulty one need not be the one that noticed."""
        self._polled_at = now = _minutes()
        requests = self._requests_seen
        if _is_in_job():
            requests = dist.distributed_c10d._get_default_store().add(_REQUESTS_KEY, added)
        is_asked, self._requests_seen = added or requests > self._requests_seen, requests
        if is_asked and now - self._checked_at >= self.config.checksum_cooldown:
            self._checked_at = now
            _C.log("silent", f"Checking matrix products for {self.config.cooldown} minutes.")
            self._products.check_for(60 * self.config.cooldown)


def _is_in_job() -> bool:
    return dist.is_available() and dist.is_initialized()


def _finish_at_exit(detector: Detector) -> None:
    """The last step matters most: its NaN may be why the script ends."""
    if not npu._is_in_bad_fork():
        try:
            detector.finish()
        except RuntimeError as error:
            _C.log("silent", f"The last gradients were not judged: {error}")


@cache
def process_detector() -> Detector:
    detector = Detector(read_config())
    atexit.register(_finish_at_exit, detector)
    return detector

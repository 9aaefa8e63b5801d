"""Measures gradients on the device and checks them for spikes on the host, without blocking."""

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

from torch_npu import _C
from torch_npu.asd.config import Config, read_config
from torch_npu.asd.matmul_check import MatmulChecker, is_plain
from torch_npu.asd.spikes import History, Strikes
from torch_npu.npu import streams

_logger = logging.getLogger("torch_npu.silent")
_REQUESTS_KEY = "torch_npu/asd/checksum_requests"
_MINUTES_BETWEEN_POLLS = 1 / 6
# float16 is left out, since its gradients routinely overflow while the loss scale settles.
_DTYPES = (torch.bfloat16, torch.float32)


def _minutes() -> float:
    return time.monotonic() / 60


@dataclass
class _Download:
    """An asynchronous copy of gradients' largest magnitudes to pinned host memory."""

    device: torch.device
    histories: list[History]
    peaks: torch.Tensor
    arrived: torch.Event


class Detector:
    """Collects the gradients' measurements, reports spikes, and starts the matmul check."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self._strikes = Strikes(config)
        self._matmuls = MatmulChecker()
        self._lock = threading.Lock()  # Each device has its own autograd thread.
        self._measured: dict[torch.Stream, list[tuple[History, torch.Tensor]]] = {}
        self._downloads: deque[_Download] = deque()
        self._backward_pass = -1
        self._requests_seen = 0
        self._polled_at = self._checked_at = -math.inf

    def measure(self, history: History, gradient: torch.Tensor | None) -> None:
        """A tensor's backward hook, which queues the measurement of its largest magnitude."""
        # A DTensor is measured by its shard.
        gradient = getattr(gradient, "_local_tensor", gradient)
        if gradient is None or gradient.dtype not in _DTYPES or not is_plain(gradient):
            return
        peak = torch.linalg.vector_norm(gradient.detach(), math.inf).float()
        with self._lock:
            self._measured.setdefault(streams.current_stream(peak.device), []).append(
                (history, peak)
            )
            if self._backward_pass != torch._C._current_graph_task_id():
                self._backward_pass = torch._C._current_graph_task_id()
                torch.autograd.Variable._execution_engine.queue_callback(self._after_backward)

    def finish(self) -> None:
        """Wait for the measurements that are still being copied, and check them."""
        with self._lock:
            while self._downloads:
                self._downloads[0].arrived.synchronize()
                self._check_for_spikes(self._downloads.popleft())

    def _after_backward(self) -> None:
        with self._lock:
            while self._downloads and self._downloads[0].arrived.query():
                self._check_for_spikes(self._downloads.popleft())
            while self._measured:
                self._download(*self._measured.popitem())
            if self.config.with_checksum and _minutes() - self._polled_at > _MINUTES_BETWEEN_POLLS:
                self._exchange_requests(0)

    def _download(self, stream: torch.Stream, measured: list[tuple[History, torch.Tensor]]) -> None:
        with streams.stream(stream):
            peaks = torch.empty(len(measured), dtype=torch.float32, device="cpu", pin_memory=True)
            peaks.copy_(torch.stack([peak for _, peak in measured]), non_blocking=True)
        histories = [history for history, _ in measured]
        self._downloads.append(_Download(stream.device, histories, peaks, stream.record_event()))

    def _check_for_spikes(self, download: _Download) -> None:
        for history, peak in zip(download.histories, download.peaks.tolist(), strict=True):
            if history.is_spike(peak * peak, self.config):
                rank = f" of rank {dist.get_rank()}" if _is_distributed() else ""
                self._report(
                    f"the gradient of {history.name} on {download.device}{rank} has the feature "
                    f"value {peak * peak:.3g}, where {history.usual:.3g} is usual"
                )

    def _report(self, spike: str) -> None:
        """Log a spike. Each message keeps the keywords that docs/silent-corruption.md lists."""
        count, limit = self._strikes.add(_minutes()), self.config.strikes_num
        if count:
            _C.log("silent", f"Possible grad-norm spike: {spike}. Strike {count} of {limit}.")
        if count == limit:
            _logger.warning(
                "feature detection found abnormal gradients: strike %d within %d minutes; %s.",
                *(count, self.config.strikes_window, spike),
            )
            if self.config.with_checksum:
                self._exchange_requests(1)

    def _exchange_requests(self, added: int) -> None:
        """Start the matmul check if any rank has requested it through the store.

        The rank with the faulty chip need not be the one that saw the spike.
        """
        self._polled_at = now = _minutes()
        requests = self._requests_seen
        if _is_distributed():
            requests = dist.distributed_c10d._get_default_store().add(_REQUESTS_KEY, added)
        is_requested, self._requests_seen = added or requests > self._requests_seen, requests
        if is_requested and now - self._checked_at >= self.config.checksum_cooldown:
            self._checked_at = now
            _C.log("silent", f"Checking matmuls for {self.config.cooldown} minutes.")
            self._matmuls.check_for(60 * self.config.cooldown)


def _is_distributed() -> bool:
    return dist.is_available() and dist.is_initialized()


def _finish_at_exit(detector: Detector) -> None:
    """Check the last step's gradients, since a NaN among them may be why the script is ending."""
    if not _C.is_in_bad_fork():
        try:
            detector.finish()
        except RuntimeError as error:
            _C.log("silent", f"The last gradients were not checked: {error}")


@cache
def process_detector() -> Detector:
    """Return the one detector of this process, creating it on the first call."""
    detector = Detector(read_config())
    atexit.register(_finish_at_exit, detector)
    return detector

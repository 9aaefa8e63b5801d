"""The base class of tests. Importing this does not touch the device."""

import os
import random
import unittest
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from numbers import Number
from typing import Any

import expecttest
import torch

from torch_npu.testing._comparison import MostlyClose, Within
from torch_npu.testing.common_utils import set_npu_device


def run_tests() -> None:
    unittest.main()


@contextmanager
def _recording() -> Iterator[list[warnings.WarningMessage]]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield caught


class TestCase(expecttest.TestCase):
    precision = 1e-5
    exact_dtype = False
    maxDiff = None
    npu_device: str

    @classmethod
    def setUpClass(cls) -> None:
        cls.npu_device = set_npu_device()

    def setUp(self) -> None:
        seed = int(os.environ.get("SEED", 666))
        random.seed(seed)
        torch.manual_seed(seed)

    def _fail_on(self, faults: Iterator[str], message: str | None) -> None:
        for fault in faults:
            self.fail(f"{fault}: {message}" if message else fault)

    def assertRtolEqual(
        self,
        x: Any,
        y: Any,
        prec: float = 1e-4,
        prec16: float = 1e-3,
        auto_trans_dtype: bool = False,
        message: str | None = None,
    ) -> None:
        """Lenient: a share of `prec` of the elements may be wrong by any amount."""
        self._fail_on(MostlyClose(prec, prec16, auto_trans_dtype).faults(x, y), message)

    def assertEqual(
        self,
        x: Any,
        y: Any,
        prec: Any = None,
        message: str = "",
        allow_inf: bool = False,
        exact_dtype: bool | None = None,
    ) -> None:
        if isinstance(prec, str):
            prec, message = None, prec
        exact = self.exact_dtype if exact_dtype is None else exact_dtype
        within = Within(self.precision if prec is None else prec, allow_inf, exact)
        self._fail_on(within.faults(x, y), message)

    def assertAlmostEqual(  # type: ignore[override]
        self,
        x: Any,
        y: Any,
        places: int | None = None,
        msg: str = "",
        delta: float | None = None,
        allow_inf: bool = False,
    ) -> None:
        self.assertEqual(x, y, 10**-places if places else delta, msg, allow_inf)

    def assertNotEqual(self, x: Any, y: Any, prec: Any = None, message: str = "") -> None:
        if isinstance(prec, str):
            prec, message = None, prec
        if all(isinstance(side, torch.Tensor | Number) for side in (x, y)):
            within = Within(self.precision if prec is None else prec, True, False)
            self.assertTrue(any(within.faults(x, y)), message or f"{x} and {y} are equal")
        else:
            super().assertNotEqual(x, y, message)

    def assertTensorsSlowEqual(
        self, x: torch.Tensor, y: torch.Tensor, prec: float | None = None, message: str = ""
    ) -> None:
        self.assertEqual(x, y, prec, message, exact_dtype=True)

    def assertObjectIn(self, obj: object, iterable: Iterable[object]) -> None:
        self.assertTrue(any(item is obj for item in iterable), f"{obj!r} is not among them")

    def assertWarns(self, call_fn: Callable[[], object], msg: str = "") -> None:  # type: ignore[override]
        with _recording() as caught:
            call_fn()
        self.assertTrue(caught, msg or "nothing warned")

    def assertNotWarn(self, call_fn: Callable[[], object], msg: str = "") -> None:
        with _recording() as caught:
            call_fn()
        self.assertFalse([str(warning.message) for warning in caught], msg)

    @contextmanager
    def maybeWarnsRegex(self, category: type[Warning], regex: str = "") -> Iterator[None]:
        """Allow this warning, and no other."""
        with _recording() as caught:
            warnings.filterwarnings("ignore", regex, category)
            yield
        self.assertFalse([str(warning.message) for warning in caught])

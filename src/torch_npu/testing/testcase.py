"""The base class of tests. Importing this module does not use the NPU."""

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
    """Run the tests of the main module with `unittest.main`."""
    unittest.main()


@contextmanager
def _record_warnings() -> Iterator[list[warnings.WarningMessage]]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield caught


class TestCase(expecttest.TestCase):
    """A test case with the vendor's assertions for tensors, arrays and nested containers.

    Attributes:
        precision (float): the default tolerance of `assertEqual`.
        exact_dtype (bool): whether `assertEqual` compares dtypes by default.
        npu_device (str): the device that `setUpClass` selected.
    """

    precision = 1e-5
    exact_dtype = False
    maxDiff = None
    npu_device: str

    @classmethod
    def setUpClass(cls) -> None:
        """Select the NPU whose index is SET_NPU_DEVICE, by default 0."""
        cls.npu_device = set_npu_device()

    def setUp(self) -> None:
        """Seed Python's and PyTorch's generators with the variable SEED, by default 666."""
        seed = int(os.environ.get("SEED", 666))
        random.seed(seed)
        torch.manual_seed(seed)

    def _fail_on(self, mismatches: Iterator[str], message: str | None) -> None:
        for mismatch in mismatches:
            self.fail(f"{mismatch}: {message}" if message else mismatch)

    def assertRtolEqual(
        self,
        x: Any,
        y: Any,
        prec: float = 1e-4,
        prec16: float = 1e-3,
        auto_trans_dtype: bool = False,
        message: str | None = None,
    ) -> None:
        """Assert that nearly all elements are close, by either absolute or relative error.

        This is lenient: a fraction `prec` of the elements may be wrong by any amount. Only bfloat16
        and boolean tensors must match in every element.

        Args:
            x, y: tensors, NumPy arrays, scalars or sequences of them.
            prec (float): the tolerance, and the fraction of the elements that may exceed it.
            prec16 (float): replaces `prec` for float16 and bfloat16.
            auto_trans_dtype (bool): whether to convert the tensor `x` to the dtype of `y` first.
            message (str, optional): added to the failure's message.
        """
        self._fail_on(MostlyClose(prec, prec16, auto_trans_dtype).mismatches(x, y), message)

    def assertEqual(
        self,
        x: Any,
        y: Any,
        prec: Any = None,
        message: str = "",
        allow_inf: bool = False,
        exact_dtype: bool | None = None,
    ) -> None:
        """Assert that no absolute error exceeds a tolerance.

        Args:
            x, y: tensors, scalars, or containers of them. Other objects are compared with `==`.
            prec (float, optional): the tolerance, by default `precision`. A string is the message.
            message (str): added to the failure's message.
            allow_inf (bool): whether equal infinities pass.
            exact_dtype (bool, optional): whether tensors must have the same dtype.
        """
        if isinstance(prec, str):
            prec, message = None, prec
        exact = self.exact_dtype if exact_dtype is None else exact_dtype
        within = Within(self.precision if prec is None else prec, allow_inf, exact)
        self._fail_on(within.mismatches(x, y), message)

    def assertAlmostEqual(  # type: ignore[override]
        self,
        x: Any,
        y: Any,
        places: int | None = None,
        msg: str = "",
        delta: float | None = None,
        allow_inf: bool = False,
    ) -> None:
        """Call `assertEqual` with a tolerance of `10 ** -places`, or else of `delta`."""
        self.assertEqual(x, y, 10**-places if places else delta, msg, allow_inf)

    def assertNotEqual(self, x: Any, y: Any, prec: Any = None, message: str = "") -> None:
        """Assert that two values differ; tensors and scalars must do so by more than `prec`."""
        if isinstance(prec, str):
            prec, message = None, prec
        if all(isinstance(side, torch.Tensor | Number) for side in (x, y)):
            within = Within(self.precision if prec is None else prec, True, False)
            self.assertTrue(any(within.mismatches(x, y)), message or f"{x} and {y} are equal")
        else:
            super().assertNotEqual(x, y, message)

    def assertTensorsSlowEqual(
        self, x: torch.Tensor, y: torch.Tensor, prec: float | None = None, message: str = ""
    ) -> None:
        """Call `assertEqual` on two tensors, which must also have the same dtype."""
        self.assertEqual(x, y, prec, message, exact_dtype=True)

    def assertObjectIn(self, obj: object, iterable: Iterable[object]) -> None:
        """Assert that `iterable` contains `obj` itself, and not merely an equal object."""
        self.assertTrue(any(item is obj for item in iterable), f"{obj!r} is not among them")

    def assertWarns(self, call_fn: Callable[[], object], msg: str = "") -> None:  # type: ignore[override]
        """Assert that `call_fn()` issues a warning. Unlike unittest's, this is not a context."""
        with _record_warnings() as caught:
            call_fn()
        self.assertTrue(caught, msg or "nothing warned")

    def assertNotWarn(self, call_fn: Callable[[], object], msg: str = "") -> None:
        """Assert that `call_fn()` issues no warning."""
        with _record_warnings() as caught:
            call_fn()
        self.assertFalse([str(warning.message) for warning in caught], msg)

    @contextmanager
    def maybeWarnsRegex(self, category: type[Warning], regex: str = "") -> Iterator[None]:
        """Return a context that fails on any warning but the one described.

        Args:
            category (type): the class of the warning that is allowed.
            regex (str): must match the start of its message.
        """
        with _record_warnings() as caught:
            warnings.filterwarnings("ignore", regex, category)
            yield
        self.assertFalse([str(warning.message) for warning in caught])

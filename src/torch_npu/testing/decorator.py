"""Decorators that generate one test for each dtype and format."""

import inspect
import itertools
from collections.abc import Callable
from typing import Any

import torch


class _Choices:
    attribute: str

    def __init__(self, *args: Any) -> None:
        if not args:
            raise RuntimeError(f"No {self.attribute} given")
        self.args = args

    def __call__(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        setattr(fn, self.attribute, self.args)
        return fn


class Formats(_Choices):
    """A decorator that lists the NPU formats for which `instantiate_tests` repeats a test.

    Args:
        *args (int): the formats.
    """

    attribute = "formats"


class Dtypes(_Choices):
    """A decorator that lists the dtypes for which `instantiate_tests` repeats a test.

    Args:
        *args (torch.dtype): the dtypes.
    """

    attribute = "dtypes"

    def __init__(self, *args: torch.dtype) -> None:
        super().__init__(*args)
        if any(not isinstance(dtype, torch.dtype) for dtype in args):
            raise RuntimeError(f"Not all of {args} are dtypes")


def feed_data(
    func: Callable[..., Any], new_name: str, *args: Any, **kwargs: Any
) -> Callable[[Any], Any]:
    """Return a test method that calls another with fixed arguments.

    Args:
        func (callable): the method to call.
        new_name (str): the name of the new method.
        *args, **kwargs: passed to `func` after `self`.
    """

    def test(self: Any) -> Any:
        return func(self, *args, **kwargs)

    vars(test).update(vars(func))
    test.__name__ = new_name
    return test


def instantiate_tests(arg: type) -> type:
    """A class decorator that expands each method marked with `Dtypes` or `Formats`.

    The method is replaced by one test for each combination, named like `test_add_float16_2`. Each
    value is passed to the parameter that has "dtype" or "format" in its name. A parameter called
    `device` receives "npu".

    Args:
        arg (type): the test class, which is modified and returned.
    """
    for name, method in list(vars(arg).items()):
        choices = {
            k: getattr(method, k + "s") for k in ("dtype", "format") if hasattr(method, k + "s")
        }
        if not choices:
            continue
        parameters = inspect.getfullargspec(method).args
        targets = [[parameter for parameter in parameters if kind in parameter] for kind in choices]
        if any(len(matches) != 1 for matches in targets):
            raise RuntimeError(f"{name} needs exactly one parameter for each of {list(choices)}")
        delattr(arg, name)
        for values in itertools.product(*choices.values()):
            given = {matches[0]: value for matches, value in zip(targets, values, strict=True)}
            if "device" in parameters:
                given["device"] = "npu"
            full_name = "_".join([name, *(str(value).removeprefix("torch.") for value in values)])
            setattr(arg, full_name, feed_data(method, full_name, **given))
    return arg

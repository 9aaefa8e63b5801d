"""Predicts whether the vendor's package could run an operator, from the facts in vendor.ini."""

import configparser
from functools import cache
from pathlib import Path

import torch

from torch_npu import _C
from torch_npu._debug.check.operators import Call

_COMPOSITE = ("CompositeImplicitAutograd", "CompositeExplicitAutograd")


@cache
def _names(section: str, key: str) -> frozenset[str]:
    facts = configparser.ConfigParser()
    facts.read(Path(__file__).with_suffix(".ini"))
    return frozenset(facts.get(section, key, fallback="").split())


@cache
def has_kernel(name: str) -> bool:
    """Return whether the vendor's package has a kernel for the operator."""
    namespace, _, base = name.partition("::")
    return namespace != "aten" or base.rstrip("_") in _names("kernels", "aten")


@cache
def _needs_kernel(name: str, overload: str) -> bool:
    has = torch._C._dispatch_has_kernel_for_dispatch_key
    operator = f"{name}.{overload}" if overload else name
    return has(operator, "CPU") and not any(has(operator, key) for key in _COMPOSITE)


def lacks(call: Call) -> bool:
    """Return whether the vendor's package would reach this call, and have no kernel for it.

    The inner calls of an operator that we decompose do not count, since the vendor's package would
    not make them.
    """
    outers = call.chain()[1:]
    return (
        not has_kernel(call.name)
        and _needs_kernel(call.name, call.overload)
        and not any(has_kernel(c.name) or _needs_kernel(c.name, c.overload) for c in outers)
    )


@cache
def unsupported_api(name: str) -> str | None:
    """Return the torch function behind the operator, if the vendor lists it as unsupported here."""
    family = _C.chip_name()[: len("Ascend910")]
    base = name.removeprefix("aten::")
    for api in _names("unsupported", family):
        owner, _, function = api.rpartition(".")
        prefix = f"{owner}_" if owner in ("fft", "linalg", "special") else ""
        if base == prefix + function:
            return api if owner == "Tensor" else f"torch.{api}"
    return None

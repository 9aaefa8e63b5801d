"""Cases for the fused operators, a module to a family. test_fused_operators.py runs them."""

import importlib
import pkgutil


def load_cases(families=None):
    from .harness import CASES, REFUSALS

    for module in pkgutil.iter_modules(__path__):
        if families is None or module.name in families:
            importlib.import_module(f"{__name__}.{module.name}")
    return CASES, REFUSALS

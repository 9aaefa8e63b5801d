"""Loads the C++ extension, after checking that it was built for this torch release."""

import importlib

import torch


def _minor(version: str) -> str:
    return ".".join(version.split(".")[:2])


def load() -> None:
    """Import `_C`, or raise an ImportError with a remedy. Under another release it could crash."""
    try:
        from torch_npu._built_for import TORCH
    except ModuleNotFoundError:
        raise ImportError(
            f"The torch_npu in {__file__.rsplit('/', 2)[0]} has not been built. "
            "Run `pip install .` in its source tree, and keep src/ out of PYTHONPATH."
        ) from None
    if _minor(TORCH) != _minor(torch.__version__):
        raise ImportError(
            f"This torch_npu was built for torch {_minor(TORCH)}, but torch {torch.__version__} "
            f"is installed. Run `pip install 'torch=={_minor(TORCH)}.*'`, or build torch_npu for "
            "this torch with `pip install --no-build-isolation .` in its source tree."
        )
    try:
        importlib.import_module("torch_npu._C")
    except ImportError as error:
        raise ImportError(
            f"torch_npu's C++ extension, built for torch {TORCH}, cannot be loaded beside torch "
            f"{torch.__version__}: {error}. Run `torch-npu doctor`."
        ) from error

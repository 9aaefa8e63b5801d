"""Lets `torch-npu check` see which of transfer_to_npu's replacements a program uses."""

from collections.abc import Callable

import torch

listeners: list[Callable[[str], None]] = []


def announce(name: str) -> None:
    """Tell the listeners that the CUDA feature with this name is being used."""
    if not torch.compiler.is_dynamo_compiling():
        for listener in listeners:
            listener(name)

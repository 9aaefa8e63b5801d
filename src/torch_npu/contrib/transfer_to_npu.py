"""Runs a CUDA script unchanged: importing this module makes "cuda" mean "npu" in the process.

It does so by patching torch, and is imported only on request.
"""

from torch_npu.contrib import _transfer

_transfer.install()

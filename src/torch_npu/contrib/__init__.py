"""Layers and functions from the vendor's model zoo, and `transfer_to_npu`."""

from torch_npu.contrib import function as function
from torch_npu.contrib import module as module
from torch_npu.contrib.function import *  # noqa: F403
from torch_npu.contrib.module import *  # noqa: F403

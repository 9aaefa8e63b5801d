"""Runs the extensions. Build them first: python setup.py build_ext --inplace"""

import os
from pathlib import Path

import torch

from torch_npu.utils.cpp_extension import build_emulated_operators

HERE = Path(__file__).parent

if torch.npu.is_emulated():
    package = build_emulated_operators([HERE / "soft_cap_kernel.cpp"], HERE / "build/custom")
    os.environ["ASCEND_CUSTOM_OPP_PATH"] = str(package)  # Set this before the first operator runs.

torch.npu.init()  # This loads libascendcl.so, which stable.so needs.
torch.ops.load_library(HERE / "operators.so")
torch.ops.load_library(HERE / "stable.so")

x = torch.arange(5.0, device="npu")
print("scaled_add:", torch.ops.example.scaled_add(x, x, 10).tolist())
print("soft_cap:", torch.ops.example.soft_cap(x, 2.0).tolist())
print("roll:", torch.ops.stable_example.roll(x, 2).tolist())

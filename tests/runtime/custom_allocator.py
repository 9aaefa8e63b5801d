"""Builds custom_allocator.c into a library for NPUPluggableAllocator."""

import subprocess
from pathlib import Path

import torch_npu


def build_allocator(folder):
    source = Path(__file__).with_suffix(".c")
    command = ["cc", "-shared", "-fPIC", source, "-o", folder / "allocator.so"]
    cann = [f"-L{torch_npu._C.cann_home()}/lib64", "-lascendcl"]
    subprocess.run([*command, *cann], check=True)

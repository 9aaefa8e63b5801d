"""Builds the two extensions beside their sources: python setup.py build_ext --inplace"""

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension

from torch_npu.utils.cpp_extension import NpuExtension

setup(
    name="npu_examples",
    ext_modules=[
        NpuExtension("operators", ["operators.cpp"]),
        NpuExtension(
            "stable",
            ["stable.cpp"],
            libraries=["ascendcl"],
            # Target torch 2.10, the oldest release that the extension should run under.
            define_macros=[("TORCH_TARGET_VERSION", "0x020a000000000000")],
            py_limited_api=True,
        ),
    ],
    # Both only register operators and use no Python API, so their file names need no ABI suffix.
    cmdclass={"build_ext": BuildExtension.with_options(no_python_abi_suffix=True)},
)

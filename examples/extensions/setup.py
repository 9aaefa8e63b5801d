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
            # The oldest torch to run under: 2.10.
            define_macros=[("TORCH_TARGET_VERSION", "0x020a000000000000")],
            py_limited_api=True,
        ),
    ],
    # Both register operators with torch and never see Python, so their names need no Python tag.
    cmdclass={"build_ext": BuildExtension.with_options(no_python_abi_suffix=True)},
)

"""Tests of Triton kernels on the NPU."""

"""Tests of `torch-npu check`."""

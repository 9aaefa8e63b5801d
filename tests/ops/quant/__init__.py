"""Tests of the quantization operators."""

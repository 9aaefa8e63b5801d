"""Tests of the matmul operators."""

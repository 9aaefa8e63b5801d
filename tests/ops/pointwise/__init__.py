"""Tests of the pointwise operators."""

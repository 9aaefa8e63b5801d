"""Tests of the optimizer operators."""

"""Tests of the reduction operators."""

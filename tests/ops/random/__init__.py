"""Tests of the random operators."""

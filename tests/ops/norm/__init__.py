"""Tests of the normalization operators."""

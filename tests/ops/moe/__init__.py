"""Tests of the MoE operators."""

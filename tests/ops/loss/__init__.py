"""Tests of the loss operators."""

"""Tests of the recurrent operators."""

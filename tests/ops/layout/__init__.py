"""Tests of the layout and format operators."""

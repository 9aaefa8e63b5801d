"""Tests of the indexing operators."""

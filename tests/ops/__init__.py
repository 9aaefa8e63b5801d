"""Tests of the operators: those that span families here, and the rest in a folder per family."""

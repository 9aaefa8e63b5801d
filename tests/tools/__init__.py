"""Tests of the command-line tools, the profiler, extensions, the examples and the docs."""

"""Tests of devices, streams, memory, graphs and the life of the process."""

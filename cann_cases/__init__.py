"""Compares the emulator with the expectations of CANN's unit tests. See docs/cann-cases.md."""

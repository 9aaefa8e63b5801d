"""Tests of the emulator's own behaviour."""

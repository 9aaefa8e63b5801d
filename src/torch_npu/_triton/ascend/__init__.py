"""Runs the kernels of triton-ascend, Huawei's fork of Triton, on the emulator.

Its compiler and driver are subclassed, so its front end and its options stay as they are on a card.
"""

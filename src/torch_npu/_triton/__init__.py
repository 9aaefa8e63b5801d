"""Runs Triton kernels on the emulator: TTIR is translated to C++, built and launched."""

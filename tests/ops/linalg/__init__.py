"""Tests of the linear algebra, FFT and distance operators."""

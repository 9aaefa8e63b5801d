"""Tests of the convolution, pooling and vision operators."""

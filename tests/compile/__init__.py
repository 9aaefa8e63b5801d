"""Tests of torch.compile, its backends, and lazy fusion."""

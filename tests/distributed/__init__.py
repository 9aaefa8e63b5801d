"""Tests of HCCL process groups and multi-rank jobs."""

"""Generates the tables from which `torch-npu check` predicts what the vendor's wheel does."""

"""Predicts what the vendor's wheel does with a call, from tables that vendor_check generates."""

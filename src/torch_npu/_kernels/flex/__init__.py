"""flex_attention in linear memory. `attention.py` has the two passes, and chooses their route."""

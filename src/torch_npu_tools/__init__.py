"""Tools that must work before torch_npu is imported, or when it cannot be."""

"""The helpers that tests written for the vendor's torch_npu import. Needs numpy and expecttest."""

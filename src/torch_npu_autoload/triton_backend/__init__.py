"""The backend that upstream Triton finds through the entry point group `triton.backends`.

`import triton` imports `compiler` and `driver` in every process of the environment, possibly before
torch or in the middle of importing it. So they import torch and torch_npu only once they are used.
"""

"""Recognizes the errors with which torch says that it has no CUDA.

The functions of torch.cuda are not wrapped, since that could change what the program does. The scan
of the source (torch_npu_tools/check/scan/cuda_api.py) names their calls.
"""

_NO_CUDA_PHRASES = (
    "compiled with CUDA",
    "compiled without CUDA",
    "'CUDA' backend",
    "CUDA_HOME",
    "NVIDIA",
    "NVTX",
    "NCCL",
    "dummy base class",
    "no counterpart on Ascend",
    "has no attribute '_cuda_",
)


def means_no_cuda(error: BaseException) -> bool:
    """Return whether the error comes from a call that needs CUDA."""
    return any(phrase in str(error) for phrase in _NO_CUDA_PHRASES)

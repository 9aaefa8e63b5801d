"""The device properties that kernels' authors read from Triton's driver."""

from typing import Any

from torch_npu.npu.utils import get_device_properties


def device_properties(device: Any = None) -> dict[str, int]:
    """Return triton-ascend's properties, and the number of processors under upstream's name."""
    properties = get_device_properties(device)
    return {
        "max_shared_mem": 1,  # As in triton-ascend: an NPU has no such memory.
        "multiprocessor_count": properties.vector_core_num,
        "num_aicore": properties.cube_core_num,
        "num_vectorcore": properties.vector_core_num,
        "warpSize": 32,
    }

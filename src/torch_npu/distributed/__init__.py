"""The vendor's additions to torch.distributed. The "hccl" backend works without importing this."""

from torch_npu.distributed.distributed_c10d import (
    ProcessGroupHCCL,
    _make_hccl_premul_sum,
    all_gather_into_tensor_uneven,
    is_available,
    is_hccl_available,
    reduce_scatter_tensor_uneven,
    reinit_process_group,
)

__all__ = [
    "ProcessGroupHCCL",
    "_make_hccl_premul_sum",
    "all_gather_into_tensor_uneven",
    "is_available",
    "is_hccl_available",
    "reduce_scatter_tensor_uneven",
    "reinit_process_group",
]

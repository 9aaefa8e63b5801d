"""Allocator settings that c10's own parser would misread, or take from CUDA's variable."""

import pytest
import torch

pytestmark = pytest.mark.emulator


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max_split_size_mb:64GB", "max_split_size_mb must be a whole number"),
        ("max_split_size_mb:64:128", "max_split_size_mb must be one value"),
        ("roundup_power2_divisions[64:2]", "after a colon"),
        ("roundup_power2_divisions:[64]", "a list such as"),
        ("expandable_segments:True,max_split_size_mb:", "max_split_size_mb must be a whole number"),
    ],
)
def test_a_malformed_value_is_rejected_under_its_key(text, message):
    before = torch.npu.memory._snapshot()["allocator_settings"]
    with pytest.raises(RuntimeError, match=message):
        torch.npu.memory._set_allocator_settings(text)
    assert torch.npu.memory._snapshot()["allocator_settings"] == before


def test_the_variable_for_cuda_does_not_affect_the_npu(run_python):
    run_python(
        """
        x = torch.ones(2).pin_memory().to("npu")
        assert not torch.npu.memory_snapshot()[0]["is_expandable"]
        assert torch.npu.get_per_process_memory_fraction() == 0.5
        """,
        PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True,pinned_use_cuda_host_register:True",
        PYTORCH_ALLOC_CONF="Per_Process_Memory_Fraction:0.5,pinned_use_background_threads:false",
    )

"""Settings and rank tables with untidy formatting, and functions that need a card."""

import inspect
import json
import re
import socket
from pathlib import Path

import pytest
import torch

from torch_npu.npu import _hardware

pytestmark = pytest.mark.emulator


def test_case_whitespace_and_a_byte_order_mark_are_ignored(run_python):
    settings = {
        "TORCH_NPU_RUNTIME": "emulator",
        "NPU_EMU_CHIP": "Ascend950dt",
        "NPU_EMU_DEVICES": "4",
        "NPU_EMU_MEMORY": "512 mib",
        "ASCEND_RT_VISIBLE_DEVICES": "1, 3",
        "TASK_QUEUE_ENABLE": "1",
        "TORCH_TRANSFER_TO_NPU": "1",
        "PYTORCH_NPU_ALLOC_CONF": "expandable_segments: True",
    }

    def script():
        assert torch.npu.device_count() == 2
        assert torch.npu.get_device_name().startswith("Ascend950DT")
        assert torch.npu.get_device_properties(1).total_memory == 512 << 20
        _kept = torch.ones(2, device="cuda:1")
        assert torch.npu.memory_snapshot()[0]["is_expandable"]

    run_python(
        script, **{name: f"\ufeff {value.upper()}\xa0\r" for name, value in settings.items()}
    )


def test_a_rank_table_gives_the_same_result_or_names_the_cause(run_python, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        device = {"device_id": "0", "rank_id": "0", "host_port": str(spare.getsockname()[1])}
    servers = [{"server_id": "node_0", "device": [device]}]
    clean = json.dumps({"status": "completed", "version": "1.0", "server_list": servers}, indent=2)
    variants = [
        (clean, ""),
        (clean.replace("\n", " \r\n").replace("  ", "\t").replace(":", " : "), ""),
        (re.sub(r'"(\d+)"', r"\1", clean), ""),
        ("\ufeff" + clean, "byte-order mark"),
        (clean.replace("completed", "Completed"), "in lower case"),
        (clean.replace("rank_id", "Rank_ID"), "rank_id"),
    ]

    def script():
        import contextlib

        import torch.distributed as dist

        for text, message in variants:
            with open("ranks.json", "w", encoding="utf-8", newline="") as file:
                file.write(text)
            dist.init_process_group("hccl", store=dist.HashStore(), rank=0, world_size=1)
            with (
                pytest.raises(RuntimeError, match=message) if message else contextlib.nullcontext()
            ):
                x = torch.ones(2, device="npu")
                dist.all_reduce(x)
                assert x.tolist() == [1, 1]
            dist.destroy_process_group()

    run_python(script, RANK_TABLE_FILE=f" {tmp_path}/ranks.json\r")


@pytest.mark.parametrize(
    "name",
    [
        n
        for n, f in vars(_hardware).items()
        if inspect.isfunction(f) and n[0] != "_" and f.__module__ == _hardware.__name__
    ],
)
def test_a_function_that_needs_a_card_says_so_and_is_listed(name):
    function = getattr(torch.npu, name)
    needed = [p for p in inspect.signature(function).parameters.values() if p.default is p.empty]
    with pytest.raises(
        NotImplementedError, match=f"{name} needs real hardware.*The emulator has none"
    ):
        function(*[0] * len(needed))
    assert f"`{name}`" in (Path(__file__).parents[2] / "docs/using.md").read_text()

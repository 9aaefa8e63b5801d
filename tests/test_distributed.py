"""Jobs under a launcher. What their ranks check is in ranks/."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[1]


def launch(ranks, tests, *selection, launcher="torch.distributed.run", **settings):
    if not torch.npu.is_emulated() and torch.npu.device_count() < ranks:
        pytest.skip(f"needs {ranks} cards")
    command = [sys.executable, "-m", launcher, "--standalone", "--local-addr=127.0.0.1"]
    command += [f"--nproc-per-node={ranks}", "-m", "pytest", "-xq", "-pno:cacheprovider"]
    kept = {name: value for name, value in os.environ.items() if not name.startswith("NPU_EMU_")}
    done = subprocess.run(
        [*command, f"tests/ranks/{tests}.py", *selection],
        env=kept | {name: str(value) for name, value in settings.items()},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count(" passed") == ranks


def test_collectives_on_two_ranks():
    launch(2, "collectives", TASK_QUEUE_ENABLE=0)


def test_collectives_on_three_ranks_with_a_queue_and_jitter():
    launch(3, "collectives", TASK_QUEUE_ENABLE=1, NPU_EMU_JITTER=1)


@pytest.mark.timeout(600)
def test_training_on_four_ranks_and_on_two(tmp_path):
    for ranks in (4, 2):
        launch(ranks, "training", CHECKPOINTS=tmp_path)


def test_compiled_models():
    launch(2, "compiled")


def test_operators_that_communicate():
    # The only chip that has them all for two ranks.
    launch(2, "fused_matmul", "tests/ranks/fused_experts.py", NPU_EMU_CHIP="Ascend950DT")


def test_training_frameworks():
    launch(2, "frameworks")


@pytest.mark.emulator
def test_a_rank_table_under_the_vendors_launcher(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    devices = [{"device_id": str(i), "rank_id": str(i), "host_port": str(port + i)} for i in (0, 1)]
    servers = [{"server_id": "node_0", "device": devices}]
    table = tmp_path / "ranks.json"
    table.write_text(json.dumps({"status": "completed", "version": "1.0", "server_list": servers}))
    trace = tmp_path / "trace.jsonl"
    launch(
        2,
        "collectives",
        "-ksubgroups or send_and_receive",
        launcher="torch_npu.distributed.run",
        RANK_TABLE_FILE=table,
        NPU_EMU_TRACE=trace,
    )
    assert "HcclCreateSubCommConfig" in trace.read_text()
    assert "HcclGetRootInfo" not in trace.read_text()


def test_hccl_is_the_default_and_nccl_is_mapped_to_it(run_python):
    run_python(
        """
        import torch.distributed as dist
        def check(*backend):
            dist.init_process_group(*backend, store=dist.HashStore(), rank=0, world_size=1)
            assert dist.group.WORLD._get_backend(torch.device("npu")).name() == "hccl"
            model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1).npu())
            model(torch.ones(2, device="npu")).backward()
            assert model.module.weight.grad.tolist() == [[1, 1]]
            dist.barrier()
            dist.destroy_process_group()
        check()
        check("cpu:gloo,npu:hccl")
        from torch_npu.contrib import transfer_to_npu
        check("nccl")
    """,
        GLOO_SOCKET_IFNAME="lo",
    )

"""Launches multi-rank jobs. The tests that their ranks run are in ranks/."""

import json
import os
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[2]


def launch(ranks, tests, *selection, launcher="torch.distributed.run", **settings):
    if not torch.npu.is_emulated() and torch.npu.device_count() < ranks:
        pytest.skip(f"needs {ranks} cards")
    command = [sys.executable, "-m", launcher, "--standalone", "--local-addr=127.0.0.1"]
    command += [f"--nproc-per-node={ranks}", "-m", "pytest", "-xq", "-pno:cacheprovider"]
    kept = {name: value for name, value in os.environ.items() if not name.startswith("NPU_EMU_")}
    done = subprocess.run(
        [*command, f"tests/distributed/ranks/{tests}.py", *selection],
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


@pytest.mark.emulator
def test_the_310p_has_the_collectives_that_its_hccl_lacks():
    launch(2, "on_310p", NPU_EMU_CHIP="Ascend310P3")


@pytest.mark.timeout(600)
def test_training_on_four_ranks_and_on_two(tmp_path):
    for ranks in (4, 2):
        launch(ranks, "training", CHECKPOINTS=tmp_path)


def test_compiled_models():
    launch(2, "compiled")


@pytest.mark.parametrize(
    ("chip", "selection"),
    [
        ("Ascend950DT", "not chips(on_950=False)"),
        ("Ascend910B3", "chips(on_950=False, on_A2=True)"),
        ("Ascend910_9391", "chips(on_950=False, on_A2=False)"),
    ],
    ids=["950", "the rest on A2", "the rest on A3"],
)
@pytest.mark.emulator
def test_fused_collectives(chip, selection):
    launch(
        2,
        "collective_matmul",
        "tests/distributed/ranks/moe_dispatch.py",
        "-m",
        selection,
        NPU_EMU_CHIP=chip,
    )


@pytest.mark.skipif(torch.npu.is_emulated(), reason="needs a card")
def test_fused_collectives_on_this_card():
    name = torch.npu.get_device_name()
    family = "950" if "950" in name else "A3" if "910_93" in name else "A2"
    launch(
        2,
        "collective_matmul",
        "tests/distributed/ranks/moe_dispatch.py",
        "-m",
        f"not chips(on_{family}=False)",
    )


def test_accelerate():
    launch(2, "frameworks", "-kaccelerate")


@pytest.mark.skipif(not find_spec("deepspeed"), reason="needs DeepSpeed")
@pytest.mark.skipif("ASCEND_HOME_PATH" not in os.environ, reason="DeepSpeed needs set_env.sh")
def test_deepspeed():
    launch(2, "frameworks", "-kdeepspeed")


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
    def script():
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
        from torch_npu.contrib import transfer_to_npu  # noqa: F401

        check("nccl")

    run_python(script, GLOO_SOCKET_IFNAME="lo")

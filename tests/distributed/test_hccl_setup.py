"""The configuration that a process group passes to HCCL, and the side effects of joining one."""

import json
import os
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

pytestmark = pytest.mark.emulator

# A command prefix that takes the number of ranks, the interpreter and the script.
TORCHRUN = (
    "sh",
    "-c",
    'exec "$1" -m torch.distributed.run --standalone --local-addr=127.0.0.1 '
    '--nproc-per-node="$0" "$2"',
)


def join_alone():
    """Start a job of one rank, and return a tensor to reduce."""
    dist.init_process_group("hccl", store=dist.HashStore(), rank=0, world_size=1)
    return torch.ones(2, device="npu")


def test_deterministic_algorithms_make_reductions_repeatable(run_python):
    def script():
        torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
        dist.init_process_group("hccl")
        x = torch.randn(999, generator=torch.Generator().manual_seed(dist.get_rank())).npu()

        def different_sums():
            sums = [x.clone() for _ in range(6)]
            for one in sums:
                dist.all_reduce(one)
            return len({tuple(one.tolist()) for one in sums})

        for deterministic in (False, True, False):
            torch.use_deterministic_algorithms(deterministic)
            assert (different_sums() == 1) == deterministic
        dist.destroy_process_group()

    run_python(script, prefix=(*TORCHRUN, "3"))


def test_a_variable_that_forbids_determinism_is_named(run_python):
    def script():
        x = join_alone()
        torch.use_deterministic_algorithms(True)
        with pytest.raises(RuntimeError, match="HCCL_DETERMINISTIC=false"):
            dist.all_reduce(x)

    run_python(script, HCCL_DETERMINISTIC="false")


def test_the_configuration_has_every_field_of_its_version(run_python):
    def script():
        x = join_alone()
        dist.all_reduce(x)
        dist.destroy_process_group()

    done = run_python(script, ASCEND_SLOG_PRINT_TO_STDOUT=1, ASCEND_GLOBAL_LOG_LEVEL=2)
    assert "HcclCommConfig" not in done.stdout


def test_a_mesh_selects_the_ranks_device_after_the_group_has_connected(run_python):
    def script():
        index = int(os.environ["LOCAL_RANK"])
        dist.init_process_group("hccl", device_id=torch.device("npu", index))
        dist.barrier()
        assert not torch.npu.is_initialized()
        dist.init_device_mesh("npu", (2,))
        assert torch.npu.is_initialized() and torch.npu.current_device() == index
        dist.destroy_process_group()

    run_python(script, prefix=(*TORCHRUN, "2"))


def test_rank_tables_that_hccl_cannot_read_are_refused(run_python, tmp_path):
    device = {"device_id": "0", "rank_id": "0"}
    good = {"status": "completed", "server_list": [{"server_id": "a", "device": [device]}]}
    tables = {
        json.dumps(good)[:-1]: "not a JSON object.*line 1",
        json.dumps(good).replace("}]}]", "},]}]"): "not a JSON object",
        json.dumps(good) * 2: "not a JSON object",
        "[" * 100000: "not a JSON object",
        "[]": "not a JSON object",
        json.dumps(good | {"server_list": good["server_list"][0]}): 'lacks a list "server_list"',
        json.dumps(good).replace('"rank_id": "0"', '"rank_id": "x"'): 'has rank_id "x"',
    }
    (tmp_path / "tables.json").write_text(json.dumps(tables))

    def script():
        x = join_alone()
        for text, words in json.loads(Path("tables.json").read_text()).items():
            with open("table.json", "w") as table:
                table.write(text)
            with pytest.raises(dist.DistBackendError, match=f"rank table table.json.*{words}"):
                dist.all_reduce(x)

    run_python(script, RANK_TABLE_FILE="table.json")

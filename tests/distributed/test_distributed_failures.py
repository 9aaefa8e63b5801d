"""Ranks that mismatch, lag or die, on one host and on two."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

import torch_npu
from tests.scripts import script_source

pytestmark = pytest.mark.emulator

EXAMPLE = Path(__file__).parents[2] / "examples/distributed_llama.py"


def join_pair():
    """Join the two-rank job, and return this rank, the job's store and a tensor of ones."""
    rank, store = int(sys.argv[1]), dist.FileStore("store", -1)
    torch.npu.set_device(rank)
    dist.init_process_group("hccl", store=store, rank=rank, world_size=2)
    return rank, store, torch.ones(4, device="npu")


def store_barrier(store, name):
    """Wait for the other rank through the store, without using HCCL."""
    rank = dist.get_rank()
    store.set(f"{name} {rank}", "")
    store.wait([f"{name} {1 - rank}"])


def group_with_timeout(seconds):
    group = dist.new_group()
    dist.barrier(group, device_ids=[dist.get_rank()])
    group._get_backend(torch.device("npu"))._set_default_timeout(timedelta(seconds=seconds))
    return group


@pytest.fixture
def run_pair(tmp_path):
    """Run a script as ranks 0 and 1, and return what each printed."""

    def run(script, statuses=(0, 0), **settings):
        (tmp_path / "script.py").write_text("import torch, torch_npu\n" + script_source(script))
        env = os.environ | {"NPU_EMU_DEVICES": "2"} | settings
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        ranks = [
            subprocess.Popen([sys.executable, "script.py", rank], env=env, cwd=tmp_path, **options)
            for rank in "01"
        ]
        try:
            outputs = [rank.communicate(timeout=120)[0] for rank in ranks]
        finally:
            for rank in ranks:
                rank.kill()
        assert tuple(rank.returncode for rank in ranks) == statuses, "\n".join(outputs)
        return outputs

    return run


def test_mismatched_collectives_name_both_ranks_and_the_group_recovers(run_pair):
    def script():
        rank, _store, x = join_pair()
        reduce = dist.all_reduce
        for calls, words in [
            ((lambda: reduce(x), lambda: reduce(x[:3])), ["4 x float32", "3 x float32"]),
            ((lambda: reduce(x), lambda: reduce(x.int())), ["4 x float32", "4 x int32"]),
            ((lambda: reduce(x), lambda: reduce(x, dist.ReduceOp.MAX)), ["sum", "max"]),
            ((lambda: reduce(x), lambda: dist.broadcast(x, 0)), ["HcclAllReduce", "HcclBroadcast"]),
            (
                (lambda: dist.send(x, 1), lambda: dist.recv(x[:2], 0)),
                ["4 x float32", "2 x float32"],
            ),
        ]:
            with pytest.raises(RuntimeError) as caught:
                calls[rank]()
                torch.npu.synchronize()
            assert all(word in str(caught.value) for word in [*words, "rank 0", "rank 1"]), (
                caught.value
            )
            torch_npu.distributed.reinit_process_group()
            reduce(x.fill_(1))
            assert x.tolist() == [2] * 4

    run_pair(script)


def test_a_lagging_rank_is_named_and_torch_reads_the_flight_record(run_pair, tmp_path):
    (tmp_path / "traces").mkdir()

    def script():
        rank, store, x = join_pair()
        group = group_with_timeout(1)
        if rank == 0:
            with pytest.raises(dist.DistBackendError) as caught:
                dist.all_reduce(x, group=group)
            for words in (
                "all_reduce (Float[4]), collective 2",
                "after 1000 ms",
                "waiting for rank 1",
                "Rank 1 last began all_reduce_barrier, collective 1",
                "traces/rank_0",
            ):
                assert words in str(caught.value), caught.value
            with pytest.raises(dist.DistBackendError, match="timed out"):
                dist.broadcast(x, 0, group)
        else:
            Path("traces/rank_1").write_bytes(torch_npu._C._distributed_c10d._dump_hccl_trace())
        store_barrier(store, "done")

    run_pair(
        script,
        TORCH_HCCL_BLOCKING_WAIT="1",
        TORCH_HCCL_DESYNC_DEBUG="1",
        TORCH_HCCL_DUMP_ON_TIMEOUT="1",
        TORCH_HCCL_DEBUG_INFO_TEMP_FILE="traces/rank_",
    )
    analyzer = [sys.executable, "-m", "torch.distributed.flight_recorder.fr_trace", "traces"]
    done = subprocess.run(analyzer, cwd=tmp_path, capture_output=True, text=True)
    assert "missing ranks: {1}" in done.stdout + done.stderr
    assert "hccl:all_reduce" in done.stdout + done.stderr


def test_the_watchdog_ends_a_process_that_does_not_react(run_pair):
    def script():
        rank, store, x = join_pair()
        group = group_with_timeout(1)
        if rank == 1:
            store.wait(["reported"])
            os._exit(0)
        work = dist.all_reduce(x, group=group, async_op=True)
        while not work.is_completed():
            time.sleep(0.1)
        store.set("reported", "")
        time.sleep(100)

    output, _ = run_pair(script, statuses=(1, 0))
    assert "timed out after 1000 ms" in output and "waiting for rank 1" in output
    assert "rank 0 ends" in output


def test_a_killed_rank_is_named(run_pair):
    def script():
        rank, _store, x = join_pair()
        dist.barrier(device_ids=[rank])
        if rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        dist.all_reduce(x)
        print("result", x.tolist())

    output, _ = run_pair(script, statuses=(1, -signal.SIGKILL))
    assert re.search(r"HcclAllReduce\(4 x float32, sum\).*rank 1 has exited", output)
    assert "result [" not in output


def test_an_exception_does_not_wait_for_a_rank_that_never_joins(run_pair):
    def script():
        rank, _store, x = join_pair()
        dist.barrier(device_ids=[rank])
        dist.irecv(x, 1) if rank == 0 else dist.isend(x, 0)
        if rank == 0:
            dist.irecv(x, 1)
            raise ValueError
        with pytest.raises(RuntimeError, match="rank 0"):
            dist.barrier(device_ids=[rank])

    run_pair(script, statuses=(1, 0))


def test_an_injected_link_failure(run_pair):
    def script():
        _rank, store, x = join_pair()
        dist.all_reduce(x)
        assert x.tolist() == [2] * 4
        store_barrier(store, "first")
        with pytest.raises(RuntimeError, match=r"collective 2 .* link is lost"):
            dist.all_reduce(x)
            x.tolist()

    run_pair(script, NPU_EMU_FAULT="link:2")


def test_hccl_timeouts_and_two_ranks_on_one_device(run_pair):
    def script():
        rank, store, x = join_pair()
        options = dist.ProcessGroupHCCL.Options()
        options.hccl_config = {"hccl_exec_timeout": 1}
        short_timeout, same_device, never_joined = (
            dist.new_group(pg_options=options),
            dist.new_group(),
            dist.new_group(),
        )
        with pytest.raises(dist.DistBackendError, match="ranks 0 and 1 use the same device"):
            dist.all_reduce(x.to("npu:0"), group=same_device)
        dist.barrier(short_timeout, device_ids=[rank])
        if rank == 0:
            with pytest.raises(RuntimeError, match=r"timed out after 1 s.*waiting for rank 1"):
                dist.barrier(short_timeout, device_ids=[rank])
            os.environ["HCCL_CONNECT_TIMEOUT"] = "1"
            with pytest.raises(dist.DistBackendError, match="rank 1 did not join"):
                dist.all_reduce(x, group=never_joined)
        store_barrier(store, "done")

    run_pair(script, TORCH_HCCL_ASYNC_ERROR_HANDLING="2")


def test_a_collective_that_fails_on_its_stream_alone_fails_the_group(run_pair):
    def script():
        _rank, store, x = join_pair()
        dist.all_reduce(x)
        work = dist.all_reduce(x, async_op=True)
        with pytest.raises(dist.DistBackendError, match=r"collective 2.*NPU_EMU_FAULT"):
            work.wait(timedelta(seconds=60))
        with pytest.raises(torch.AcceleratorError, match="HcclAllReduce"):
            x.tolist()
        store_barrier(store, "done")

    run_pair(script, NPU_EMU_FAULT="kernel:3", TORCH_HCCL_ASYNC_ERROR_HANDLING="2")


def test_mismatched_tags_fail_and_matching_tags_pass(run_pair):
    def script():
        rank, store, x = join_pair()

        def exchange(tags, batched):
            tensors = [x * (i + 1) * (1 - rank) for i in range(len(tags))]
            move = dist.irecv if rank else dist.isend
            if batched:
                works = dist.batch_isend_irecv(
                    [
                        dist.P2POp(move, t, 1 - rank, tag=tag)
                        for t, tag in zip(tensors, tags, strict=True)
                    ]
                )
            else:
                works = [move(t, 1 - rank, tag=tag) for t, tag in zip(tensors, tags, strict=True)]
            store_barrier(store, f"{tags if rank == 0 else sent} {batched}")
            for work in works:
                work.wait()
            return [t[0].item() for t in tensors]

        for batched in (False, True):
            sent = (7, 0, 7)
            assert exchange(sent, batched) == [1, 2, 3]
            for sent, received in [((1, 2), (2, 1)), ((0, 1), (1, 0)), ((5,), (0,))]:
                try:
                    exchange(received if rank else sent, batched)
                    assert rank == 1 and received == (0,)  # only a rank that uses a tag checks it
                except RuntimeError as error:
                    store.append(f"errors {sent} {batched}", str(error))
                store.append(f"errors {sent} {batched}", ".")
                store_barrier(store, f"failed {sent} {batched}")
                assert b"has the tag" in store.get(f"errors {sent} {batched}")
                torch_npu.distributed.reinit_process_group()

    run_pair(script, TORCH_HCCL_ASYNC_ERROR_HANDLING="2")


def test_a_stopped_device_gives_no_result_and_restarts(run_pair):
    def script():
        rank, store, x = join_pair()
        dist.barrier(device_ids=[rank])
        if rank == 0:
            dist.all_reduce(x)  # rank 1 never joins
        store_barrier(store, "stuck")
        torch.npu.stop_device(rank)
        for _ in range(2):
            with pytest.raises(RuntimeError, match="FORCE STOP"):
                x.tolist()
        torch.npu.restart_device(rank)
        with pytest.raises(dist.DistBackendError):
            dist.all_reduce(x)
        torch_npu.distributed.reinit_process_group()
        dist.all_reduce(x.fill_(3))
        assert x.tolist() == [6] * 4

    run_pair(script)


def test_one_host_listens_only_on_loopback(run_pair):
    def script():
        rank, store, _x = join_pair()
        dist.barrier(device_ids=[rank])
        own = {
            os.path.realpath(f"/proc/self/fd/{fd}").rpartition("[")[2][:-1]
            for fd in os.listdir("/proc/self/fd")
        }
        rows = [
            line.split()
            for name in ("tcp", "tcp6")
            if os.path.exists(f"/proc/net/{name}")
            for line in Path(f"/proc/net/{name}").read_text().splitlines()
        ]
        assert {row[1].split(":")[0] for row in rows if row[9] in own} == {"0100007F"}
        store_barrier(store, "done")

    run_pair(script)


class Hosts:
    """Two network namespaces that are connected by a veth pair."""

    def __init__(self, folder):
        self.folder = folder
        self.names = [f"npu{os.getpid()}{side}" for side in "ab"]
        self.launchers = []

    def ip(self, host, words):
        subprocess.run(["ip", "-n", self.names[host], *words.split()], check=True)

    def launch(self, *arguments):
        for host, name in enumerate(self.names):
            command = ["ip", "netns", "exec", name, sys.executable, "-m", "torch.distributed.run"]
            command += ["--nnodes=2", "--nproc-per-node=1"]
            command += [word.format(host=host, address=f"192.0.2.{host + 1}") for word in arguments]
            with open(self.folder / f"{host}.log", "w") as log:
                options = {"stdout": log, "stderr": log, "start_new_session": True}
                self.launchers.append(subprocess.Popen(command, cwd=self.folder, **options))

    def log(self, host):
        return (self.folder / f"{host}.log").read_text()

    def ranks_of(self, host):
        listed = subprocess.check_output(["ip", "netns", "pids", self.names[host]], text=True)
        return {int(pid) for pid in listed.split()} - {self.launchers[host].pid}

    def wait_for(self, words):
        deadline = time.monotonic() + 120
        while not any(words in self.log(host) for host in (0, 1)):
            assert time.monotonic() < deadline, self.log(0) + self.log(1)
            time.sleep(0.02)


@pytest.fixture
def hosts(tmp_path):
    made = Hosts(tmp_path)
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", made.names[0]]).returncode:
        pytest.skip("needs the right to make network namespaces")
    try:
        subprocess.run(["ip", "netns", "add", made.names[1]], check=True)
        made.ip(0, f"link add cable type veth peer name cable netns {made.names[1]}")
        for host in (0, 1):
            made.ip(host, f"address add 192.0.2.{host + 1}/24 dev cable")
            made.ip(host, "link set cable up")
            made.ip(host, "link set lo up")
        yield made
    finally:
        for host, launcher in enumerate(made.launchers):
            for pid in made.ranks_of(host):
                os.kill(pid, signal.SIGKILL)
            launcher.kill()
            launcher.wait()
        for name in made.names:
            subprocess.run(["ip", "netns", "delete", name])


def test_a_cut_link_fails_both_hosts(hosts):
    static = ["--node-rank={host}", "--master-addr=192.0.2.1"]
    hosts.launch(*static, str(EXAMPLE), "--steps=100000", "--timeout=15")
    hosts.wait_for("step 3 ")
    hosts.ip(1, "link set cable down")
    for host in (0, 1):
        hosts.wait_for(f"waiting for rank {1 - host}")
        assert re.search(
            rf"On rank {host}, all_reduce .* collective \d+ .* timed out", hosts.log(host)
        )
    assert hosts.launchers[0].wait(60) != 0


def test_torchrun_resumes_after_a_rank_is_killed(hosts):
    elastic = ["--rdzv-backend=c10d", "--rdzv-endpoint=192.0.2.2", "--rdzv-conf=is_host={host}"]
    elastic += ["--local-addr={address}", "--max-restarts=2"]
    hosts.launch(*elastic, str(EXAMPLE), "--parallel=fsdp", "--steps=8", "--checkpoints=saved")
    hosts.wait_for("step 3 ")
    for pid in hosts.ranks_of(1):
        os.kill(pid, signal.SIGKILL)
    assert [launcher.wait(200) for launcher in hosts.launchers] == [0, 0], hosts.log(0)
    assert re.search(r"Hccl\w+\(.*rank 1 has exited", hosts.log(0))

    alone = subprocess.check_output([sys.executable, EXAMPLE, "--steps=8"], text=True)
    want = dict(re.findall(r"step (\d+) loss (\S+)", alone))
    got = re.findall(r"step (\d+) loss (\S+)", hosts.log(0) + hosts.log(1))
    assert len(got) == len(dict(got)) and "8" in dict(got)  # no saved step was trained again
    for step, loss in got:
        assert float(loss) == pytest.approx(float(want[step]), abs=1e-4)

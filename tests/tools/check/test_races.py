"""The races, host waits and collectives that `torch-npu check` reports, and those that it must not.

A trailing comment marks each line that must get a finding. No other line may get one.
"""

import os
import re

import pytest

from tests.scripts import script_source
from tests.tools.check.support import check

pytestmark = pytest.mark.emulator

LAUNCHER = "--devices 2 -m torch.distributed.run --standalone --local-addr 127.0.0.1"


def findings_of(folder, script, *options):
    """Return the findings of a script, and what it wrote to stderr."""
    done, report = check(folder, script, *options, name="program.py", status=1)
    assert "Exception ignored" not in done.stderr
    return report["findings"], done.stderr


def marked(script, mark):
    lines = enumerate(script_source(script).splitlines(), 1)
    return {(number, line.strip()) for number, line in lines if re.search(f"  # {mark}$", line)}


def lines_of(findings):
    return {(finding["line"], finding["source"]) for finding in findings}


def two_ranks():
    import contextlib

    import torch
    import torch.distributed as dist
    from torch import nn
    from torch.distributed import fsdp, pipelining
    from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
    from torch.distributed.tensor import parallel
    from torch.utils.checkpoint import checkpoint

    from torch_npu.npu._sanitizer import NPUSanitizerErrors, npu_sanitizer

    rank = int(os.environ["LOCAL_RANK"])
    torch.npu.set_device(rank)
    dist.init_process_group("hccl")
    mesh = dist.init_device_mesh("npu", (2,))
    main = torch.npu.current_stream()

    class Block(nn.Sequential):
        def __init__(self, recomputes):
            super().__init__(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 8))
            self.recomputes = recomputes

        def forward(self, x):
            if self.recomputes:
                return checkpoint(super().forward, x, use_reentrant=False)
            return super().forward(x)

    def blocks(recomputes=False):
        return nn.Sequential(*(Block(recomputes) for _ in range(3))).npu()

    def train(model, run=None):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
        for _ in range(3):
            for _ in range(2):
                batch = torch.ones(4, 8, device="npu")
                run(batch) if run else model(batch).float().sum().backward()
            optimizer.step()
            optimizer.zero_grad()

    def fsdp2(recomputes=False, prefetches=False, **options):
        model = blocks(recomputes)
        for part in (*model, model):
            fsdp.fully_shard(part, **{"mesh": mesh} | options)
        if prefetches:
            model[0].set_modules_to_forward_prefetch([model[1], model[2]])
        train(model)

    def fsdp1(**options):
        policy = fsdp.wrap.ModuleWrapPolicy([Block])
        train(fsdp.FullyShardedDataParallel(blocks(), auto_wrap_policy=policy, **options))

    def ddp(hook=None, **options):
        model = blocks()
        if options.get("find_unused_parameters"):
            model[0][0].unused = nn.Linear(2, 2).npu()
        model = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1e-4, **options)
        if hook:
            model.register_comm_hook(None, hook)
        train(model)

    def pipeline(schedule):
        stage = pipelining.PipelineStage(model := blocks(), rank, 2, torch.device("npu", rank))
        step = schedule(stage, 2, loss_fn=nn.functional.mse_loss).step
        train(model, lambda batch: step(target=batch) if rank else step(batch))

    def tensor_parallel():
        plan = {"*.0": parallel.ColwiseParallel(), "*.2": parallel.RowwiseParallel()}
        train(parallel.parallelize_module(blocks(), mesh, plan))

    def correct_programs():
        half = {"param_dtype": torch.bfloat16, "reduce_dtype": torch.float32}
        fsdp2()
        fsdp2(recomputes=True, prefetches=True, mp_policy=fsdp.MixedPrecisionPolicy(**half))
        fsdp2(offload_policy=fsdp.CPUOffloadPolicy())
        fsdp2(mesh=dist.init_device_mesh("npu", (2, 1), mesh_dim_names=("replicas", "shards")))
        fsdp1(use_orig_params=True, mixed_precision=fsdp.MixedPrecision(**half))
        fsdp1(cpu_offload=fsdp.CPUOffload(offload_params=True), device_id=rank)
        ddp(gradient_as_bucket_view=True, static_graph=True)
        ddp(fp16_compress_hook)
        ddp(find_unused_parameters=True)
        pipeline(pipelining.ScheduleGPipe)
        pipeline(pipelining.Schedule1F1B)
        tensor_parallel()

        x = torch.ones(8, device="npu")
        works = [dist.all_reduce(x, async_op=True) for _ in range(2)]
        while not works[1].is_completed():
            pass
        work = dist.broadcast(x.add_(1), 0, async_op=True)
        if rank == 0:
            x.sum()
        work.wait()

    def gather_on_a_side_stream(missing):
        """Gather a shard and use it as FSDP does, with one of its three waits left out."""
        side, shard = torch.npu.Stream(), torch.ones(4, device="npu")
        for _ in range(2):
            if missing != "input":
                side.wait_stream(main)
            with torch.npu.stream(side):
                whole = torch.empty(8, device="npu")
                dist.all_gather_into_tensor(whole, shard)  # race
            if missing != "output":
                main.wait_stream(side)
            whole.sum()  # race
            if missing == "free":
                whole.neg()  # race
                whole.untyped_storage().resize_(0)
                with torch.npu.stream(side):
                    torch.zeros(8, device="npu")
            torch.npu.synchronize()

    def use_without_waiting():
        x = torch.ones(8, device="npu")
        work = dist.all_reduce(x, async_op=True)
        x.mul_(2)  # race
        work.wait()

    correct_programs()
    torch.npu.synchronize()
    use_without_waiting()
    for missing in ("input", "output", "free"):
        gather_on_a_side_stream(missing)

    npu_sanitizer.enable()
    correct_programs()
    gather_on_a_side_stream(None)
    assert npu_sanitizer.event_handler.record_stream_errors == []
    gather_on_a_side_stream("free")
    assert len(npu_sanitizer.event_handler.record_stream_errors) == 2
    for missing in ("input", "output", None):
        with contextlib.suppress(NPUSanitizerErrors):
            gather_on_a_side_stream(missing) if missing else use_without_waiting()
            raise AssertionError(f"The sanitizer missed a race: {missing}")
        torch.npu.synchronize()
    npu_sanitizer.disable()

    def ones(dtype=torch.float32):
        return torch.ones(4, 4, dtype=dtype).npu()

    dist.all_reduce(ones().T)  # collective
    dist.all_reduce(ones()[:, :2])  # collective
    dist.all_reduce(ones(torch.bfloat16), dist.ReduceOp.PRODUCT)  # collective
    dist.reduce_scatter_tensor(ones(torch.bool)[:2], ones(torch.bool))  # collective
    shards = [ones()[:1], ones()[:2]]
    dist.reduce_scatter(ones()[: rank + 1], shards, dist.ReduceOp.PRODUCT)  # collective
    dist.broadcast(ones(torch.uint8).view(torch.float8_e4m3fn), 0)  # collective
    dist.all_to_all_single(both := ones(), both)  # collective
    (dist.recv if rank else dist.send)(ones().T, 1 - rank)  # collective
    # The vendor's wheel casts or copies these too.
    dist.all_reduce(ones(torch.bool))
    dist.all_reduce(ones(torch.int32), dist.ReduceOp.AVG)
    dist.all_gather([ones().T, ones().T], ones())
    dist.all_gather([ones()[:1], ones()[:2]], ones()[: rank + 1])
    dist.destroy_process_group()


@pytest.fixture(scope="module")
def distributed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("distributed")
    return findings_of(folder, two_ranks, *LAUNCHER.split(), "--nproc-per-node", "2")


def test_only_the_programs_with_a_wait_left_out_race(distributed):
    findings, stderr = distributed
    races = [finding for finding in findings if finding["kind"] == "race"]
    assert lines_of(races) == marked(two_ranks, "race")
    assert stderr.count("NPU sanitizer:") == 2 * 2


def test_only_the_collectives_that_the_vendors_wheel_refuses_fail(distributed):
    findings, _ = distributed
    others = [finding for finding in findings if finding["kind"] != "race"]
    assert lines_of(others) == marked(two_ranks, "collective")
    assert {finding["severity"] for finding in others} == {"fails"}
    (in_place,) = (finding for finding in others if "both" in finding["source"])
    assert "separate tensor" in in_place["advice"]


def one_process():
    import torch
    from torch import nn

    import torch_npu  # noqa: F401

    class Layer(nn.Linear):
        def forward(self, x):
            x[x > 0].sum()  # slow
            return super().forward(x)

    class Model(nn.Sequential):
        def forward(self, x):
            assert x.isfinite().all()  # advice
            return super().forward(x)

    model = Model(*(Layer(4, 4) for _ in range(4))).npu()
    optimizer, scaler = torch.optim.SGD(model.parameters()), torch.amp.GradScaler("npu")
    x, values = torch.ones(2, 4, device="npu"), torch.ones(32, device="npu")
    for _ in range(3):
        for _ in range(8):
            loss = model(x).sum()
            scaler.scale(loss).backward()
            loss.item()  # advice
        print(values)  # advice
        metrics = [value.item() for value in values[:10]]  # advice
        elements = [value.item() for value in values]  # slow
        norms = [p.grad.norm().item() for p in model.parameters()]  # slow
        nn.utils.clip_grad_norm_(model.parameters(), 1e9, error_if_nonfinite=True)  # advice
        scaler.step(optimizer)  # advice
        scaler.update()
        optimizer.zero_grad()
        with torch.no_grad():
            for _ in range(10):
                model(x).sum().item()  # advice
        for _ in range(10):
            x.neg()
            torch.npu.synchronize()  # advice
        weights = [p.detach().cpu() for p in model.parameters()]  # advice
        torch.save([model.state_dict(), metrics, elements, norms, weights], "checkpoint.pt")

    # Only one stream has been used so far.
    side, finished = torch.npu.Stream(), torch.ones(8, device="npu")
    torch.npu.synchronize()
    halves, read = torch.empty(8, device="npu"), torch.empty(8, device="npu")
    halves[:2].fill_(1)
    halves[2:4].fill_(2)
    read.sum()
    torch.ones(8, device="npu")
    reused = torch.empty(8, device="npu")
    with torch.npu.stream(side):
        finished.add_(1)
        halves[4:].fill_(3)
        halves[:2].sum()  # race
        torch.atleast_1d(halves[2:4])
        halves[2:4].to("cpu", non_blocking=True)  # race
        read.sum()
        read.zero_()  # race
        reused.sum()
    torch.npu.synchronize()

    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        doubled = x * 2
    x.fill_(3)
    graph.replay()
    assert doubled.sum() == 48


@pytest.fixture(scope="module")
def single(tmp_path_factory):
    return findings_of(tmp_path_factory.mktemp("single"), one_process)[0]


def test_a_second_stream_races_with_the_work_before_its_first_use(single):
    assert lines_of(f for f in single if f["kind"] == "race") == marked(one_process, "race")


@pytest.mark.parametrize("severity", ["slow", "advice"])
def test_a_wait_is_slow_only_if_it_repeats_within_a_pass(single, severity):
    waits = [f for f in single if (f["kind"], f["severity"]) == ("sync", severity)]
    assert lines_of(waits) == marked(one_process, severity)


@pytest.mark.parametrize(
    ("source", "advice"),
    [("x[x > 0]", "masked_fill"), ("scaler.step", "bfloat16"), ("norms =", "torch.stack")],
)
def test_the_advice_fits_the_cause_of_a_wait(single, source, advice):
    (finding,) = (f for f in single if f["kind"] == "sync" and f["source"].startswith(source))
    assert advice in finding["advice"]

"""Scripts written for CUDA run unchanged under transfer_to_npu."""

from pathlib import Path

import torch


def cuda_script():
    import io
    import pickle
    import warnings

    warnings.simplefilter("ignore", FutureWarning)

    assert torch.cuda.is_available() and torch.cuda.device_count() == torch.npu.device_count()
    assert torch.cuda.get_device_capability() >= (7, 0)
    torch.cuda.set_device("cuda:0")
    host, device = torch.ones(2), torch.device("cuda", 0)
    with torch.device("cuda"):
        implicit = torch.ones(2)
    for x in (
        implicit,
        host.cuda(),
        host.cuda(0, non_blocking=True),
        host.to("cuda:0"),
        host.to(device=device),
        torch.ones(2, device="cuda"),
        torch.ones_like(host, device="cuda"),
        host.new_ones(2, device="cuda"),
        torch.tensor([1.0, 1.0], device="cuda"),
        torch.cuda.FloatTensor([1, 1]),
        host.type(torch.cuda.FloatTensor),
        torch.nn.LayerNorm(2).cuda().weight,
        torch.nn.LayerNorm(2).to("cuda").weight,
        torch.nn.LayerNorm(2, device="cuda").weight,
    ):
        assert x.device == device and x.is_npu and x.is_cuda and x.tolist() == [1, 1]
    assert not host.is_cuda and isinstance(implicit, torch.cuda.FloatTensor)

    # The types stay types.
    assert isinstance(device, torch.device) and not isinstance("cuda", torch.device | None)
    assert pickle.loads(pickle.dumps(device)) == device
    generator = torch.Generator(device="cuda")
    assert isinstance(generator, torch.Generator) and isinstance(
        torch.default_generator, torch.Generator
    )
    torch.randn(2, device="cuda", generator=generator)

    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        assert torch.npu.current_stream() == stream
    torch.cuda.Event().record()
    torch.cuda.synchronize()
    assert torch.cuda.max_memory_allocated() > 0

    for autocast in (
        torch.autocast("cuda"),
        torch.autocast(device_type="cuda"),
        torch.cuda.amp.autocast(),
    ):
        with autocast:
            assert (
                torch.is_autocast_enabled()
                and (implicit[None] @ implicit[:, None]).dtype == torch.float16
            )
    for scaler in (
        torch.amp.GradScaler(),
        torch.amp.GradScaler("cuda"),
        torch.cuda.amp.GradScaler(),
    ):
        assert scaler.scale(implicit)[0].item() == 65536

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        doubled = implicit * 2
    graph.replay()
    assert doubled.tolist() == [2, 2]

    kinds = torch.profiler.ProfilerActivity
    with torch.profiler.profile(activities=[kinds.CPU, kinds.CUDA]) as profile:
        implicit.neg().cpu()
    on_npu = torch.autograd.DeviceType.PrivateUse1
    assert any("Neg" in event.name and event.device_type == on_npu for event in profile.events())

    saved = io.BytesIO()
    torch.save(host, saved)
    assert torch.load(io.BytesIO(saved.getvalue()), map_location="cuda:0").is_npu

    @torch.jit.script
    def scripted(x):
        return x + torch.zeros_like(x)

    assert scripted(implicit).is_npu

    # Torch and tensor subclasses recognize these functions by identity.
    for move in (lambda layer: layer.to("cuda"), torch.nn.Module.cuda):
        assert move(torch.nn.LazyLinear(3))(implicit).shape == (3,)

    class Recognizing(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            return func is torch.zeros_like or func is torch.Tensor.new_ones

    with Recognizing():
        assert torch.zeros_like(host, device="cuda") is host.new_ones(1) is True

    torch.cuda.memory._record_memory_history(max_entries=10)
    kept = torch.ones(9, device="cuda")
    torch.cuda.memory._dump_snapshot("snapshot.pickle")
    for snapshot in (
        torch.cuda.memory._snapshot(),
        pickle.loads(Path("snapshot.pickle").read_bytes()),
    ):
        assert kept.data_ptr() in [entry["addr"] for entry in snapshot["device_traces"][0]]
    torch.cuda.memory._record_memory_history(True, trace_alloc_max_entries=2, clear_history=True)
    kept = [torch.ones(9, device="cuda") for _ in range(3)]
    assert len(torch.cuda.memory._snapshot()["device_traces"][0]) == 2
    torch.cuda._lazy_call(kept.clear)
    assert not kept and torch.cuda.streams.Stream is torch.npu.Stream


def test_a_cuda_script_runs_after_the_import(run_python):
    run_python(cuda_script, head="import torch\nfrom torch_npu.contrib import transfer_to_npu\n")


def test_a_cuda_script_runs_under_the_setting(run_python):
    run_python(cuda_script, TORCH_TRANSFER_TO_NPU=1)


def test_lightning_trains_and_resumes_as_on_the_cpu(run_python):
    def script():
        import lightning

        class Line(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.weight = torch.nn.Parameter(torch.zeros(4))

            def training_step(self, batch, index):
                self.trained_on = batch.device.type
                return (batch @ self.weight - batch.sum(1)).square().mean()

            def configure_optimizers(self):
                return torch.optim.AdamW(self.parameters(), 0.1)

        def fit(accelerator, epochs, checkpoint=None):
            trainer = lightning.Trainer(accelerator=accelerator, max_epochs=epochs, logger=False)
            trainer.fit(model := Line(), data, ckpt_path=checkpoint)
            return model, trainer.checkpoint_callback.best_model_path

        data = torch.utils.data.DataLoader(torch.randn(16, 4), 8)
        resumed, _ = fit("auto", 4, fit("gpu", 2)[1])
        assert resumed.trained_on == "npu"
        torch.testing.assert_close(resumed.weight, fit("cpu", 4)[0].weight)
        assert lightning.Fabric(accelerator="gpu").setup(Line()).weight.is_npu

    run_python(script, TORCH_TRANSFER_TO_NPU=1)

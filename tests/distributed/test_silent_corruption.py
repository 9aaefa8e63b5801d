"""Detection of silent data corruption (asd): gradient spikes and matmul checksums."""

import json
import logging
import math
import os
import re
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

import torch_npu
from torch_npu.asd import detector as detecting
from torch_npu.asd.config import Config, read_config
from torch_npu.asd.gradients import ParameterWatcher
from torch_npu.asd.spikes import History, Strikes

SPIKE = "Possible grad-norm spike"
STRUCK_OUT = "feature detection found abnormal gradients"
BAD_CHECKSUM = "Matmul checksum found an abnormal output"
DTYPES = [torch.bfloat16, torch.float16, torch.float32]

HEAD = "import torch, torch_npu; torch.manual_seed(0)\n"


def print_launch_number(entry, back=1):
    """If tracing is on, print the number of the launch that the second run is to corrupt."""
    if path := os.environ.get("NPU_EMU_TRACE"):
        torch.npu.synchronize()
        calls = [json.loads(line)["call"] for line in Path(path).read_text().splitlines()]
        launches = [c for c in calls if c.startswith("aclnn") and not c.endswith("WorkspaceSize")]
        print([n for n, call in enumerate(launches, 1) if call == entry][-back])


@pytest.fixture
def healthy_and_faulty(run_python, tmp_path):
    def run(script, **settings):
        healthy = run_python(script, head=HEAD, NPU_EMU_TRACE=tmp_path / "trace", **settings)
        assert not re.search(f"{SPIKE}|{STRUCK_OUT}|{BAD_CHECKSUM}", healthy.stderr)
        faults = ",".join(f"bitflip:{call}" for call in healthy.stdout.split())
        return healthy.stderr, run_python(
            script, head=HEAD, NPU_EMU_FAULT=faults, **settings
        ).stderr

    return run


@pytest.mark.emulator
def test_a_bit_flipped_in_the_last_step_of_training(healthy_and_faulty):
    def script():
        x, y = torch.randn(32, 16).npu(), torch.randn(32, 16).npu()
        model = torch.nn.Sequential(
            torch.nn.Linear(16, 16), torch.nn.Tanh(), torch.nn.Linear(16, 16)
        ).npu()
        for _ in range(30):
            model.zero_grad()
            (model(x) - y).square().mean().backward()
            with torch.no_grad():
                for weight in model.parameters():
                    weight -= 0.1 * weight.grad
        print_launch_number("aclnnMm")

    config = "enable:true,with_checksum:true,strikes_num:1"
    _, faulty = healthy_and_faulty(script, NPU_ASD_CONFIG=config, TORCH_NPU_LOGS="silent")
    assert f"{SPIKE}: the gradient of Sequential.0.weight on npu:0" in faulty
    assert STRUCK_OUT in faulty and "Checking matmuls for 5 minutes" in faulty


@pytest.mark.emulator
def test_bits_flipped_in_matmuls_and_in_an_activations_gradient(healthy_and_faulty):
    def script():
        from torch_npu.asd.detector import process_detector

        layer = torch.nn.Linear(16, 16).npu()
        for _ in range(12):
            x = torch.randn(8, 16).npu().requires_grad_()
            torch_npu.utils.register_asd_hook(x, layer.weight)
            layer(x).mean().backward()
        print_launch_number("aclnnMm", back=2)

        x = x.detach().requires_grad_()
        a = torch.randn(64, 64).bfloat16().npu()
        c = a @ a
        print_launch_number("aclnnMm")
        process_detector()._matmuls.check_for(600)
        for dtype in (torch.bfloat16, torch.float32):
            with torch.autocast("npu", torch.bfloat16, enabled=dtype == torch.bfloat16):
                y = layer(x[None])
                torch.baddbmm(y, y, y.mT @ y, beta=0.5).sum().backward()
        layer(x).sum().backward()
        torch.ones(2, 2) @ torch.ones(2, 2)
        layer(x.detach())
        print_launch_number("aclnnAddmm")
        process_detector()._matmuls.check_for(0)
        print("checksum", torch_npu.matmul_checksum(a, a, c).item(), file=sys.stderr)

    healthy, faulty = healthy_and_faulty(script, TORCH_NPU_LOGS="silent")
    assert "checksum False" in healthy and "checksum True" in faulty
    assert f"{SPIKE}: the gradient of input 0 (weight [16, 16])" in faulty
    assert set(re.findall(f"{BAD_CHECKSUM}: \\w+ of (.*\\]),", faulty)) == {"[8, 16] and [16, 16]"}


def with_flipped_bit(tensor, index):
    corrupted = tensor.clone(memory_format=torch.contiguous_format)
    corrupted.view(-1)[index : index + 1].view(torch.uint8)[-1] ^= 0x40
    return corrupted


def checksum(*operands):
    result = torch_npu.matmul_checksum(*(operand.npu() for operand in operands))
    assert result.shape == () and result.dtype == torch.bool and result.is_npu
    return result.item()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((33, 300), (300, 500)),
        ((2, 1, 5, 7), (3, 7, 4)),
        ((7,), (2, 7, 4)),
        ((5, 7), (7,)),
        ((9,), (9,)),
    ],
)
def test_the_checksum_accepts_a_float64_matmul_and_detects_a_flipped_bit(left, right, dtype):
    a, b = torch.randn(left).to(dtype), torch.randn(right).to(dtype)
    c = (a.double() @ b.double()).to(dtype)
    assert not checksum(a, b, c)
    for index in torch.randint(c.numel(), (8,)).tolist():
        # The flip turns a value of 2 or more into nearly 0, which rounding hides if it was small.
        assert (
            checksum(a, b, with_flipped_bit(c, index))
            or 2 <= abs(c.view(-1)[index]) < c.float().std()
        )


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(
    "kind", ["equal", "positive", "zero", "huge", "tiny", "nan", "empty", "no sum"]
)
def test_extreme_operands_are_not_reported_as_corruption(kind, dtype):
    a, b = torch.randn(8, 600), torch.randn(600, 400)
    limits = torch.finfo(dtype)
    a, b = {
        "equal": (torch.full_like(a, 0.3), torch.full_like(b, 0.7)),
        "positive": (a.abs(), b.abs()),
        "zero": (a * 0, b),
        "huge": (a * (limits.max / 20), b),
        "tiny": (a * limits.tiny, b / 100),
        "nan": (a.index_fill(1, torch.tensor([3]), math.nan), b),
        "empty": (a[:0], b),
        "no sum": (a[:, :0], b[:0]),
    }[kind]
    a, b = a.to(dtype).npu(), b.to(dtype).npu()
    assert not checksum(a, b, a @ b)


def test_the_checksum_changes_nothing_and_refuses_bad_arguments():
    a, wrong = torch.eye(3, device="npu"), torch.ones(3, 3, device="npu")
    assert checksum(a, a, wrong) and wrong.eq(1).all()
    with pytest.raises(TypeError, match="b must be a tensor on an NPU, not cpu"):
        torch_npu.matmul_checksum(a, a.cpu(), a)
    with pytest.raises(TypeError, match=r"c must be bfloat16.*not torch\.int32"):
        torch_npu.matmul_checksum(a, a, a.int())
    with pytest.raises(ValueError, match=r"shape \[3\] cannot be the product of \[3, 3\] and"):
        torch_npu.matmul_checksum(a, a, a[0])


def test_the_baseline_is_the_weighted_mean_of_the_unsuspicious_values():
    history, values = History("w"), (torch.rand(50, dtype=torch.float64) + 1)
    assert not any(history.is_spike(value, Config()) for value in values.tolist())
    weights = 0.99 ** torch.arange(49, -1, -1, dtype=torch.float64)
    usual = (values @ weights / weights.sum()).item()
    judged = [history.is_spike(usual * n, Config()) for n in (0, 101, 0.9e6, 200, 1.1e6, 1.2e6)]
    assert judged == [False, False, False, False, True, False]  # the last is no jump
    assert history.usual == pytest.approx(usual)


def test_only_inf_and_nan_are_spikes_in_the_first_ten_steps():
    history = History("w")
    assert not any(history.is_spike(1e7**step, Config()) for step in range(10))
    assert history.is_spike(1e7**10, Config())
    assert History("w").is_spike(math.inf, Config()) and History("w").is_spike(math.nan, Config())


def test_strikes_cool_down_expire_and_start_again():
    strikes = Strikes(Config())
    counts = {0: 1, 4: 0, 5: 2, 483: 2, 600: 2, 700: 3, 701: 0, 710: 1}
    assert {minute: strikes.add(minute) for minute in counts} == counts


@pytest.fixture
def watch(monkeypatch):
    """Start a private detector. Return it, its fake clock, and the matmul checks it requests."""
    clock, checks, handles = [0.0], [], []
    monkeypatch.setattr(detecting, "_minutes", lambda: clock[0])
    monkeypatch.setattr(detecting.MatmulChecker, "check_for", lambda _, s: checks.append(s))

    def start(**options):
        detector = detecting.Detector(Config(**options))
        register = torch.nn.modules.module.register_module_forward_pre_hook
        handles.append(register(ParameterWatcher(detector)))
        return detector, clock, checks

    yield start
    for handle in handles:
        handle.remove()


def step(model, detector, scale=1.0):
    (model(torch.ones(2, 4, device="npu")).sum() * scale).backward()
    detector.finish()


def test_three_strikes_start_the_checksum_once_in_its_cooldown(watch, caplog):
    detector, clock, checks = watch(with_checksum=True)
    model = torch.nn.Linear(4, 4).npu()
    seen = []
    with caplog.at_level(logging.WARNING, "torch_npu.silent"):
        for clock[0] in (0, 1, 10, 20, 30, 40, 50, 200, 210, 220):
            step(model, detector, math.nan)
            seen.append((caplog.text.count(STRUCK_OUT), len(checks)))
    assert seen == [(0, 0)] * 3 + [(1, 1)] * 3 + [(2, 1)] * 3 + [(3, 2)]
    assert checks == [300, 300]


def test_a_strike_out_on_another_rank_starts_the_checksum_here(watch, monkeypatch):
    store = dist.HashStore()
    monkeypatch.setattr(detecting, "_is_distributed", lambda: True)
    monkeypatch.setattr(dist.distributed_c10d, "_get_default_store", lambda: store)
    detector, clock, checks = watch(with_checksum=True)
    model = torch.nn.Linear(4, 4).npu()
    step(model, detector)
    assert not checks
    detecting.Detector(detector.config)._exchange_requests(1)
    clock[0] = 1
    step(model, detector)
    assert checks == [300, 300]  # that rank's, then this one's


def test_one_gradient_in_three_is_watched_and_training_is_undisturbed(watch, tmp_path, caplog):
    detector, _, _ = watch(strikes_num=1)
    model = torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(4))).npu()
    reference = torch.autograd.grad(model(torch.ones(2, 4, device="npu")).sum(), model[0].weight)
    torch.npu.set_sync_debug_mode("error")
    try:
        model(torch.ones(2, 4, device="npu")).sum().backward()
    finally:
        torch.npu.set_sync_debug_mode("default")
    assert torch.equal(model[0].weight.grad, reference[0])
    assert [len(p._backward_hooks or ()) for p in model.parameters()] == [1, 0, 0, 1, 0, 0, 1, 0]
    torch.save(model, tmp_path / "model.pt")
    assert b"asd" not in (tmp_path / "model.pt").read_bytes()
    inputs = torch.ones(3, 2, 4, device="npu")
    torch.func.vmap(torch.func.grad(lambda x: model(x).sum()))(inputs)
    detector.finish()
    assert STRUCK_OUT not in caplog.text

    model[0].weight = torch.nn.Parameter(torch.ones(4, 4, device="npu"))  # as sharding does
    model[0](torch.full((1, 4), math.inf, device="npu")).sum().backward()
    detector.finish()
    assert "the gradient of Sequential.0.weight" in caplog.text


def test_nothing_is_hooked_by_default():
    model = torch.nn.Linear(4, 4).npu()
    model(torch.ones(4, device="npu")).sum().backward()
    assert (
        not torch.nn.modules.module._global_forward_pre_hooks and not model.weight._backward_hooks
    )


def test_the_setting_tolerates_case_and_whitespace(monkeypatch):
    monkeypatch.setenv("NPU_ASD_CONFIG", "\ufeff Enable: TRUE, cooldown : 7,\n upper_thresh2:3,\r")
    assert read_config() == Config(enable=True, cooldown=7, upper_thresh2=3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("enable=true", "has 'enable=true'. Write KEY:VALUE"),
        ("enable:yes", "Set enable to true or false"),
        ("cooldown:0", "Set cooldown to a whole number of at least 1"),
        ("upper_thresh1:2", "at least 3"),
        ("upper_thresh1:1e6", "in digits"),
        ("cooldown:1,cooldown:2", "cooldown twice"),
    ],
)
def test_a_bad_setting_is_named(monkeypatch, text, message):
    monkeypatch.setenv("NPU_ASD_CONFIG", text)
    with pytest.raises(ValueError, match=f"NPU_ASD_CONFIG.*{message}"):
        read_config()

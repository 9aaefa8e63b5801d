"""The backend for upstream Triton: discovery, arguments, options, autotuning, and building."""

import collections
import os
import subprocess

import pytest
import torch
import triton
import triton.language as tl
from triton.runtime import driver
from triton.tools.tensor_descriptor import TensorDescriptor

from torch_npu import _C
from torch_npu._triton import building, launcher

pytestmark = pytest.mark.emulator


@pytest.fixture
def launches(monkeypatch):
    seen = []
    monkeypatch.setattr(launcher, "observers", [seen.append])
    return seen


@pytest.fixture
def builds(monkeypatch, tmp_path):
    """Start with an empty cache, and list the optimization level of each run of the compiler."""
    levels, run = [], subprocess.run

    def recording(command, **settings):
        levels.extend(word for word in command if word.startswith("-O"))
        return run(command, **settings)

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(subprocess, "run", recording)
    return levels


def increment(x, n, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK >= 8)
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i, i < n) + 1, i < n)


def incremented(size=8, kernel=None, **options):
    """Launch a kernel, by default one that has nothing in memory, as in a new process."""
    x = torch.zeros(size, device="npu")
    (kernel or triton.jit(increment))[(triton.cdiv(size, 64),)](x, size, 64, **options)
    return bool((x == 1).all())


def test_importing_triton_imports_no_torch_and_then_finds_the_npu(run_python):
    def script():
        import sys

        import triton

        assert "npu" in triton.backends.backends and "torch" not in sys.modules
        active = triton.runtime.driver.active
        assert str(active.get_active_torch_device()) == "npu:0"
        assert active.get_current_target().arch == "Ascend910B4"
        properties = active.utils.get_device_properties(0)
        assert (properties["num_aicore"], properties["num_vectorcore"]) == (20, 40)
        assert "torch._dynamo" not in sys.modules

    run_python(script, head="", NPU_EMU_CHIP="Ascend910B4")


def test_a_script_for_cuda_gets_the_npus_driver(run_python):
    def script():
        import torch_npu.contrib.transfer_to_npu  # noqa: F401, I001
        import triton

        assert triton.runtime.driver.active.get_current_target().backend == "npu"

    run_python(script)


def test_a_gpus_driver_wins_unless_the_npu_is_named(monkeypatch):
    backends = triton.backends.backends
    monkeypatch.setattr(backends["nvidia"].driver, "is_active", staticmethod(lambda: True))
    assert not backends["npu"].driver.is_active()
    monkeypatch.setenv("TRITON_DEFAULT_BACKEND", "npu")
    assert backends["npu"].driver.is_active()


def test_a_card_needs_triton_ascend(monkeypatch):
    monkeypatch.setattr(_C, "is_emulated", lambda: False)
    with pytest.raises(RuntimeError, match="pip install triton-ascend"):
        triton.backends.backends["npu"].driver()


def test_arguments_of_every_kind():
    @triton.jit
    def kernel(out, nested, named, absent, one, flag, big, half: tl.float16, bits, K: tl.constexpr):
        tl.static_assert(absent is None and nested[1][1] is None)
        tl.store(out, tl.load(nested[0]) + nested[1][0] + nested[2])
        tl.store(out + 1, named.scale * tl.load(named.source))
        tl.store(out + 2, one + flag + K)
        tl.store(out + 3, big >> 60)
        tl.store(out + 4, half)
        tl.store(out + 5, tl.load(bits))

    out, x = torch.zeros(6, device="npu"), torch.tensor([2.0], device="npu")
    named = collections.namedtuple("Named", "source scale")(x, 0.25)
    bits = triton.reinterpret(torch.tensor([0x3C00], dtype=torch.int16).npu(), tl.float16)
    kernel[(1,)](out, (x, (5, None), 1), named, None, 1, True, 2**64 - 1, 0.1, bits, K=7)
    assert out.tolist() == [8, 0.5, 9, 15, torch.tensor(0.1).half().item(), 1]


def test_descriptors_from_the_host_and_from_the_kernel():
    @triton.jit
    def kernel(source, out):
        target = tl.make_tensor_descriptor(out, [4, 8], [8, 1], [4, 8])
        target.store([0, 0], source.load([1, 4]))

    x, out = torch.randn(3, 8), torch.zeros(4, 8, device="npu")
    kernel[(1,)](TensorDescriptor.from_tensor(x.npu(), [4, 8], padding="nan"), out)
    expected = torch.nn.functional.pad(x[1:, 4:], (0, 4, 0, 2), value=torch.nan)
    torch.testing.assert_close(out.cpu(), expected, rtol=0, atol=0, equal_nan=True)


def test_fp8e4b15_converts_both_ways():
    @triton.jit
    def kernel(codes, values, back):
        i = tl.arange(0, 256)
        wide = tl.load(codes + i).to(tl.float8e4b15, bitcast=True).to(tl.float32)
        tl.store(values + i, wide)
        tl.store(back + i, (wide * 0.99).to(tl.float8e4b15).to(tl.uint8, bitcast=True))

    codes = torch.arange(256)
    values, back = torch.empty(256, device="npu"), torch.empty(256, dtype=torch.uint8).npu()
    kernel[(1,)](codes.byte().npu(), values, back)
    exponent, fraction = codes >> 3 & 15, (codes & 7) / 8
    magnitude = (fraction + (exponent > 0)) * 2.0 ** (exponent.clamp(min=1) - 15)
    assert torch.equal(values.cpu(), torch.where(codes > 127, -magnitude, magnitude))
    assert torch.equal(back.cpu().long(), torch.where(codes & 127 == 127, codes - 1, codes))


def test_ascends_options_are_accepted_and_others_are_not():
    assert incremented(multibuffer=True, unit_flag=False, set_workspace_multibuffer=2)
    with pytest.raises(KeyError, match="waves_per_eu"):
        incremented(waves_per_eu=2)
    with pytest.raises(NotImplementedError, match="launch_cooperative_grid"):
        incremented(launch_cooperative_grid=True)


def test_a_small_dot_with_ascends_precision():
    @triton.jit
    def kernel(x):
        tile = x + 2 * tl.arange(0, 2)[:, None] + tl.arange(0, 2)
        tl.store(tile, tl.dot(tl.load(tile), tl.load(tile), input_precision="hf32"))

    kernel[(1,)](x := torch.tensor([[1.0, 2], [3, 4]], device="npu"))
    assert x.tolist() == [[7, 10], [15, 22]]


def test_hooks_surround_a_launch_on_the_stream_that_is_given(monkeypatch):
    x, stream, seen = torch.zeros(8, device="npu"), torch.npu.Stream(), []
    compiled = triton.jit(increment).warmup(x, 8, 64, grid=(1,))
    for name in ("launch_enter_hook", "launch_exit_hook"):
        monkeypatch.setattr(
            triton.knobs.runtime,
            name,
            lambda about: seen.append((about.get()["name"], torch.npu.current_stream() == stream)),
        )
    torch.npu.synchronize()
    compiled[(1, 1, 1)](x, 8, 64, stream=stream.npu_stream)
    stream.synchronize()
    assert seen == [("increment", True)] * 2 and x.tolist() == [1] * 8


@pytest.mark.parametrize(
    ("settings", "result"),
    [({"restore_value": ["x"]}, 6), ({"reset_to_zero": ["x"]}, 1), ({}, 7)],
    ids=["restored", "reset", "neither, which goes wrong as on a card"],
)
def test_the_first_valid_config_wins_and_later_ones_do_not_run(launches, settings, result):
    configs = [triton.Config({"BLOCK": block}) for block in (4, 64, 128)]
    kernel = triton.autotune(configs, ["n"], **settings)(triton.jit(increment))
    for size in (8, 9):
        x = torch.full([size], 5.0, device="npu")
        kernel[(1,)](x, size)
        assert kernel.best_config is configs[1] and x.tolist() == [result] * size
    assert [launch.is_trial for launch in launches] == [True, False] * 2


def test_do_bench_measures_time():
    kernel = triton.jit(increment)
    for bench in (triton.testing.do_bench, driver.active.get_benchmarker()):
        low, high = bench(lambda: incremented(kernel=kernel), warmup=1, rep=2, quantiles=[0, 1])
        assert 0 < low <= high


def test_a_kernel_is_optimized_once_that_pays_and_is_then_found_in_the_cache(builds):
    kernel = triton.jit(increment)
    assert incremented(64) and incremented(64, kernel) and builds == ["-O0"]
    for _ in range(100):
        assert incremented(1 << 17, kernel)
    assert builds == ["-O0", "-O3"]
    x = torch.zeros(64, device="npu")
    assert triton.jit(increment)[(1,)](x, 64, 64).function.optimized and len(builds) == 2


def test_a_damaged_library_is_built_again(builds, tmp_path):
    assert incremented()
    (library,) = (tmp_path / "cache" / building.FORMAT).glob("*/*")
    content = library.read_bytes()
    library.unlink()  # This process has mapped the file.
    library.write_bytes(content[:100])
    assert incremented() and len(builds) == 2 and library.read_bytes() != content[:100]


def test_no_library_is_loaded_from_a_folder_that_others_can_write(builds, tmp_path):
    assert incremented()
    os.chmod(tmp_path / "cache", 0o777)
    with pytest.warns(UserWarning, match="another user can write"):
        assert incremented() and len(builds) == 2


def test_a_missing_compiler_is_named(builds, monkeypatch):
    kernel = triton.jit(increment)
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match=r"no-c\+\+.*Install"):
        patch.setenv("CXX", "no-c++")
        incremented(kernel=kernel)
    assert incremented(kernel=kernel)

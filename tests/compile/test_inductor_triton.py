"""Inductor's Triton kernels. `make triton-check` has whole models."""

import math
import re
import warnings

import pytest
import torch
import torch.nn.functional as F
from torch._inductor.utils import run_and_get_code
from torch.utils.checkpoint import checkpoint

import torch_npu
from tests.compile.support import fresh_compiler, graphs  # noqa: F401
from tests.support import assert_matches, on_npu
from tests.triton.support import needs_triton_ascend, under_triton_ascend
from torch_npu import _C
from torch_npu._core.compat import TRITON_GENERATOR_IS_OLD

triton = pytest.importorskip("triton")
if TRITON_GENERATOR_IS_OLD:
    pytest.skip("needs a newer torch", allow_module_level=True)

from torch_npu._inductor import generators  # noqa: E402
from torch_npu._inductor.triton import launcher  # noqa: E402
from torch_npu._inductor.triton.blocks import Extent, Tiling  # noqa: E402
from torch_npu._triton.launcher import observers  # noqa: E402

pytestmark = [pytest.mark.emulator, pytest.mark.filterwarnings("error:The generated kernel")]


@pytest.fixture(autouse=True)
def as_on_a_card(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("TORCH_NPU_VERIFY_KERNELS", "1")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "triton"))


@pytest.fixture
def launches():
    """Collect the launches of Triton kernels."""
    found = []
    observers.append(found.append)
    yield found
    observers.remove(found.append)


def compiled(function, dynamic=False, **options):
    return torch.compile(function, dynamic=dynamic, options={"npu_backend": "triton", **options})


def calls_of(function, *inputs, tolerance=None, **options):
    """Compare with the CPU, mutated inputs too, and return what the generated code calls."""
    ours = on_npu(inputs)
    got, code = run_and_get_code(compiled(function, **options), *ours)
    assert_matches([got, ours], [function(*inputs), inputs], tolerance)
    pattern = r"^ +(triton|aclnn)_fused\w*\(|^ +(?:\w+ = )?torch\.ops\.aten\.(\w+)"
    return [kernel or operator for kernel, operator in re.findall(pattern, code[0], re.MULTILINE)]


def test_dynamic_axes_share_one_compile():
    function = compiled(lambda x, y: (x.transpose(0, 1) * y).softmax(-1), dynamic=True)
    for step, (a, b, c) in enumerate([(3, 5, 7), (2, 150, 31), (2, 3, 5000)]):
        x, y = torch.randn(a, b, c), torch.randn(a, 1)
        with torch.compiler.set_stance("fail_on_recompile" if step else "default"):
            assert_matches(function(x.npu(), y.npu()), (x.transpose(0, 1) * y).softmax(-1))


def test_views_and_concatenation_fuse_into_one_kernel():
    def function(x, y):
        repeated = y[:, :, None].expand(-1, -1, 2, -1).flatten(1, 2)
        return F.pad(
            torch.cat((-x[..., 3:], x[..., :3]), -1) * repeated, (1, 0, 0, 2, 1, 1), value=2
        )

    assert calls_of(function, torch.randn(3, 4, 5), torch.randn(3, 2, 5)) == ["triton"]


def test_training_with_reductions_over_separate_axes():
    def gradients(run, *inputs):
        inputs = [x.requires_grad_() for x in inputs]
        return torch.autograd.grad(run(*inputs), inputs, inputs[0].detach().sin())

    def function(x, weight):
        return F.batch_norm(x, None, None, weight, training=True)

    inputs = torch.randn(3, 4, 5, 2), torch.randn(4)
    assert_matches(gradients(compiled(function), *on_npu(inputs)), gradients(function, *inputs))


def test_what_a_card_would_do_badly_is_one_aclnn_call():
    def function(table, indices, doubles, long):
        pooled = F.max_pool2d(table[None], 2)
        return table[indices], doubles.softmax(0), table.flip(0), F.elu(table), pooled, long.sum()

    inputs = torch.randn(4, 4), torch.tensor([3, 0]), torch.randn(3).double(), torch.ones(1 << 19)
    expected = ["_softmax", "elu", "flip", "index", "max_pool2d_with_indices", "sum"]
    assert sorted(calls_of(function, *inputs)) == expected


def test_an_index_that_no_axes_make_affine_stays_with_aclnn():
    def function(x, y):
        return x.T.reshape(2, 3) * y

    assert calls_of(function, torch.randn(2, 3), torch.randn(3)) == ["aclnn"]


def test_a_cache_is_updated_in_place():
    def function(cache, x, positions):
        cache.index_copy_(1, positions, x)
        torch._assert_async(positions[0], "not the first")

    inputs = torch.randn(2, 6, 4), torch.randn(2, 2, 4), torch.tensor([4, 1])
    assert sorted(calls_of(function, *inputs)) == ["_assert_async", "index_put_"]


@pytest.mark.parametrize("generator", ["triton", "default"])
def test_what_was_read_before_an_in_place_fallback_keeps_its_value(generator):
    def function(first, second, third, order, x):
        before = first * 3, second.T.sin(), third + 1
        first.index_put_((order,), x, accumulate=True)
        second.index_copy_(0, order, x)
        third.mul_(2)
        return before[0] + first, before[1] - second.T, before[2]

    listed = "aten.copy_" if generator == "triton" else "aten.copy_,aten.index_put,aten.index_copy"
    inputs = *(torch.randn(5, 4) for _ in range(3)), torch.tensor([3, 1]), torch.randn(2, 4)
    calls = calls_of(function, *inputs, npu_backend=generator, npu_fallback_list=listed)
    assert {"index_put_", "copy_"} <= set(calls)


@pytest.mark.parametrize("generator", ["triton", "default"])
def test_what_was_read_through_a_view_before_a_write_keeps_its_value(generator):
    def function(numbers, x, halves, order):
        real, bits = numbers.real * 3, x.view(torch.float16)[:, 1::2] * 2
        numbers.index_put_((order,), numbers[:2] * 2)
        x.index_put_((order,), x[:2] * 2)
        halves.copy_(bits)
        return real + numbers.real

    inputs = torch.randn(5, 4, dtype=torch.cfloat), torch.randn(5, 4), torch.zeros(5, 4).half()
    calls_of(function, *inputs, torch.tensor([3, 1]), npu_backend=generator)


@pytest.mark.parametrize("generator", ["triton", "default"])
def test_constants_and_ranges_are_rounded_and_wrapped(generator):
    def function(x):
        like = {"dtype": torch.bfloat16, "device": x.device}
        wrapped = (torch.arange(8, dtype=torch.int32, device=x.device) * 10**9).long()
        return torch.full([8], 0.1, **like) * x, torch.arange(255, 263, **like) + x, wrapped

    calls_of(function, torch.randn(8), tolerance=0, npu_backend=generator)


def test_the_result_of_a_scatter_outlives_later_buffers():
    def function(x, cache, order):
        first = torch.zeros_like(x).index_put((order,), x)
        second = torch.zeros_like(x).index_put((order,), first @ first)
        return first, second, (cache.index_put_((order,), second) @ x + 1) @ x * 2

    calls_of(function, torch.randn(3, 3), torch.randn(3, 3), torch.tensor([2, 0, 1]))


def test_a_masked_load_at_a_constant_index_stays_in_bounds():
    def function(x, y):
        return torch.cat((x, y))[1_000_000] * x

    assert calls_of(function, torch.randn(3), torch.randn(1_000_002), dynamic=True)


def test_a_constant_may_overflow_and_zero_has_a_sign():
    assert calls_of(lambda x: (x * 1e39, 1 / -x), torch.tensor([2.0, 0.0, -0.0])) == ["triton"]


def test_values_made_from_indices_do_not_overflow():
    def function(x):
        large = torch.arange(40, device=x.device) * 10**8
        return x + large, large > 3 * 10**9, large.clamp(max=7 * 10**8)

    assert set(calls_of(function, torch.arange(40))) == {"triton"}


def test_eager_rounding_and_nans():
    def function(halves, x):
        return ((halves + 256) - 256) * 2, (x * 0).amax(1)

    halves = torch.arange(-20.5, 20, 5.25).bfloat16()
    x = torch.tensor([1, torch.inf, 2])[:, None].repeat(1, 9)
    assert calls_of(function, halves, x, tolerance=0) == ["triton"] * 2


def test_the_generators_share_a_process_and_cpu_tensors_get_cpp():
    def function(x, y):
        return x * 3, y * 3

    x, y = torch.randn(8, device="npu"), torch.randn(8)
    for options, kernels in (({"npu_backend": "triton"}, [1, 0, 1]), ({}, [0, 1, 1])):
        got, (code,) = run_and_get_code(torch.compile(function, options=options), x, y)
        torch.testing.assert_close(got, function(x, y))
        makers = "= NpuLauncher(", "= compile_npu_kernel(", "= compile_host_kernel("
        assert list(map(code.count, makers)) == kernels


def test_random_numbers_follow_the_generator_under_replay(graphs):
    def function(x):
        return F.dropout(x, 0.5) + torch.rand_like(x)

    x, results = torch.ones(64, device="npu"), []
    for run in (function, compiled(function, **{"triton.cudagraphs": True})):
        torch.manual_seed(0)
        results.append(torch.stack([run(x) for _ in range(4)]))
    assert torch.equal(*results) and graphs["replay"] == 3


def test_checkpointing_keeps_its_random_numbers():
    def function(x):
        return checkpoint(lambda x: F.dropout(x * 2, 0.5), x, use_reentrant=False)

    x = torch.ones(64, device="npu", requires_grad=True)
    (y := compiled(function)(x)).sum().backward()
    assert torch.equal(x.grad, y) and y.unique().tolist() == [0, 4]


def test_a_private_format_is_read_and_kept(monkeypatch):
    monkeypatch.setattr(torch.npu.config, "allow_internal_format", True)
    x = torch.randn(20, 24).half()
    ours = torch_npu.npu_format_cast(x.npu(), torch_npu.Format.FRACTAL_NZ)
    assert_matches([compiled(lambda x: x.mul_(2)[1:] + 1)(ours), ours], [x.mul_(2)[1:] + 1, x])
    assert torch_npu.get_npu_format(ours) == torch_npu.Format.FRACTAL_NZ


def test_sums_of_columns_and_transposed_tensors():
    def function(x, y):
        return (x.T * y).sum(0)

    assert calls_of(function, torch.randn(70, 33), torch.randn(33, 70)) == ["triton"]


def mutate_and_reduce(x):
    return x.mul_(3).relu().sum(1)


@pytest.mark.parametrize(
    ("bug", "reason"), [("accuracy", "differs from aclnn"), ("compile_error", "failed to compile")]
)
def test_a_bad_kernel_is_replaced_and_spoils_nothing(bug, reason, launches):
    function = compiled(mutate_and_reduce, **{"triton.inject_relu_bug_TESTING_ONLY": bug})
    x = torch.randn(3, 20)
    ours = x.npu()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(3):
            assert_matches([function(ours), ours], [mutate_and_reduce(x), x])
    (message,) = [str(x.message) for x in caught if "replaced by aclnn" in str(x.message)]
    assert reason in message and "triton_fused_" in message
    assert sum("relu" in launch.name for launch in launches) == (bug == "accuracy")


@pytest.mark.parametrize("verifies", ["0", "1"])
def test_an_earlier_fault_is_not_blamed_on_a_kernel(verifies, launches, monkeypatch):
    monkeypatch.setenv("TORCH_NPU_VERIFY_KERNELS", verifies)
    function, x = compiled(lambda x: x * 5 + 1), torch.ones(8, device="npu")
    with pytest.MonkeyPatch.context() as patch:  # Let Dynamo compile, but launch nothing.
        patch.setattr(launcher.Launcher, "__call__", lambda *_: None)
        function(x)
    observers.insert(0, lambda _: torch.npu.synchronize())  # A card's launcher waits, too.
    try:
        x.index_select(0, torch.tensor([8], device="npu"))
        with pytest.raises(torch.AcceleratorError):
            function(x)
    finally:
        del observers[0]
    assert function(x).tolist() == [6] * 8 and len(launches) == 1


def test_an_unproven_kernel_is_not_captured(launches):
    function, x = compiled(lambda x: x * 5 + 1), torch.ones(8, device="npu")
    with pytest.MonkeyPatch.context() as patch:  # Let Dynamo compile, but launch nothing.
        patch.setattr(launcher.Launcher, "__call__", lambda *_: None)
        function(x)
    with torch.npu.graph(graph := torch.npu.NPUGraph()):
        y = function(x)
    x.fill_(2)
    graph.replay()
    assert y.tolist() == [11] * 8 and not launches


def test_the_comparison_allows_for_rounding_only(monkeypatch):
    def function(x):
        centered = x - x.mean(1, keepdim=True)
        return centered.sum(1), centered.exp() >= 1

    x = torch.randn(6, 3000) * 100 + 1e4
    x[0] = 0.1  # Its last bits decide every comparison.
    compiled(function)(x.npu())

    def launch(self, arguments, *rest, launch=launcher.Launcher._launch):
        launch(self, arguments, *rest)
        arguments[self._written[0]].view(-1)[-1] *= 1.001

    monkeypatch.setattr(launcher.Launcher, "_launch", launch)
    with pytest.warns(UserWarning, match="differs from aclnn"):
        assert_matches(compiled(lambda x: x.sum(1))(x.npu()), x.sum(1))


def test_a_tile_that_overflows_is_halved():
    lengths = []

    def overflow(launch):
        lengths.append(int(re.search(r"make_range {end = (\d+)", launch.ttir)[1]))
        if lengths[-1] > 256:
            raise RuntimeError("ub overflow, requires 3145728 bits while 1572864 bits available!")

    observers.append(overflow)
    try:
        assert calls_of(lambda x: x - 7, torch.randn(1000)) == ["triton"]
    finally:
        observers.remove(overflow)
    assert lengths == [1024, 512, 256]


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("is_static", [False, True])
def test_blocks_fit_at_any_size(is_static, is_transposed):
    sizes = [2, 3, 31, 100, 4096, 70_000_001, 2**31 + 1]
    for rows, columns, parallel_axes in ((a, b, c) for a in sizes for b in sizes for c in (1, 2)):
        extents = [Extent(i, n if is_static else None) for i, n in enumerate((rows, columns))]
        tiling = Tiling(*extents, parallel_axes, 2048, is_transposed)
        blocks = tiling.blocks([rows, columns], 2048)
        assert math.prod(blocks) <= 2048 and min(blocks) >= 2
        for extent, size, block in zip(extents, (rows, columns), blocks, strict=True):
            assert size % block == 0 or not extent.divides_evenly(2048)
        assert blocks[1] >= columns or not tiling.is_persistent


def test_the_accuracy_check_and_the_fallback_list(monkeypatch):
    monkeypatch.setenv("INDUCTOR_ASCEND_CHECK_ACCURACY", "1")
    monkeypatch.setenv("TORCH_NPU_VERIFY_KERNELS", "0")
    monkeypatch.setenv("NPU_INDUCTOR_FALLBACK_LIST", "aten.silu")
    bug = {"triton.inject_relu_bug_TESTING_ONLY": "accuracy"}
    with pytest.warns(UserWarning, match="CHECK ACCURACY FAILED! Kernel: triton_fused_relu"):
        _, (code,) = run_and_get_code(
            compiled(lambda x: F.silu(x.relu()), **bug), torch.randn(8, device="npu")
        )
    assert "= torch.ops.aten.silu.default(" in code


@pytest.mark.filterwarnings("ignore:This device runs no generated kernels")
def test_when_triton_is_chosen(monkeypatch):
    monkeypatch.setattr(generators, "_has_triton_ascend", lambda: True)
    assert generators.choose() == "cpp"
    monkeypatch.setattr(_C, "is_emulated", lambda: False)
    monkeypatch.setattr(_C, "offers_generated_kernels", lambda: False)
    for chip, generator in [("310P3", "none"), ("910B", "none"), ("910_9382", "triton")]:
        monkeypatch.setattr(_C, "chip_name", lambda chip=chip: f"Ascend{chip}")
        assert generators.choose() == generator
    monkeypatch.setenv("TORCH_NPU_GENERATED_KERNELS", "0")
    assert generators.choose() == "none"
    monkeypatch.setenv("TORCHINDUCTOR_NPU_BACKEND", "triton")
    assert generators.choose() == "triton"
    monkeypatch.setattr(_C, "is_emulated", lambda: True)
    monkeypatch.setattr(generators, "find_spec", lambda name: None)
    with pytest.raises(RuntimeError, match=r"needs Triton\. Run `pip install"):
        generators.choose()


@needs_triton_ascend
def test_huaweis_compiler_accepts_kernels_of_any_size(run_python):
    def script():
        from torch_npu._triton.judge import judge
        from torch_npu._triton.launcher import observers

        @torch.compile(dynamic=True, options={"npu_backend": "triton"})
        def function(x, angles):
            x = x.transpose(1, 2)
            return (x * angles.cos() + torch.cat((-x[..., 8:], x[..., :8]), -1)).softmax(-1)

        launches = []
        observers.append(launches.append)
        for shape in [(300, 1000, 3, 80), (3, 1 << 18, 5, 1000)]:
            x = torch.empty(shape, device="npu", dtype=torch.float16)
            function(x, torch.empty(shape[1], shape[3], device="npu", dtype=torch.float16))
        assert x.numel() > 2**31 and len(launches) >= 2
        for launch in launches:
            verdict = judge(launch.ttir, "Ascend910B3")
            assert verdict.accepted and not verdict.scalar_loops and not verdict.tight, verdict
            assert launch.grid == (torch.npu.get_device_properties().vector_core_num, 1, 1)

    run_python(script, NPU_EMU_KERNELS="off", **under_triton_ascend())

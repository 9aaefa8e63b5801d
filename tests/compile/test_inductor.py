"""The default backend. test_compile_replay.py trains a model in its "reduce-overhead" mode."""

import pytest
import torch
from torch._inductor.utils import run_and_get_code

from tests.compile.support import compiled_with, fresh_compiler  # noqa: F401
from tests.support import assert_matches, check_against_cpu, keep_busy

pytestmark = pytest.mark.emulator
needs_kernels = pytest.mark.skipif(torch.__version__ < "2.10", reason="needs a newer torch")


def pointwise_and_reduce(x, y):
    return ((x * y + 1).sin() - x.mean(-1, keepdim=True)).square().sum(1)


def generated_code(function, *inputs, **options):
    got, code = run_and_get_code(
        torch.compile(function, options=options), *(x.npu() for x in inputs)
    )
    assert_matches(got, function(*inputs))
    return "".join(code).partition("def call(")[2].partition("def get_args")[0]


@needs_kernels
def test_ten_shapes_share_one_compile_and_one_kernel():
    compiled = torch.compile(pointwise_and_reduce, dynamic=True)
    shapes = [(2, 3, 4, 5), *torch.randint(2, 40, (9, 4)).tolist()]
    _, code = run_and_get_code(compiled, *(torch.randn(shapes[0]).npu() for _ in "xy"))
    assert code[0].count("= compile_npu_kernel(") == 1
    with torch.compiler.set_stance("fail_on_recompile"):
        for shape in shapes:
            x, y = torch.randn(shape), torch.randn(shape)
            assert_matches(compiled(x.npu(), y.npu()), pointwise_and_reduce(x, y))


def test_operators_with_device_specific_lowerings():
    def various(x, indices):
        table = (
            torch.zeros_like(x)
            .index_add(0, indices, x)
            .scatter_add(0, indices[:, None].expand_as(x), x)
        )
        joined = torch.cat([x.T, x.T * 2], 1)
        return (x.T * 2).argmax(), table, joined.var(0), torch.nn.functional.pad(x, (1, 2)) / 3

    generated_code(various, torch.randn(40, 24), torch.randint(40, (40,)))


def test_shape_handling_makes_sizes_dynamic():
    compiled = torch.compile(lambda x: x * 2, options={"enable_shape_handling": True})
    for shape in [(2, 3), (5, 7), (9, 4)]:
        check_against_cpu(lambda x: compiled(x) if x.is_npu else x * 2, torch.randn(shape))
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == 1


@needs_kernels
def test_compiling_on_one_thread():
    assert "cpp_fused" in generated_code(lambda x: x * 3, torch.randn(8), compile_threads=1)


def test_a_generated_kernel_runs_in_stream_order():
    compiled, x = torch.compile(lambda x, y: x.add_(y[0, :4] * 768)), torch.zeros(4, device="npu")
    compiled(x, keep_busy())
    side = torch.npu.Stream()
    side.wait_stream(torch.npu.current_stream())
    with torch.npu.stream(side):
        compiled(x, keep_busy())
        assert_matches(x * 2, torch.full((4,), 4.0), 1e-3)


@needs_kernels
def test_an_out_of_bounds_index_is_an_asynchronous_fault(run_python):
    def script():
        table, indices = torch.randn(8, 64, device="npu"), torch.full((1 << 14,), 8, device="npu")
        with pytest.raises(RuntimeError, match=r"npuEmuRunCompiled.*index out of bounds"):
            torch.compile(lambda: table[indices] + 1)()
            torch.npu.synchronize()

    run_python(script)


@needs_kernels
def test_the_fallback_list(monkeypatch):
    x, y = torch.randn(2, 3, 8)
    monkeypatch.setenv("CI", "true")  # Inductor is stricter then
    monkeypatch.setenv("NPU_INDUCTOR_FALLBACK_LIST", "aten.silu, aten.div.Tensor")
    code = generated_code(lambda x, y: torch.nn.functional.silu(x / y) + 1, x, y)
    assert "= torch.ops.aten.silu.default(" in code and "= torch.ops.aten.div.Tensor(" in code
    monkeypatch.setenv("NPU_INDUCTOR_FALLBACK_LIST", "allfallback")
    assert generated_code(pointwise_and_reduce, x, y) == ""
    monkeypatch.setenv("NPU_INDUCTOR_FALLBACK_LIST", "aten.dvi")
    with pytest.raises(RuntimeError, match=r"names 'aten\.dvi', but no operator"):
        generated_code(pointwise_and_reduce, x, y)


@needs_kernels
def test_selecting_the_code_generator(monkeypatch):
    x, y = torch.randn(2, 3, 8)
    assert generated_code(pointwise_and_reduce, x, y, npu_backend="dvm") == ""
    monkeypatch.setenv("TORCHINDUCTOR_NPU_BACKEND", " MLIR")
    with pytest.warns(UserWarning, match="'mlir' is not available. Inductor's C\\+\\+ generator"):
        assert "cpp_fused" in generated_code(lambda x: x * 2, x)
    with pytest.raises(RuntimeError, match="take default, triton, dvm, mlir, ascendc, not 'tvm'"):
        generated_code(pointwise_and_reduce, x, y, npu_backend="tvm")


@needs_kernels
def test_the_accuracy_check_names_the_kernel_at_fault(monkeypatch, recwarn):
    monkeypatch.setenv("INDUCTOR_ASCEND_CHECK_ACCURACY", "1")
    x = torch.rand(4, 4, device="npu")

    def function(x):
        return ((x.neg() + 1) @ x).abs()

    torch.compile(function)(x)
    assert not [warning for warning in recwarn if "ACCURACY" in str(warning.message)]
    torch.compiler.reset()
    with (
        torch._inductor.config.patch({"cpp.inject_relu_bug_TESTING_ONLY": "accuracy"}),
        pytest.warns(UserWarning, match="CHECK ACCURACY FAILED! Kernel: cpp_fused_relu") as caught,
    ):
        torch.compile(lambda x: function(x.relu() @ x))(x)
    assert len([warning for warning in caught if "ACCURACY" in str(warning.message)]) == 1


def test_a_chip_without_generated_kernels_warns_once(run_python):
    def script():
        import torch.nn.functional as F

        def function(x):
            return F.scaled_dot_product_attention(x, x, x).sin() + 1

        x = torch.randn(1, 2, 8, 16)
        for compiled in (torch.compile(function), torch.compile(function, mode="reduce-overhead")):
            for _ in range(3):
                torch.testing.assert_close(compiled(x.npu()).cpu(), function(x), atol=1e-2, rtol=0)

    done = run_python(script, NPU_EMU_CHIP="Ascend310P3", TORCH_NPU_LAZY_FUSION="True")
    assert done.stderr.count("runs no generated kernels. torch.compile calls aclnn") == 1
    assert done.stderr.count("Operators run one by one") == 1


def with_host_scalars(x, scale, indices):
    total = scale * x + (scale + 1) / x - torch.tensor(2.0) ** x
    chosen = torch.where(scale > 0, scale, x), torch.maximum(scale, x), scale < x
    listed = torch._foreach_mul([x, scale], [scale, scale])
    return total, *chosen, *listed, scale + x.sum(), torch.lerp(x, x * 2, scale), scale.exp()


def with_host_tensors(x, scale, indices):
    updated = x.index_put((indices,), scale)
    filled = x.masked_fill(x > 1, scale), x.clone().fill_(scale), x.clone().copy_(scale)
    on_host = (x * 2).cpu() + indices.sum()
    indices.add_(1)
    return x[indices - 1], updated, *filled, on_host, on_host.to(x.device) * scale, x.sum().cpu()


@pytest.mark.filterwarnings("ignore:A compiled function is not replayed")
@pytest.mark.parametrize("backend", ["inductor", "reduce-overhead", "dvm"])
@pytest.mark.parametrize("function", [with_host_scalars, with_host_tensors])
def test_cpu_and_npu_tensors_in_one_graph(function, backend):
    compiled = compiled_with(backend, function)
    for scale in (2.0, 2.0, 2.0, -3.0):
        x, indices = torch.rand(3, 4) + 0.5, torch.tensor([2, 0])
        got = compiled(x.npu(), torch.tensor(scale), indices.clone())
        eager = function(x.npu(), torch.tensor(scale), indices.clone())
        assert [y.device for y in got] == [y.device for y in eager]
        torch.testing.assert_close(
            [y.cpu() for y in got], function(x, torch.tensor(scale), indices)
        )


@needs_kernels
def test_an_out_of_bounds_index_in_a_cpu_kernel_is_an_error():
    compiled = torch.compile(lambda x, table, indices: x + (table[indices] * 2).npu())
    with pytest.raises(RuntimeError, match="index out of bounds"):
        compiled(torch.ones(1, device="npu"), torch.ones(4), torch.tensor([4]))


def test_cases_that_inductor_miscompiles_on_the_cpu():
    def various(x, halves):
        constant = torch.zeros((), device=x.device).cumsum(0)
        rounded = (halves + 256) - 256
        return x * 0, x == 1 + 2j, constant, rounded, halves.sum(dtype=torch.int8)

    x, halves = torch.tensor([1, torch.nan, torch.inf]), torch.arange(-20.5, 20, 5.25).bfloat16()
    assert_matches(torch.compile(various)(x.npu(), halves.npu()), various(x, halves), 0)


def test_negative_views():
    def various(x, y):
        inner = torch._neg_view(y + 1)
        x.mul_(2)
        return x + y, x[1:].flip(0), inner * 2, torch.complex(y, y).conj().imag.cumsum(0)

    x, y = torch.randn(2, 4)
    ours = torch._neg_view(x.npu())
    got = torch.compile(various)(ours, y.npu())
    assert_matches([got, ours], [various(x := torch._neg_view(x), y), x])

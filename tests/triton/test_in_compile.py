"""Users' Triton kernels inside torch.compile."""

import pytest
import torch
import triton
import triton.language as tl
from torch.library import triton_op, wrap_triton

from torch_npu._triton import launcher

BACKENDS = {
    "aot_eager": {"backend": "aot_eager"},
    "npugraphs": {"backend": "npugraphs"},
    "npugraph_ex": {"backend": "npugraph_ex"},
    "dvm": {"options": {"npu_backend": "dvm"}},
    "inductor": {},
    "triton": {"options": {"npu_backend": "triton"}},
    "reduce-overhead": {"mode": "reduce-overhead"},
}
pytestmark = pytest.mark.emulator
REPLAYING = ("npugraphs", "npugraph_ex", "reduce-overhead")
on_each_level = pytest.mark.parametrize("backend", ["npugraph_ex", "inductor"])


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


@pytest.fixture
def launches(monkeypatch):
    seen = []
    monkeypatch.setattr(launcher, "observers", [seen.append])
    return seen


def compiled_with(backend, function, **settings):
    return torch.compile(function, fullgraph=True, **BACKENDS[backend], **settings)


@triton.jit
def axpy(x, y, a, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, a * tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


def add_to(y, x, a=2.0, kernel=axpy, **options):
    kernel[(triton.cdiv(x.numel(), 8),)](x, y, a, x.numel(), BLOCK=8, **options)
    return y


def numbers(*shape):
    return torch.randint(-9, 9, shape).float()


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_input_is_written_in_place_and_the_launch_is_replayed(backend, launches):
    def function(y, x):
        return add_to(y, x + 1, multibuffer=True, num_warps=2) * 3

    compiled = compiled_with(backend, function)
    pairs = [(numbers(20), numbers(20)) for _ in range(5)]
    on_device = [(y.npu(), x.npu()) for y, x in pairs]
    for (y, x), (npu_y, npu_x) in zip(pairs, on_device, strict=True):
        assert torch.equal(compiled(npu_y, npu_x).cpu(), (y + 2 * (x + 1)) * 3)
        assert torch.equal(npu_y.cpu(), y + 2 * (x + 1))
    launches = [launch for launch in launches if not launch.name.startswith("triton_fused")]
    assert len(launches) == (2 if backend in REPLAYING else 5)
    assert launches[0].options["multibuffer"] is True
    if backend != "aot_eager":
        assert launches[0].arguments[1].data_ptr() == on_device[0][0].data_ptr()


@on_each_level
def test_old_values_survive_and_views_follow_their_offset(backend):
    def function(y, x):
        before = y.clone()
        add_to(y[1], x)
        return before, add_to(y.clone()[0], x), add_to(x.clone(), x)

    compiled = compiled_with(backend, function)
    for start in (4, 0, 8, 8):
        base, x = numbers(48), numbers(20)
        npu_base, y = base.npu(), base[start : start + 40].view(2, 20)
        results = compiled(npu_base[start : start + 40].view(2, 20), x.npu())
        for result, expected in zip(results, (y, y[0] + 2 * x, 3 * x), strict=True):
            assert torch.equal(result.cpu(), expected)
        y[1] += 2 * x
        assert torch.equal(npu_base.cpu(), base)


@on_each_level
def test_one_layer_of_a_cache_is_written_in_place(backend, launches):
    def function(cache, x):
        add_to(cache[2], x)

    cache, x = numbers(4, 20), numbers(20)
    npu_cache = cache.npu()
    compiled_with(backend, function)(npu_cache, x.npu())
    cache[2] += 2 * x
    assert torch.equal(npu_cache.cpu(), cache)
    assert launches[0].arguments[1].data_ptr() == npu_cache[2].data_ptr()


@on_each_level
def test_a_tensor_that_is_passed_twice_is_copied_from_its_own_offset(backend):
    compiled = compiled_with(backend, lambda y: add_to(y, y) + 0)
    for start in (4, 0, 8, 8):
        base = numbers(28)
        npu_base = base.npu()
        result = compiled(npu_base[start : start + 20])
        base[start : start + 20] *= 3
        assert torch.equal(result.cpu(), base[start : start + 20])
        assert torch.equal(npu_base.cpu(), base)


@on_each_level
def test_inputs_that_begin_to_overlap_run_in_eager_mode(backend):
    compiled = compiled_with(backend, lambda y, x, z: add_to(y, x) + z)
    y, x, z = (torch.ones(20, device="npu") for _ in range(3))
    assert compiled(y, x, z).tolist() == [4] * 20
    with pytest.warns(UserWarning, match="eager"):
        assert compiled(y, x, y.view(20)).tolist() == [10] * 20


@triton.autotune(
    [triton.Config({"BLOCK": block, "multibuffer": True}) for block in (4, 8, 16)],
    key=["n"],
    restore_value=["y"],
)
@triton.heuristics({"DTYPE": lambda arguments: tl.float32})
@triton.jit
def tuned(x, y, a, n, unused, BLOCK: tl.constexpr, DTYPE: tl.constexpr):
    tl.static_assert(BLOCK >= 4)
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, a * tl.load(x + i, i < n).to(DTYPE) + tl.load(y + i, i < n), i < n)


@on_each_level
def test_autotuning_heuristics_and_dynamic_sizes(backend):
    halved = triton.heuristics({"a": lambda arguments: 0.5})(axpy)

    def function(y, x, a):
        n = x.numel()
        tuned[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, y, a, n, None)
        halved[(triton.cdiv(n, 8),)](x, y, n=n, BLOCK=8)

    compiled = compiled_with(backend, function, dynamic=True)
    for call, size in enumerate((20, 37, 37, 37, 5)):
        y, x = numbers(size), numbers(size)
        npu_y = y.npu()
        with torch.compiler.set_stance("fail_on_recompile" if call else "default"):
            compiled(npu_y, x.npu(), 2.0)
        assert torch.equal(npu_y.cpu(), y + 2.5 * x)


@on_each_level
def test_two_strided_views_of_one_tensor_are_written(backend):
    @triton.jit
    def kernel(q, k, grid, limit, MODE: tl.constexpr):
        i = tl.arange(0, 4)[:, None] * grid + tl.arange(0, 2)
        if MODE == "both":
            tl.store(q + i, -tl.load(q + i))
            tl.store(k + i, tl.minimum(3 * tl.load(k + i), limit))

    def function(z):
        kernel[(1,)](z[:, :2], z[:, 2:4], z.stride(0), float("inf"), "both")

    z = numbers(4, 5)
    compiled_with(backend, function)(npu_z := z.npu())
    assert torch.equal(npu_z.cpu(), z * torch.tensor([-1, -1, 3, 3, 1]))


def test_a_launch_after_a_graph_break_is_not_traced():
    from triton.tools.tensor_descriptor import TensorDescriptor  # Dynamo cannot trace it.

    @triton.jit
    def kernel(descriptor):
        descriptor.store([0, 0], descriptor.load([0, 0]) + 1)

    def function(x):
        kernel[(1,)](TensorDescriptor.from_tensor(x, [4, 8]))

    torch.compile(function, backend="npugraph_ex")(x := torch.zeros(4, 8, device="npu"))
    traced = [code().co_filename for code in torch._dynamo.convert_frame.input_codes.seen if code()]
    assert x.sum().item() == 32 and traced and not any("torch_npu/" in name for name in traced)


def test_a_write_through_a_descriptor_counts():
    @triton.jit
    def accumulate(y):
        descriptor = tl.make_tensor_descriptor(y, [2, 8], [8, 1], [2, 8])
        descriptor.atomic_add([0, 0], tl.full([2, 8], 2, tl.float32))

    def function(y):
        accumulate[(1,)](y)

    compiled_with("npugraph_ex", function)(y := torch.ones(16, device="npu"))
    assert y.tolist() == [3] * 16


@triton_op("npu_tests::doubled", mutates_args=())
def doubled(x: torch.Tensor) -> torch.Tensor:
    y = torch.zeros_like(x)
    wrap_triton(axpy)[(triton.cdiv(x.numel(), 8),)](x.contiguous(), y, 2.0, x.numel(), 8)
    return y


doubled.register_autograd(lambda context, gradient: doubled(gradient))


@pytest.mark.parametrize("backend", ["aot_eager", "npugraph_ex", "inductor"])
def test_a_triton_op_trains_under_autocast(backend):
    compiled = compiled_with(backend, lambda x: doubled(x * x).sum())
    for _ in range(3):
        x = numbers(20)
        npu_x = x.npu().requires_grad_()
        with torch.autocast("npu"):
            loss = compiled(npu_x)
        loss.backward()
        assert loss.item() == (2 * x * x).sum().item()
        assert torch.equal(npu_x.grad.cpu(), 4 * x)


@on_each_level
def test_no_cached_graph_refers_to_the_kernel_numbers_of_another_process(backend):
    table = torch._higher_order_ops.triton_kernel_wrap.kernel_side_table
    x = numbers(20)
    for others in ([], [tuned]):
        torch.compiler.reset()
        table.reset_table()
        for kernel in others:
            table.add_kernel(kernel)
        assert torch.equal(compiled_with(backend, lambda x: doubled(x))(x.npu()).cpu(), 2 * x)


def test_a_kernel_runs_on_the_device_of_its_tensors(run_python):
    def script():
        @triton.jit
        def increment(x):
            tl.store(x, tl.load(x) + 1)

        @torch.compile(backend="npugraph_ex", fullgraph=True)
        def function(x):
            increment[(1,)](x)

        x = torch.zeros(1, device="npu:1")
        for _ in range(3):
            function(x)
        assert (x.item(), torch.npu.current_device()) == (3, 0)

    run_python(script, NPU_EMU_DEVICES=2)

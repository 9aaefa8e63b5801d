"""A captured graph is replayed only for calls that it computes correctly."""

import math

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import torch_npu
from tests.compile.support import compiled_with, fresh_compiler, graphs  # noqa: F401
from tests.support import assert_matches

pytestmark = pytest.mark.filterwarnings("error:A compiled function is not replayed")
REPLAYING = ["npugraphs", "reduce-overhead"]


@pytest.mark.parametrize("backend", REPLAYING)
@pytest.mark.parametrize("is_static", [False, True])
def test_another_format_at_the_same_address(backend, is_static, monkeypatch):
    monkeypatch.setattr(torch.npu.config, "allow_internal_format", True)
    function, values = compiled_with(backend, lambda w: w + 1), torch.randn(32, 32)
    wrap = (lambda w: torch.nn.Parameter(w, False)) if is_static else (lambda w: w)
    source = values.npu()
    weight = wrap(source.clone())
    for _ in range(3):
        function(weight)
    address = weight.data_ptr()
    del weight
    casts = [torch_npu.npu_format_cast(source, torch_npu.Format.FRACTAL_NZ) for _ in range(64)]
    weight = wrap(next(cast for cast in casts if cast.data_ptr() == address))
    for _ in range(3):
        assert_matches(function(weight), values + 1, 0)


def before_the_view(x):
    return x[1:].as_strided((4,), (1,), 0) + 1


def beyond_the_view(x):
    return x.view(2, 2).T.as_strided((6,), (1,)) * 2


@pytest.mark.parametrize("backend", REPLAYING)
@pytest.mark.parametrize("function", [before_the_view, beyond_the_view])
def test_as_strided_reads_the_storage_outside_a_view(function, backend, graphs):
    compiled, storages = compiled_with(backend, function), torch.randn(3, 12)
    ours = [storage.npu() for storage in storages]
    for _ in range(3):
        for storage, on_device in zip(storages, ours, strict=True):
            for start in (4, 2):
                part = slice(start, start + 4)
                assert_matches(compiled(on_device[part]), function(storage.clone()[part]), 0)
    assert graphs["replay"] == 12


def test_conjugate_and_negative_views(graphs):
    def function(x):
        return x.conj(), x * 2, (x + 1).conj(), (x + 1).conj().imag

    compiled, kept = compiled_with("npugraphs", function), []
    for view in (torch.conj, torch._neg_view, torch.detach):
        for x in torch.randn(3, 4, dtype=torch.cfloat):
            kept.append(view(x.npu()))
            torch.testing.assert_close([y.cpu() for y in compiled(kept[-1])], function(view(x)))
    assert graphs["replay"] == 6


def test_a_negative_view_beside_another_input(graphs):
    compiled, kept = compiled_with("npugraphs", lambda x, y, z: x * y + z), []
    for x, y, z in torch.randn(4, 3, 2):
        kept.append((torch._neg_view(x.npu()), y.npu(), z.npu()))
        assert_matches(compiled(*kept[-1]), z - x * y)
    assert graphs["replay"] == 3


def test_host_scalars_that_compare_equal_get_separate_graphs(graphs):
    compiled, x = compiled_with("npugraphs", lambda x, s: 1 / (x * s)), torch.ones(1, device="npu")
    for value, want in ((0.0, "inf"), (-0.0, "-inf"), (math.nan, "nan")):
        assert [str(compiled(x, torch.tensor(value)).item()) for _ in range(3)] == [want] * 3
    assert graphs["replay"] == 6


def test_python_scalars_that_compare_equal_get_separate_graphs():
    x = torch.ones(1, dtype=torch.bool, device="npu")
    module = make_fx(lambda x, number: x * number, tracing_mode="symbolic")(x, 2)
    compiled = torch.npu.npugraph_ex.compile_fx(
        returning_a_tuple(module), options={"pattern_fusion_pass": False}
    )
    for number in (1, 1.0, True, 0.0, -0.0):
        for _ in range(3):
            assert repr(compiled(x, number)[0].item()) == repr((x.cpu() * number).item())


def returning_a_tuple(module):
    """AOTAutograd's graphs return a tuple."""
    output = module.graph.output_node()
    output.args = (output.args,)
    return module


def test_a_pinned_input_that_is_reused():
    compiled = compiled_with("npugraphs", lambda x: x.to("npu", non_blocking=True) + 1)
    kept = []
    for _ in range(4):
        kept.append(torch.ones(4).pin_memory())
        assert compiled(kept[-1]).tolist() == [2] * 4
        kept[-1].zero_()


def set_level(level):
    torch.npu.set_deterministic_level(level)


def set_cube_limit(count):
    if count:
        torch.npu.set_stream_limit(torch.npu.current_stream(), count)
    else:
        torch.npu.reset_stream_limit(torch.npu.current_stream())


def attribute(owner, name):
    return (lambda: getattr(owner, name)), (lambda value: setattr(owner, name, value))


SETTINGS = {
    "matmul's HF32": (*attribute(torch.npu.matmul, "allow_hf32"), False, True),
    "convolution's HF32": (*attribute(torch.npu.conv, "allow_hf32"), True, False),
    "math type": (
        *attribute(torch.npu.matmul, "cube_math_type"),
        None,
        torch.npu.CubeMathType.USE_FP16,
    ),
    "deterministic level": (torch_npu._C.deterministic_level, set_level, 1, 2),
    "core limit": (
        lambda: torch.npu.get_stream_limit(torch.npu.current_stream())["cube_core_num"],
        set_cube_limit,
        0,
        2,
    ),
}


@torch.library.custom_op("tests::read_setting", mutates_args=())
def read_setting(x: torch.Tensor, name: str) -> torch.Tensor:
    """Like a kernel, it reads the setting when it is launched."""
    return x + int(SETTINGS[name][0]() or 0)


read_setting.register_fake(lambda x, name: torch.empty_like(x))


@pytest.mark.parametrize("name", SETTINGS)
def test_changing_a_kernel_setting_captures_a_new_graph(name, graphs):
    compiled = compiled_with("npugraphs", lambda x: read_setting(x, name))
    read, write, usual, other = SETTINGS[name]
    x = torch.zeros(1, device="npu")
    try:
        for value in (usual, other):
            write(value)
            assert [compiled(x).item() for _ in range(3)] == [int(read() or 0)] * 3
    finally:
        write(usual)
        torch.npu.set_deterministic_level(0)
    assert graphs["replay"] == 4


def test_a_graphed_callable_takes_its_samples_in_another_order_or_view():
    values = torch.randn(2, 3, 3)
    a, b = (x.npu() for x in values)
    graphed = torch.npu.make_graphed_callables(lambda a, b: a - 2 * b, (a, b))
    assert_matches(graphed(b, a), values[1] - 2 * values[0])
    want = (a.T - 2 * b).cpu()
    assert_matches(graphed(a.T, b), want)

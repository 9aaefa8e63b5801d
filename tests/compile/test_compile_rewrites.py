"""npugraph_ex and torchair: graph rewrites, the disk cache, scopes and dumps."""

import copy
import json
import subprocess
import sys

import numpy
import pytest
import torch
import torch.nn.functional as F
import transformers as hf
from torch._dynamo.backends.common import aot_autograd
from transformers.models.llama.modeling_llama import rotate_half

import torch_npu
import torchair
from tests.compile.support import fresh_compiler, graphs, llama  # noqa: F401
from tests.scripts import script_source
from tests.support import assert_matches, on_npu


def rewritten(function, dynamic=None):
    """Return the compiled function, and a list that receives the operators in its graph."""
    called = []

    def record_operators(module, *details):
        targets = [node.target for node in module.graph.nodes if node.op == "call_function"]
        called.extend(target.__name__ for target in targets)

    options = {"post_grad_custom_post_pass": record_operators}
    return torch.compile(function, backend="npugraph_ex", dynamic=dynamic, options=options), called


def norm(x, gamma, power=2):
    wide = x.float()
    return gamma * (wide * torch.rsqrt(wide.pow(power).mean(-1, True) + 1e-5)).to(x.dtype)


def apply_rotary(x, cos, sin):
    x = x.transpose(1, 2)
    return (x * cos + rotate_half(x) * sin).transpose(1, 2).view(2, -1)


FORMULAS = {
    "norm": ("rms_norm", norm, [(3, 5, 16), (16,)]),
    "torch's norm": ("rms_norm", lambda x, g: F.rms_norm(x, (16,), g, 1e-5), [(3, 16), (16,)]),
    "a matrix of scales after the norm": ("rms_norm", norm, [(3, 16), (3, 16)]),
    "sum and norm": (
        "add_rms_norm",
        lambda x, y, g: (norm(z := x + y, g), z),
        [(3, 16), (3, 16), (16,)],
    ),
    "chunks": ("swiglu", lambda x: F.silu(x.chunk(2, -1)[0]) * x.chunk(2, -1)[1], [(3, 16)]),
    "slices": (
        "swiglu",
        lambda x: x[:, x.size(1) // 2 :] * F.silu(x[:, : x.size(1) // 2]),
        [(3, 16)],
    ),
    "rotary": ("rotary", apply_rotary, [(2, 5, 3, 16), (5, 16), (5, 16)]),
    "rotary that CANN refuses": ("rotary", apply_rotary, [(2, 5, 3, 1040), (5, 1040), (5, 1040)]),
    "bias": ("addmm.default", lambda x, w, b: x @ w + b, [(3, 4), (4, 5), (5,)]),
    "bias and relu": ("_add_relu.Tensor", lambda x, b: (x + b).relu(), [(3, 4), (4,)]),
}
LOOKALIKES = {
    "another power": ("rms_norm", lambda x, g: norm(x, g, 4), [(3, 16), (16,)]),
    "swapped halves": ("swiglu", lambda x: F.silu(x[:, 8:]) * x[:, :8], [(3, 16)]),
    "no sign": (
        "rotary",
        lambda x, c: x * c + torch.cat([x[..., 8:], x[..., :8]], -1) * c,
        [(2, 3, 16)] * 2,
    ),
    "a scaled bias": ("_add_relu.Tensor", lambda x, b: x.add(b, alpha=2).relu(), [(3, 4), (4,)]),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("name", FORMULAS | LOOKALIKES)
def test_rewrite(name, dtype):
    fused, function, shapes = (FORMULAS | LOOKALIKES)[name]
    compiled, called = rewritten(function)
    for _ in range(3):
        inputs = [torch.randn(shape, dtype=dtype) for shape in shapes]
        assert_matches(compiled(*on_npu(inputs)), function(*inputs))
    assert (fused in called) == (name in FORMULAS), called


@torch.no_grad()
def test_decoding_with_a_static_cache(graphs):
    reference = llama().eval()
    model = copy.deepcopy(reference).npu()
    compiled, called = rewritten(model)
    caches = [hf.StaticCache(reference.config, max_cache_len=16) for _ in range(2)]
    for step in range(6):
        tokens = torch.randint(64, (1, 1 if step else 4))
        got = (compiled if step else model)(tokens.npu(), past_key_values=caches[0]).logits
        assert_matches(got, reference(tokens, past_key_values=caches[1]).logits)
    assert {"rms_norm", "add_rms_norm", "rotary"} <= set(called)
    assert graphs["replay"] == 4


def test_an_operator_that_mutates_its_input(graphs):
    def update_cache(cache, indices, values):
        torch_npu.npu_scatter_nd_update_(cache, indices, values + 1)

    compiled, cache = rewritten(update_cache)[0], torch.zeros(4, 2, device="npu")
    for row in range(4):
        compiled(cache, torch.tensor([[row]]).npu(), torch.full((1, 2), float(row)).npu())
    assert cache.tolist() == [[1, 1], [2, 2], [3, 3], [4, 4]]
    assert graphs["replay"] == 3


def test_a_user_defined_replacement(monkeypatch):
    from torch_npu._compiler import program

    monkeypatch.setattr(program, "users_patterns", type(program.users_patterns)())
    x = torch.randn(4)
    torchair.register_replacement(lambda x: x.sin() / x.cos(), lambda x: x.tan(), [x.npu()])
    compiled, called = rewritten(lambda x: x.sin() / x.cos())
    assert_matches(compiled(x.npu()), x.tan())
    assert called == ["tan.default"]


def compile_with_cache():
    import json
    import os
    import signal
    import sys

    import torch

    if sys.argv[1] == "die":
        os.rename = os.replace = lambda *paths: os.kill(os.getpid(), signal.SIGKILL)
    function = torch.npu.npugraph_ex.inference.cache_compile(
        lambda x: (x + 1).relu(), cache_dir="cache"
    )
    x = torch.arange(-3.0, 3.0, device="npu")
    assert all(function(x).tolist() == [0, 0, 0, 1, 2, 3] for _ in range(3))
    print(json.dumps(torch._dynamo.utils.counters["aot_autograd"]))


def test_the_cache_survives_killed_and_concurrent_writers(tmp_path):
    def start(mode="live"):
        command = [sys.executable, "-c", script_source(compile_with_cache), mode]
        return subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE)

    def hits(process):
        output = process.communicate()[0]
        assert process.returncode == 0
        return json.loads(output).get("autograd_cache_hit", 0)

    assert start("die").wait() == -9
    assert list(tmp_path.glob("cache/aotautograd/*/.*.tmp"))
    assert min(map(hits, [start(), start()])) == 0
    for entry in tmp_path.glob("cache/aotautograd/*/[!.]*"):
        entry.with_name("0torn").write_bytes(entry.read_bytes()[:100])
    assert hits(start()) == 1


def with_torchair(function, config):
    return torch.compile(function, backend=torchair.get_npu_backend(compiler_config=config))


def scoped(x):
    y = x + 1
    with torchair.scope.data_dump():
        z = y.sin()
    return z * 2


@pytest.mark.parametrize(("layers", "dumped"), [("", ["sin"]), ("Mul", ["mul", "sin"])])
def test_dumps_of_a_range(layers, dumped, tmp_path):
    config, x = torchair.CompilerConfig(), torch.randn(3)
    config.dump_config.enable_dump, config.dump_config.dump_path = True, str(tmp_path)
    config.dump_config.dump_mode, config.dump_config.dump_step = "output", "1-2"
    config.dump_config.dump_layer = layers
    function = with_torchair(scoped, config)
    for step in range(4):
        assert_matches(function((x + step).npu()), scoped(x + step))
    files = sorted(tmp_path.rglob("*.npy"))
    found = [(file.parent.name, file.name.partition("-")[0]) for file in files]
    assert found == [(step, name) for step in "12" for name in dumped]
    numpy.testing.assert_allclose(numpy.load(files[-1]), (x + 3).sin(), atol=1e-6)


@pytest.mark.parametrize("compiler", [torchair.get_compiler(), torch.npu.npugraph_ex.compile_fx])
@pytest.mark.filterwarnings("ignore:Your compiler for AOTAutograd")
def test_a_user_defined_backend(compiler, graphs):
    function = torch.compile(lambda x: x + 1, backend=aot_autograd(fw_compiler=compiler))
    assert [function(torch.ones(1, device="npu")).item() for _ in range(3)] == [2] * 3
    assert graphs["replay"] == 2


def test_settings_hold_within_their_scope():
    seen = []

    @torch.library.custom_op("tests::note_limit", mutates_args=())
    def note_limit(x: torch.Tensor) -> torch.Tensor:
        seen.append(torch.npu.get_stream_limit(torch.npu.current_stream())["cube_core_num"])
        seen.append(torch.are_deterministic_algorithms_enabled())
        return x.clone()

    def limited(x):
        with torchair.scope.limit_core_num(2, 4), torch.npu.npugraph_ex.scope.deterministic(1):
            x = note_limit(x)
        return note_limit(x)

    note_limit.register_fake(torch.empty_like)
    with_torchair(limited, None)(torch.ones(1, device="npu"))
    assert seen == [2, True, torch.npu.get_device_properties().cube_core_num, False]


@pytest.mark.emulator
def test_the_aclnn_calls_of_a_rewritten_graph(run_python, tmp_path):
    def script():
        import torchair

        def function(x, gamma):
            with torchair.scope.super_kernel("gate"):
                y = (x * 2 + 1).sigmoid() * x
            return torch.nn.functional.rms_norm(y + x, (4,), gamma, 1e-5).neg()

        x, gamma = torch.randn(3, 4), torch.randn(4)
        got = torch.compile(function, backend=torchair.get_npu_backend())(x.npu(), gamma.npu())
        torch.testing.assert_close(got.cpu(), function(x, gamma))

    run_python(script, NPU_EMU_TRACE=tmp_path / "trace")
    calls = [json.loads(line)["call"] for line in (tmp_path / "trace").open()]
    planned = [call.removesuffix("GetWorkspaceSize") for call in calls if "GetWorkspace" in call]
    assert planned == ["npuEmuRunBytecode", "aclnnAddRmsNorm", "aclnnNeg"]


def test_options_that_need_the_graph_engine_are_refused_by_name():
    config = torchair.CompilerConfig()
    config.experimental_config.tiling_schedule_optimize = False
    with pytest.raises(NotImplementedError, match=r"experimental_config\.tiling_schedule_optimize"):
        config.experimental_config.tiling_schedule_optimize = True
    with pytest.raises(AttributeError, match=r"no option debug\.run_eager"):
        config.debug.run_eager = True
    with pytest.raises(ValueError, match="mode takes one of"):
        config.mode = "fast"
    with pytest.raises(AttributeError, match="dynamo_export is not offered"):
        torchair.dynamo_export()


def test_an_operator_with_a_converter_runs_its_own_kernel():
    @torchair.register_fx_node_ge_converter(torch.ops.npu.npu_swiglu.default)
    def convert(x: torchair.ge.Tensor, meta_outputs: torchair.ge.TensorSpec = None):
        raise AssertionError

    x = torch.randn(2, 8)
    compiled = torch.compile(
        lambda x: torch.ops.npu.npu_swiglu(x), backend=torchair.get_npu_backend()
    )
    with pytest.warns(UserWarning, match="converter of npu.npu_swiglu.default needs"):
        assert_matches(compiled(x.npu()), F.silu(x[:, :4]) * x[:, 4:])
    with pytest.raises(NotImplementedError, match="Tensor is not offered"):
        torchair.ge.Tensor()
    with pytest.raises(AttributeError, match="Const is not offered"):
        torchair.ge.Const(0)

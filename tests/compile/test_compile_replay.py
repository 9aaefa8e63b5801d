"""The backends that capture and replay graphs."""

import copy
import random

import pytest
import torch

from tests.compile.support import fresh_compiler, graphs, llama, loss_and_gradients  # noqa: F401
from tests.support import assert_matches

pytestmark = pytest.mark.filterwarnings("error:A compiled function is not replayed")


def replayed(function, dynamic=None, **options):
    return torch.compile(function, backend="npugraphs", dynamic=dynamic, options=options)


@pytest.mark.parametrize(
    "settings",
    [
        {"backend": "npugraphs"},
        {"backend": "npugraph_ex"},
        {"mode": "reduce-overhead"},
    ],
    ids=str,
)
def test_a_llama_trains_as_on_the_cpu(settings, graphs):
    reference = llama()
    model = copy.deepcopy(reference).npu()
    compiled = torch.compile(model, fullgraph=True, **settings)
    for _ in range(4):
        tokens = torch.randint(64, (2, 8))
        got = loss_and_gradients(model, compiled, tokens.npu())
        assert_matches(got, loss_and_gradients(reference, reference, tokens))
        for trained in (model, reference):
            torch.optim.SGD(trained.parameters(), 0.1).step()
    assert graphs["replay"] == 2 * 3


def test_each_shape_has_a_graph_and_all_share_a_pool(graphs):
    function = replayed(lambda x: ((x + 1).sin() * 2).sum(-1), dynamic=True)
    inputs = [torch.randn(rows, 1 << 16) for rows in range(17, 7, -1)]
    torch.npu.empty_cache()
    before = torch.npu.memory_reserved()
    kept = [(function(x.npu()), x) for _ in range(3) for x in inputs]
    for got, x in kept:
        assert_matches(got, ((x + 1).sin() * 2).sum(-1), 1e-3)
    assert graphs["replay"] == 20
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == 1
    torch.npu.empty_cache()
    assert torch.npu.memory_reserved() - before <= 44 << 20  # ten pools would take 200 MiB


def aliasing(x, y, step):
    x[0].add_(y[1] * step)
    z = x * y
    y.mul_(0.5)
    return z, z[1:].T, z.view(torch.int32), x[:, 1], y, z.sum().expand(2), step + 1


@pytest.mark.parametrize("seed", range(4))
def test_mutated_inputs_at_changing_addresses(seed, graphs):
    draw, function = random.Random(seed), replayed(aliasing)
    pairs = [(x, x.npu()) for x in (torch.randint(8, (3, 4)).float() for _ in range(4))]
    for _ in range(16):
        (x, our_x), (y, our_y) = draw.sample(pairs, 2)
        step = draw.choice([2, 3])
        got = function(our_x, our_y, step)
        assert_matches(got, aliasing(x, y, step), 0)
        assert got[4] is our_y and got[1].data_ptr() == got[0][1].data_ptr()
        for host, device in pairs:
            assert_matches(device, host, 0)
    assert graphs["replay"] >= 12


def test_broadcast_and_strided_inputs_and_host_scalars():
    function = replayed(lambda x, y, scale: (x + y) * scale + scale.to(x.device))
    kept = []
    for step in range(6):
        x, y, scale = torch.randn(4), torch.randn(3, 9), torch.tensor(step // 3 + 2.0)
        kept.append((x.npu().expand(3, 4), y.npu()[:, 1::2]))
        assert_matches(function(*kept[-1], scale), (x + y[:, 1::2]) * scale + scale)


def test_two_forward_passes_before_their_backward_passes():
    weight = torch.randn(4, 4, requires_grad=True)
    ours = torch.nn.Parameter(weight.detach().npu())
    function = replayed(lambda x, w: (x @ w).tanh().sum())
    for _ in range(4):
        a, b = torch.randn(2, 3, 4)
        (function(a.npu(), ours) * function(b.npu(), ours)).backward()
        ((a @ weight).tanh().sum() * (b @ weight).tanh().sum()).backward()
        assert_matches(ours.grad, weight.grad)


def test_layers_that_share_their_code_keep_their_weights(graphs):
    layers, x = [torch.nn.Linear(4, 4) for _ in range(3)], torch.randn(2, 4)
    compiled = [replayed(copy.deepcopy(layer).npu()) for layer in layers]
    for _ in range(3):
        assert_matches([run(x.npu()) for run in compiled], [layer(x) for layer in layers])
    assert graphs["replay"] == 6


def test_running_statistics():
    reference = torch.nn.BatchNorm1d(3)
    norm = copy.deepcopy(reference).npu()
    compiled = replayed(norm)
    for x in torch.randn(4, 5, 3):
        assert_matches(compiled(x.npu()), reference(x))
    assert_matches(list(norm.buffers()), list(reference.buffers()))


def test_in_and_out_of_inference_mode():
    function = replayed(lambda x: x.mul_(2) + 1)
    for mode in (True, False):
        with torch.inference_mode(mode):
            inputs = [torch.ones(1, device="npu") for _ in range(3)]
            assert [(function(x).item(), x.item()) for x in inputs] == [(3, 2)] * 3


def test_each_replay_draws_new_random_numbers():
    function, x = replayed(lambda x: torch.dropout(x, 0.5, True)), torch.ones(256, device="npu")
    assert len({tuple(function(x).tolist()) for _ in range(5)}) == 5


def test_a_compiled_function_inside_a_user_capture():
    function, x = replayed(lambda x: x * 2), torch.ones(2, device="npu")
    for _ in range(3):
        function(x)
    with torch.npu.graph(graph := torch.npu.NPUGraph()):
        y = function(x)
    x.fill_(4)
    graph.replay()
    assert y.tolist() == [8, 8]


@pytest.mark.falls_back
@pytest.mark.filterwarnings("ignore:.*CPU")
@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x.cpu() + 1, "result on the CPU"),
        (torch.linalg.eigvals, "not allowed while"),
    ],
)
def test_what_cannot_be_captured_says_why_and_runs(function, reason):
    compiled, x = replayed(lambda x: function(x)), torch.randn(3, 3)
    with pytest.warns(UserWarning, match=f"not replayed at all: .*{reason}"):
        results = [compiled(x.npu()) for _ in range(3)]
    torch.testing.assert_close([result.cpu() for result in results], [function(x)] * 3)


def test_the_capture_limit(graphs):
    function = replayed(lambda x: x + 1, dynamic=True, capture_limit=2)
    with pytest.warns(UserWarning, match="has 2 graphs already"):
        for size in (2, 2, 3, 3, 4, 4):
            assert function(torch.ones(size, device="npu")).tolist() == [2] * size
    assert graphs["replay"] == 2


@pytest.mark.parametrize(("option", "captures"), [("force_eager", 0), ("force_recapture", 3)])
def test_force_eager_and_force_recapture(option, captures, graphs):
    function, x = replayed(lambda x: x + 1, **{option: True}), torch.ones(1, device="npu")
    assert [function(x).item() for _ in range(4)] == [2] * 4
    assert graphs["capture"] == captures


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"static_kernel_compile": True}, "static_kernel_compile needs Huawei"),
        ({"force_eagre": True}, "no option 'force_eagre'"),
        ({"capture_limit": "3"}, "capture_limit takes a int"),
        ({"capture_error_mode": "lax"}, "takes global, thread_local"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(RuntimeError, match=message):
        replayed(lambda x: x + 1, **options)(torch.ones(1, device="npu"))

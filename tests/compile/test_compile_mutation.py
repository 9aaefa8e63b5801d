"""Compiled functions that mutate their inputs, against eager mode on the CPU."""

import copy
import random

import pytest
import torch

import torch_npu
from tests.compile.support import BACKENDS, compiled_with, fresh_compiler  # noqa: F401
from tests.support import assert_matches


def swap(a, b, i):
    old = a.clone()
    a.copy_(b)
    b.copy_(old)


def rotate_rows(a, b, i):
    first = a[0].clone()
    a[0] = b[1]
    b[1] = first


def snapshot_of_a_view(a, b, i):
    old = a.clone()[1:].clone()
    a.add_(1)
    return old


def identical_clones(a, b, i):
    total = a + b
    return total.clone(), total.clone(), a.clone().T.clone()


def snapshot_after_a_write(a, b, i):
    a[i] = b[:2]
    return a.clone()


def update_of_a_copy(a, b, i):
    updated = a.index_put((i,), b[:2])
    a.copy_(b)
    b.copy_(updated)


def shift(a, b, i):
    a[1:] = a[:-1].clone()
    b[i] = b[:2].clone()


def transpose_an_update(a, b, i):
    a.copy_(a.index_put((i,), b[:2]).T)


def nested_views(a, b, i):
    before = a[1:3, 0] * 2
    a[1:3][:, 0] = b[0, :2]
    b[2][i] = before
    a.diagonal().zero_()
    return before


MUTATING_FUNCTIONS = [
    swap,
    rotate_rows,
    snapshot_of_a_view,
    identical_clones,
    snapshot_after_a_write,
    update_of_a_copy,
    shift,
    transpose_an_update,
    nested_views,
]


def run_and_mutate_outputs(function, inputs):
    """Return the inputs and outputs after mutating each output, which exposes any aliasing."""
    results = function(*inputs)
    results = [] if results is None else [results] if torch.is_tensor(results) else results
    for number, result in enumerate(results, 1):
        result.add_(100 * number)
    return [*inputs, *results]


def check_mutation(function, backend):
    compiled, kept = compiled_with(backend, function), []
    for _ in range(4):
        inputs = [*torch.randint(50, (2, 4, 4)).float().unbind(), torch.randperm(4)[:2]]
        kept.append(run_and_mutate_outputs(compiled, [x.npu() for x in inputs]))
        assert_matches(kept[-1], run_and_mutate_outputs(function, inputs), 0)


@pytest.mark.parametrize("backend", ["npugraph_ex", "inductor"])
@pytest.mark.parametrize("function", MUTATING_FUNCTIONS)
def test_writes_and_snapshots(function, backend):
    check_mutation(function, backend)


@pytest.mark.parametrize("backend", ["npugraphs", "torchair", "dvm"])
def test_a_swap_under_the_other_backends(backend):
    check_mutation(swap, backend)


@pytest.mark.filterwarnings("ignore:A compiled function is not replayed")
@pytest.mark.parametrize("backend", ["npugraph_ex", "inductor"])
def test_writes_at_dynamic_positions(backend):
    def function(cache, values, start, where):
        cache[1][start : start + len(values)] = values
        cache[:, start - 1] = 0
        row = where.item()
        torch._check(row >= 0)
        torch._check(row < cache.shape[1])
        cache[0].select(0, row).copy_(values[0] * 2)

    compiled = compiled_with(backend, function, dynamic=True, fullgraph=True)
    for rows, count, start in [(9, 2, 3), (11, 4, 5), (11, 4, 5), (12, 3, 2)]:
        cache, values, where = torch.randn(2, rows, 5), torch.randn(count, 5), torch.tensor(count)
        compiled(ours := cache.npu(), values.npu(), start, where.npu())
        function(cache, values, start, where)
        assert_matches(ours, cache, 0)


STEPS = [
    "{new} = {x}.clone()",
    "{new} = {x}.clone()",
    "{new} = {x}.T",
    "{new} = {x} + {y}",
    "{new} = {x}.index_put((i,), {y}[:2])",
    "{new} = torch.slice_scatter({x}, {y}[2:], 0, 1, 3)",
    "{x}.copy_({y}.clone())",
    "{x}[i] = {y}[1:3].clone()",
    "{x}[1:, 2] = {y}[0, :3].clone()",
    "{x}[1][i] = {y}[0, :2].clone()",
    "{x}[:2].add_(1)",
    "{x}.index_copy_(0, i, {y}[1:3].clone())",
    "{new} = {x}.index_copy(0, i, {y}[:2])",
]


@pytest.mark.parametrize("seed", range(12))
def test_random_copies_and_writes(seed):
    draw, names, lines = random.Random(seed), ["a", "b"], []
    for step in range(10):
        template, new = draw.choice(STEPS), f"v{step}"
        lines.append(template.format(new=new, x=draw.choice(names), y=draw.choice(names)))
        names += [new] * ("{new}" in template)
    returned = "".join(f"{name}, " for name in names[2:] if draw.random() < 0.4)
    space = {"torch": torch}
    exec(f"def program(a, b, i): {'; '.join(lines)}; return ({returned})", space)
    check_mutation(space["program"], "npugraph_ex")


def by_index(cache, indices, values):
    cache[indices, 0] = values


def by_index_copy(cache, indices, values):
    cache.index_copy_(1, indices, values.expand(2, 2, 8))


def through_a_view(cache, indices, values):
    cache.view(-1, 8)[indices] = values


def into_a_layer(cache, indices, values):
    cache[1][indices] = values
    cache[0, 2:4] = values
    return cache[1].sum()


def with_a_fused_operator(cache, indices, values):
    torch_npu.npu_scatter_nd_update_(cache.view(-1, 8), indices[:, None], values)


@pytest.mark.parametrize("backend", ["npugraph_ex", "inductor"])
@pytest.mark.parametrize(
    "write", [by_index, by_index_copy, through_a_view, into_a_layer, with_a_fused_operator]
)
def test_a_kv_cache_is_updated_without_a_copy(write, backend):
    # The cache is far larger than the 16 MiB of workspace that CANN's indexing takes.
    cache, indices = torch.zeros(2, 1 << 21, 8, device="npu"), torch.tensor([1, 0]).npu()
    want, values = cache.clone(), torch.randn(2, 8).npu()
    write(want, indices, values)
    torch.npu.reset_peak_memory_stats()
    before = torch.npu.memory_allocated()
    compiled_with(backend, write)(cache, indices, values)
    assert torch.npu.max_memory_allocated() - before < cache.nbytes // 4
    assert torch.equal(cache, want)


@pytest.mark.parametrize("backend", ["npugraphs", "inductor"])
def test_a_backward_pass_sees_the_value_before_a_write(backend):
    def function(weight, state):
        loss = (weight * state.clone()).sin().sum()
        state.mul_(2)
        return loss

    compiled, found = compiled_with(backend, function), []
    for run, device in ((compiled, "npu"), (function, "cpu")):
        weight, state = torch.ones(3, device=device).requires_grad_(), torch.ones(3, device=device)
        for _ in range(3):
            run(weight, state).backward()
        found.append([weight.grad, state])
    assert_matches(*found)


@pytest.mark.parametrize("backend", ["npugraphs", "inductor"])
def test_a_write_to_an_input_that_needs_gradients(backend):
    def function(x):
        return (x * 2).sin().sum() + x.sin_().sum()

    found = []
    for run, device in ((compiled_with(backend, function), "npu"), (function, "cpu")):
        weight = torch.ones(3, device=device, requires_grad=True)
        run(x := weight * 1).backward()
        found.append([weight.grad, x])
    assert_matches(*found)


@pytest.mark.filterwarnings("ignore:A compiled function writes to inputs that overlap")
@pytest.mark.parametrize("backend", ["npugraphs", "inductor"])
@pytest.mark.parametrize("starts", [(4, 1, 2, 0), (1, 2, 4, 1)])
def test_inputs_that_overlap_only_in_later_calls(starts, backend):
    def function(a, b):
        a.add_(1)
        return b * 2

    # The second round may find the first one's entry in the cache.
    for order in (starts, starts[1:]):
        torch.compiler.reset()
        compiled = compiled_with(backend, function)
        for start in [start for start in order for _ in range(3)]:
            x, ours = torch.arange(8.0), torch.arange(8.0).npu()
            got = compiled(ours[:4], ours[start : start + 4])
            assert_matches([got, ours], [function(x[:4], x[start : start + 4]), x], 0)


@pytest.mark.filterwarnings("error:A compiled function")
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_inputs_that_are_only_read_may_overlap_in_any_way(mode):
    compiled = compiled_with("npugraphs", lambda a, b, total: total.add_(a * b))
    with mode():
        x, total = torch.ones(8, device="npu").mul_(2), torch.zeros(4, device="npu")
        for start in (4, 1, 2, 0):
            compiled(x[:4], x[start : start + 4], total)
    assert total.tolist() == [16] * 4


def add_in_place(a):
    a += 1


def assign(a):
    a[1:] = -1


@pytest.mark.filterwarnings("ignore:A compiled function writes to inputs that overlap")
@pytest.mark.parametrize(
    "write",
    [
        add_in_place,
        assign,
        lambda a: torch.neg(a, out=a),
        lambda a: torch._foreach_mul_([a.view(2, 2)], 3),
        lambda a: torch.nn.functional.hardtanh(a, inplace=True),
        lambda a: increment(a),
    ],
)
@torch.inference_mode()
def test_each_form_of_write_to_overlapping_inference_tensors(write):
    def function(a, b):
        write(a)
        return b * 2

    compiled = compiled_with("npugraphs", function)
    for start in (4, 1):
        x, ours = torch.arange(8.0), torch.arange(8.0).npu()
        got = compiled(ours[:4], ours[start : start + 4])
        assert_matches([got, ours], [function(x[:4], x[start : start + 4]), x], 0)


OPTIMIZERS = {
    "SGD": (torch.optim.SGD, {"momentum": 0.9, "weight_decay": 0.1}),
    "Adam": (torch.optim.Adam, {"amsgrad": True}),
    "AdamW": (torch.optim.AdamW, {}),
}


@pytest.mark.filterwarnings("ignore:A compiled function is not replayed")
@pytest.mark.parametrize(
    ("name", "form", "backend"),
    [(name, form, "npugraph_ex") for name in OPTIMIZERS for form in ("foreach", "single", "fused")]
    + [("AdamW", "foreach", backend) for backend in BACKENDS if backend != "npugraph_ex"]
    + [("SGD", "foreach", "inductor"), ("Adam", "single", "inductor")],
)
def test_an_optimizers_step(name, form, backend):
    kind, settings = OPTIMIZERS[name]
    reference = torch.nn.Linear(3, 2)
    model = copy.deepcopy(reference).npu()
    chosen = {"fused": True} if form == "fused" else {"foreach": form == "foreach"}
    ours = compiled_with(backend, kind(model.parameters(), 0.1, **settings, **chosen).step)
    theirs = kind(reference.parameters(), 0.1, **settings).step
    for _ in range(5):
        for weight, wanted in zip(model.parameters(), reference.parameters(), strict=True):
            wanted.grad = torch.randn_like(wanted)
            weight.grad = wanted.grad.npu()
        ours()
        theirs()
        assert_matches(list(model.parameters()), list(reference.parameters()))


@torch.library.custom_op("tests::increment", mutates_args=["x"])
def increment(x: torch.Tensor) -> None:
    x.add_(1)


def custom_write_to_a_view(x):
    increment(x.view(2, 4)[:, 1:].T)


def custom_write_beside_the_old_value(x):
    old = x.clone()
    increment(x.view(2, 4)[:, 1:].T)
    return old * x


def strided_write(x):
    x.as_strided((2, 2), (4, 1)).mul_(3)
    return x.view(2, 4).diagonal(1) + x.unfold(0, 2, 2)[1]


@pytest.mark.parametrize("backend", ["npugraph_ex", "inductor"])
@pytest.mark.parametrize("rows", [(0, 2, 1), (2, 0, 1)])
@pytest.mark.parametrize(
    "function", [custom_write_to_a_view, custom_write_beside_the_old_value, strided_write]
)
def test_an_input_at_another_storage_offset(function, rows, backend):
    compiled, table = compiled_with(backend, function), torch.arange(24.0).view(3, 8)
    ours = table.npu()
    for row in rows * 3:
        assert_matches([compiled(ours[row]), ours], [function(table[row]), table], 0)

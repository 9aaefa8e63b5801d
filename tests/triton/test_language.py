"""Triton's language against the CPU, in the quick build and in the optimized one."""

import re
import runpy

import numpy as np
import pytest
import torch
import triton
import triton.language as tl

from torch_npu._triton import building
from torch_npu._triton.translate import translate

pytestmark = [pytest.mark.emulator, pytest.mark.filterwarnings("ignore:tl.make_block_ptr")]
close = torch.testing.assert_close


@pytest.fixture(autouse=True, params=["quick", "optimized"])
def _both_builds(request, monkeypatch):
    if request.param == "optimized":
        original = building.Kernel.address
        monkeypatch.setattr(building.Kernel, "address", lambda self, work: original(self, 2**62))


def run(kernel, *arguments, grid=(1,), **constants):
    """Launch on copies of the CPU tensors, and copy them back."""
    moved = [x.npu() if torch.is_tensor(x) else x for x in arguments]
    kernel[grid](*moved, **constants)
    for host, device in zip(arguments, moved, strict=True):
        if torch.is_tensor(host):
            host.copy_(device)


@triton.jit
def _integers(a_ptr, b_ptr, out, N: tl.constexpr):
    i = tl.arange(0, N)
    a, b = tl.load(a_ptr + i), tl.load(b_ptr + i)
    count = b & 7
    results = (a + b, a * b, a // b, a % b, a << count, a >> count, tl.maximum(a, b), a < b, ~a)
    for k in tl.static_range(9):
        tl.store(out + k * N + i, results[k])


@pytest.mark.parametrize("name", ["int8", "uint8", "int32", "uint64"])
def test_integers_wrap_around_and_divide_towards_zero(name):
    limits, random = np.iinfo(name), np.random.default_rng(0)
    a, b = random.integers(limits.min, limits.max, (2, 64), name, endpoint=True)
    a[:2], b[:2] = limits.min, (limits.max, -1 if limits.min else 1)
    b[b == 0] = 3
    out = torch.from_numpy(np.zeros((9, 64), name))
    run(_integers, torch.from_numpy(a), torch.from_numpy(b), out, 64)

    def expected(x, y):
        quotient = abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)
        exact = [x + y, x * y, quotient, x - quotient * y, x << (y & 7), x >> (y & 7)]
        exact += [max(x, y), x < y, ~x]
        return [(value - limits.min) % 2**limits.bits + limits.min for value in exact]

    assert out.T.tolist() == list(map(expected, a.tolist(), b.tolist()))


@triton.jit
def _divide_masked(a, b, out, n):
    i = tl.arange(0, 16)
    tl.store(out + i, tl.load(a + i, i < n) // tl.load(b + i, i < n, other=0), i < n)


def test_a_lane_that_is_masked_off_may_divide_by_zero():
    out = torch.zeros(5, dtype=torch.int32)
    run(_divide_masked, torch.arange(5).int() * 7, torch.full((5,), 2).int(), out, 5)
    assert out.tolist() == [0, 3, 7, 10, 14]


@triton.jit
def _floats(a_ptr, b_ptr, out, N: tl.constexpr):
    i = tl.arange(0, N)
    a, b = tl.load(a_ptr + i), tl.load(b_ptr + i)
    results = (
        a * b + a,
        tl.maximum(a, b),
        tl.minimum(a, b, propagate_nan=tl.PropagateNan.ALL),
        tl.where(a != b, a, 2),
        a >= b,
        tl.abs(a),
    )
    for k in tl.static_range(6):
        tl.store(out + k * N + i, results[k])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_floats_round_where_a_card_does(dtype):
    a, b = torch.randn(2, 64).to(dtype)
    a[:4], b[2:6], a[8], a[9] = torch.nan, torch.nan, b[8], -torch.inf
    out = torch.empty(6, 64, dtype=dtype)
    run(_floats, a, b, out, 64)
    fused = (a.float() * b + a).to(dtype) if dtype == torch.bfloat16 else a * b + a
    expected = [fused, a.fmax(b), a.minimum(b), a.where(a != b, 2), (a >= b).to(dtype), a.abs()]
    close(out, torch.stack(expected), rtol=0, atol=0, equal_nan=True)


@triton.jit
def _copy_pattern(source, out, mask_ptr, start, row_step, column_step, period, shift):
    rows, columns = tl.arange(0, 8)[:, None], tl.arange(0, 16)[None, :]
    mask = tl.load(mask_ptr + rows * 16 + columns)
    offsets = start + rows * row_step + (columns + shift) % period * column_step
    tl.store(out + rows * 16 + columns, tl.load(source + offsets, mask, other=-1.0))
    straight = start + rows * row_step + columns * column_step
    tl.store(out + 128 + rows * 16 + columns, tl.load(source + straight, mask, other=-1.0))
    tl.store(out + 256 + columns * 8 + rows, tl.load(source + start + rows * columns), mask)


def test_any_spacing_and_mask_reads_the_right_elements():
    source, rows, columns = torch.randn(4096), torch.arange(8)[:, None], torch.arange(16)
    kernel = triton.jit(_copy_pattern.fn, do_not_specialize=range(3, 8))
    for _ in range(200):
        row_step, column_step = torch.randint(-4, 5, (2,)).mul(torch.tensor([40, 1])).tolist()
        period, shift = int(torch.randint(1, 32, ())), int(torch.randint(8, ()))
        mask = torch.rand(8, 16) < torch.tensor([0, 0.5, 1, 1])[torch.randint(4, (8, 1))]
        out = torch.zeros(3, 8, 16)
        run(kernel, source, out, mask, 2048, row_step, column_step, period, shift)
        base = 2048 + rows * row_step
        close(out[0], source[base + (columns + shift) % period * column_step].where(mask, -1))
        close(out[1], source[base + columns * column_step].where(mask, -1))
        close(out[2].view(16, 8).T, source[2048 + rows * columns].where(mask, 0))


@triton.jit
def _matmul(a, b, c, m, n, k, BLOCK: tl.constexpr):
    row, column, lanes = tl.program_id(0) * BLOCK, tl.program_id(1) * BLOCK, tl.arange(0, BLOCK)
    left = tl.make_block_ptr(a, (m, k), (k, 1), (row, 0), (BLOCK, BLOCK), (1, 0))
    right = b + lanes[:, None] + (column + lanes)[None, :] % n * k
    total = tl.zeros((BLOCK, BLOCK), c.dtype.element_ty)
    for done in range(0, k, BLOCK):
        x = tl.load(left, boundary_check=(0, 1), padding_option="zero")
        y = tl.load(right, lanes[:, None] < k - done, other=0)
        total = tl.dot(x, y, total, out_dtype=total.dtype)
        left, right = tl.advance(left, (0, BLOCK)), right + BLOCK
    out = tl.make_block_ptr(c, (m, n), (n, 1), (row, column), (BLOCK, BLOCK), (1, 0))
    tl.store(out, total, boundary_check=(0, 1))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int8])
def test_matmul_with_block_pointers_and_ragged_edges(dtype):
    a, b = (torch.randn(2, 45, 70) * 9).to(dtype)
    c = torch.empty(45, 37, dtype=torch.float32 if dtype.is_floating_point else torch.int32)
    run(_matmul, a, b[:37].contiguous(), c, 45, 37, 70, grid=(2, 2), BLOCK=32)
    close(c.double(), a.double() @ b[:37].double().T, rtol=1e-5, atol=2e-3)


@triton.jit
def _affine(scale_a, offset_a, scale_b, offset_b):
    return scale_a * scale_b, offset_a * scale_b + offset_b


@triton.jit
def _combinations(source, out, AXIS: tl.constexpr, KEPT: tl.constexpr):
    i = tl.arange(0, 512)
    x = tl.load(source + i).reshape(4, 64, 2).permute(0, 2, 1)
    tl.store(out + tl.arange(0, KEPT), tl.sum(x, AXIS).ravel())
    tl.store(out + 512 + tl.arange(0, KEPT), tl.argmax(x, AXIS).ravel())
    tl.store(out + 1024 + i, tl.cumsum(x, AXIS, reverse=True).ravel())
    tl.store(out + 1536 + i, tl.associative_scan((x / 4, x), AXIS, _affine)[1].ravel())


@pytest.mark.parametrize("axis", range(3))
def test_reductions_and_scans(axis):
    source, out = torch.randint(-3, 4, (4, 64, 2)).float(), torch.zeros(4, 512)
    x = source.permute(0, 2, 1)
    kept = 512 // x.shape[axis]
    run(_combinations, source, out, axis, kept)
    close(out[0, :kept], x.sum(axis).flatten())
    close(out[1, :kept], x.argmax(axis).flatten().float())
    close(out[2], x.flip(axis).cumsum(axis).flip(axis).flatten())
    steps = [0]
    for value in x.unbind(axis):  # The function is not commutative.
        steps.append(steps[-1] * value / 4 + value)
    close(out[3], torch.stack(steps[1:], axis).flatten())


@triton.jit
def _rearrangements(source, out):
    i = tl.arange(0, 16)
    x = tl.load(source + i)
    even, odd = tl.split(x.reshape(8, 2))
    tl.store(out + i, tl.join(odd, even).ravel())
    tl.store(out + 16 + i, tl.sort(x))
    tl.store(out + 32 + i, tl.gather(x * 2, x, 0))
    tl.store(out + 48 + i, tl.histogram(x, 16, mask=i < 12))


def test_rearrangements():
    x, out = torch.randint(16, (16,)).int(), torch.zeros(4, 16).int()
    run(_rearrangements, x, out)
    expected = [
        x.view(8, 2).flip(1).flatten(),
        x.sort()[0],
        x[x] * 2,
        x[:12].bincount(minlength=16),
    ]
    assert out.tolist() == [row.tolist() for row in expected]


@triton.jit(noinline=True)
def _collatz_step(n):
    if n % 2 == 0:
        return n // 2
    return 3 * n + 1


@triton.jit
def _control_flow(out):
    n = tl.program_id(0)
    if n == 0:
        return
    i = tl.arange(0, 4)
    a, b, steps, value = i, i * i, 0, n
    while value != 1:
        value, steps = _collatz_step(value), steps + 1
        if steps % 2 == 0:
            a, b = b, a
        else:
            a, b = b, (a + b) % 101
    for k in range(n, 0, -2):
        a, b = a + k, a
    tl.store(out + n * 8 + i, a)
    tl.store(out + n * 8 + 4 + i, b)


def test_control_flow_updates_all_variables_at_once():
    out = torch.zeros(12, 2, 4).int()
    run(_control_flow, out, grid=(12,))
    assert not out[0].any()
    for n in range(1, 12):
        a, b, steps, value = np.arange(4), np.arange(4) ** 2, 0, n
        while value != 1:
            value, steps = 3 * value + 1 if value % 2 else value // 2, steps + 1
            a, b = b, (a + b) % 101 if steps % 2 else a
        for k in range(n, 0, -2):
            a, b = a + k, a
        assert out[n].tolist() == [a.tolist(), b.tolist()]


@triton.jit
def _atomics(values, sums, peaks, lock, guarded, tickets):
    i = tl.arange(0, 8)
    x = tl.load(values + tl.program_id(0) * 8 + i)
    tl.atomic_add(sums + i % 4, x, i < 6)
    tl.atomic_max(peaks + i, x)
    tl.store(tickets + tl.atomic_add(lock + 1, 1), 1)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(guarded + i, tl.load(guarded + i) + x)
    tl.atomic_xchg(lock, 0)


def test_atomics_and_a_lock_across_threads():
    values, tickets = torch.randint(-99, 99, (20000, 8)).float(), torch.zeros(20000).int()
    sums, peaks, guarded = torch.zeros(4), torch.full((8,), -1e9), torch.zeros(8)
    run(_atomics, values, sums, peaks, torch.zeros(2).int(), guarded, tickets, grid=(20000,))
    close(sums, torch.zeros(4).index_add(0, torch.arange(6) % 4, values.sum(0)[:6]))
    close(peaks, values.amax(0))
    close(guarded, values.sum(0))
    assert tickets.all()


@triton.jit
def _philox(out):
    i = tl.arange(0, 4)
    a, b, c, d = tl.randint4x(0, i * 0)
    tl.store(out + i, tl.where(i < 2, tl.where(i == 0, a, b), tl.where(i == 2, c, d)))


def test_random_numbers_are_philox():
    out = torch.zeros(4, dtype=torch.int64)
    run(_philox, out)
    # The known answer of Philox4x32-10 for a counter and a key of zeros, from Random123.
    assert (out % 2**32).tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


@triton.jit
def _double_each(table):
    row = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32)) + tl.arange(0, 8)
    tl.store(row, tl.load(row) * 2)


def test_a_table_of_addresses():
    originals = torch.randn(3, 8)
    rows = [row.npu() for row in originals]
    run(_double_each, torch.tensor([row.data_ptr() for row in rows]), grid=(3,))
    close(torch.stack(rows).cpu(), originals * 2)


@triton.jit
def _prints(values):
    tl.device_print('50% "done"', tl.load(values + tl.arange(0, 2)))


def test_printing_keeps_the_text(capfd):
    run(_prints, torch.tensor([1.5, -2]))
    assert capfd.readouterr().out.splitlines() == [
        'pid (0, 0, 0) idx (0) 50% "done": 1.500000',
        'pid (0, 0, 0) idx (1) 50% "done": -2.000000',
    ]


@triton.jit
def _writes_somewhere(source, offsets, either, other, counter, n):
    target = either
    for _ in range(n):
        if tl.load(source) > 0:
            target = other + tl.load(offsets)
    tl.store(target, tl.load(source))
    tl.atomic_add(counter.to(tl.int64).to(tl.pointer_type(tl.int32)), 1)


def test_only_pointers_that_reach_a_write_count_as_written():
    tensors = [torch.zeros(1, dtype=torch.int32, device="npu") for _ in range(5)]
    compiled = _writes_somewhere.warmup(*tensors, 2, grid=(1,))
    assert translate(compiled.asm["ttir"]).roles == "rrwwwi"


@triton.jit
def _assembly(out):
    tl.store(out, tl.inline_asm_elementwise("mov.u32 $0, 1;", "=r", [], tl.int32, True, 1))


def test_an_unsupported_operation_is_named_with_its_line():
    line = _assembly.fn.__code__.co_firstlineno + 2
    with pytest.raises(
        NotImplementedError, match=re.escape(f"{__file__}:{line}: ") + ".*inline_asm"
    ):
        run(_assembly, torch.zeros(1).int())


@triton.jit
def _add_and_keep(total_a, count_a, total_b, count_b):
    return total_a + total_b, count_a


@triton.jit
def _sum_of_a_pair(x, out):
    values = tl.load(x + tl.arange(0, 8))
    total, kept = tl.reduce((values, tl.full((8,), 5, tl.int32)), 0, _add_and_keep)
    tl.store(out, total + kept)


def test_a_reduction_of_two_tiles_may_only_add():
    run(_sum_of_a_pair, torch.arange(8.0), out := torch.zeros(1))
    assert out.item() == 28 + 5


@triton.jit
def _sum_of_multiples(x):
    return tl.sum(tl.arange(0, 64) * x)


@triton.jit
def _map_with_tiles(out):
    i = tl.arange(0, 16)
    tl.store(out + i, tl.map_elementwise(_sum_of_multiples, i))


def test_a_mapped_function_may_use_tiles():
    run(_map_with_tiles, out := torch.zeros(16).int())
    assert out.tolist() == [sum(range(64)) * i for i in range(16)]


@triton.jit
def _step_from_a_long_chain(out, n):
    i = tl.arange(0, 4)
    total = i
    for k in range(n):
        step = tl.full((4,), k, tl.int32)
        for _ in tl.static_range(400):
            step = step * step + 1
        total += step
    tl.store(out + i, total)


def test_a_loops_step_may_come_from_a_long_chain():
    run(_step_from_a_long_chain, out := torch.zeros(4).int(), 2)
    step = torch.arange(2).int()
    for _ in range(400):
        step = step * step + 1
    assert torch.equal(out, torch.arange(4).int() + step.sum().int())


def test_names_and_paths_are_only_text(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))  # Its keys leave out the file's path.
    (folder := tmp_path / 'a "%s" \\ {é} loc( ??').mkdir()
    source = """import triton
import triton.language as tl

@triton.jit
def loc(f32, größe):
    true = tl.arange(0, 4)
    tl.store(f32 + true + größe, true)
"""
    (folder / "kernel.py").write_text(source, encoding="utf-8")
    kernel = runpy.run_path(f"{folder}//kernel.py")["loc"]
    run(kernel, out := torch.zeros(6).int(), 2)
    assert out.tolist() == [0, 0, 0, 1, 2, 3]
    compiled = kernel.warmup(out.npu(), 2, grid=(1,))
    assert translate(compiled.asm["ttir"]).site == f"{folder}//kernel.py:5"


@triton.jit
def _swaps(out, n):
    i = tl.arange(0, 4)
    flat = i[:, None] * 4 + i[None, :]
    a, b, c = flat, flat * 2, flat * 3
    for _ in range(n):
        product = tl.dot(b.to(tl.int8), c.to(tl.int8), a, out_dtype=tl.int32)
        a, b, c = tl.trans(b), product, product
    tl.store(out + flat, a + 2 * b + 3 * c)


def test_loop_variables_may_be_swapped_transposed_and_yielded_twice():
    run(_swaps, out := torch.zeros(4, 4).int(), 3)
    a, b, c = (torch.arange(16).view(4, 4) * k for k in (1, 2, 3))
    for _ in range(3):
        product = b.to(torch.int8).long() @ c.to(torch.int8).long() + a
        a, b, c = b.T, product, product
    assert torch.equal(out.long(), a + 2 * b + 3 * c)

"""Tests that need triton-ascend. test_ascend.py runs them in a process of their own."""

import inspect
import itertools

import pytest
import torch
import triton
import triton.language as tl
from triton.compiler.errors import CompilationError
from triton.language.extra.ascend import libdevice
from triton.runtime.libentry import libentry


def ramp(*shape, dtype=torch.float32):
    return torch.arange(torch.Size(shape).numel()).reshape(shape).to(dtype)


def result(kernel, like, *arguments, grid=(1,)):
    """Launch a kernel whose first parameter is its output, and return that on the CPU."""
    out = torch.zeros_like(like, device="npu")
    kernel[grid](out, *(x.npu() if isinstance(x, torch.Tensor) else x for x in arguments))
    return out.cpu()


def check(kernel, want, *arguments, grid=(1,)):
    got = result(kernel, want, *arguments, grid=grid)
    torch.testing.assert_close(got, want, rtol=0, atol=0, equal_nan=True)


@triton.jit
def places(M: tl.constexpr, N: tl.constexpr):
    return tl.arange(0, M)[:, None] * N + tl.arange(0, N)[None, :]


@triton.jit
def move_slice(out, x, row, column):
    tile = tl.load(x + places(5, 7))
    part = tl.extract_slice(tile, (row, 1), (2, 3), (1, 2)) + tl.get_element(tile, (4, column))
    tl.store(out + places(5, 7), tl.insert_slice(-tile, part, (0, column), (2, 3), (3, 1)))


@pytest.mark.parametrize(("row", "column"), [(0, 4), (3, 2)])
def test_slices_and_elements(row, column):
    x = ramp(5, 7)
    want = -x
    want[::3, column : column + 3] = x[row : row + 2, 1::2] + x[4, column]
    check(move_slice, want, x, row, column)


def test_a_loop_shifts_the_rows_of_its_own_variable():
    @triton.jit
    def kernel(out, x, count):
        tile = tl.load(x + places(3, 5))
        for _ in tl.parallel(0, count, bind_sub_block=True):
            last = tl.extract_slice(tile, (2, 0), (1, 5), (1, 1))
            tile = tl.insert_slice(
                tile, tl.extract_slice(tile, (0, 0), (2, 5), (1, 1)), (1, 0), (2, 5), (1, 1)
            )
            tile = tl.insert_slice(tile, last, (0, 0), (1, 5), (1, 1))
        tl.store(out + places(3, 5), tile)

    check(kernel, ramp(3, 5).roll(2, 0), ramp(3, 5), 2)


@pytest.mark.parametrize(
    ("dtype", "descending"), [(torch.bfloat16, False), (torch.float32, True), (torch.int8, True)]
)
def test_sort_and_flip(dtype, descending):
    @triton.jit
    def kernel(out, x, DESCENDING: tl.constexpr):
        tile = tl.sort(tl.load(x + places(3, 37)), descending=DESCENDING)
        tl.store(out + places(3, 37), tl.flip(tile, 0))

    x = (torch.randn(3, 37) * 20).to(dtype)
    if dtype.is_floating_point:
        x[0, [3, 30]], x[1, 5] = torch.nan, torch.inf
    check(kernel, x.sort(descending=descending).values.flip(0), x, descending)


@pytest.mark.parametrize(
    ("source", "target"),
    [(torch.float32, torch.int8), (torch.int64, torch.int16), (torch.int32, torch.uint8)],
)
def test_a_narrowing_cast_wraps_unless_it_is_told_to_saturate(source, target):
    @triton.jit
    def kernel(out, x):
        i, dtype = tl.arange(0, 6), out.dtype.element_ty
        tl.store(out + i, tl.load(x + i).to(dtype))
        tl.store(out + 6 + i, tl.cast(tl.load(x + i), dtype, overflow_mode="saturate"))

    x, limits = torch.tensor([-70000, -129.5, -1.9, 127, 300, 70000]), torch.iinfo(target)
    want = torch.stack([x.long(), x.long().clamp(limits.min, limits.max)]).to(target)
    check(kernel, want, x.to(source))


def test_division_truncates():
    @triton.jit
    def kernel(out, x, divisor):
        i = tl.arange(0, 3)
        tile = tl.load(x + i)
        tl.store(out + i, tile % 2.5)
        tl.store(out + 3 + i, tile.to(tl.int32) // divisor * 10 + tile.to(tl.int32) % divisor)
        tl.store(out + 6, tl.load(x) % 4.0)

    check(kernel, torch.tensor([-2, 2, -1, -21, 21, -1, -3.0]), torch.tensor([-7.0, 7, -1]), 3)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_sums_and_chains_of_bfloat16_are_rounded_once(dtype):
    @triton.jit
    def kernel(out, x):
        i = tl.arange(0, 200)
        a = tl.load(x + i)
        tl.store(out + i, (a * a + a) * a)
        tl.store(out + 200, tl.sum(a))

    x = (torch.randint(-255, 256, (200,)) / 16).to(dtype)  # Float32 computes with these exactly.
    a = x.float() if dtype == torch.bfloat16 else x
    check(kernel, torch.cat([(a * a + a) * a, x.float().sum(0, True)]).to(dtype), x)


def test_masked_loads_give_zeros_and_booleans_stay_booleans():
    @triton.jit
    def kernel(out, x):
        i = tl.arange(0, 5)
        tl.store(out + i, ~tl.load(x + i, mask=i < 3))

    check(kernel, torch.tensor([0, 1, 0, 1, 1]).bool(), torch.tensor([1, 0, 1]).bool())


def test_reductions_scans_products_and_gathers_of_any_size():
    @triton.jit
    def kernel(out, x, y, index):
        a = tl.load(x + places(3, 5))
        tl.multibuffer(a, 2)
        product = tl.dot(a, tl.load(y + places(5, 7)))
        tl.compile_hint(product, "tile_cube_loop", 2)
        tl.sync_block_set("cube", "vector", 1)
        tl.sync_block_wait("cube", "vector", 1)
        tl.sync_block_all("all", 2)
        chosen = tl.gather(tl.cumsum(product, 1), tl.load(index + places(3, 6)), 1)
        tl.store(out + places(3, 6), chosen - tl.max(a, 1)[:, None] * tl.sum(product))

    x, y, index = ramp(3, 5), ramp(5, 7) % 4, torch.randint(7, (3, 6))
    want = (x @ y).cumsum(1).gather(1, index) - x.amax(1, True) * (x @ y).sum()
    check(kernel, want, x, y, index)


def test_block_pointers_and_descriptors():
    @triton.jit
    def kernel(out, x, rows):
        row = tl.program_id(0) * 3
        block = tl.make_block_ptr(x, (rows - 1, 12), (12, 1), (row, 0), (3, 6), (1, 0))
        source = tl.make_tensor_descriptor(x, [rows, 12], [12, 1], [3, 6])
        target = tl.make_tensor_descriptor(out, [rows, 12], [12, 1], [3, 6])
        target.store([row, 0], source.load([row, 6]))
        target.store([row, 6], tl.load(block, boundary_check=(0,), padding_option="zero"))

    want = ramp(6, 12, dtype=torch.int32).roll(6, 1)
    want[5, 6:] = 0
    check(kernel, want, ramp(6, 12, dtype=torch.int32), 6, grid=(2,))


def test_index_select_simd():
    @triton.jit
    def kernel(out, x, index, a, b, c, start):
        rows = tl.load(index + tl.arange(0, 3))
        tile = libdevice.index_select_simd(
            x, 1, rows, (a, b, c), (start - 2, start, start), (2, -1, 5)
        )
        tl.store(out + places(6, 5), tl.reshape(tile, (6, 5)))

    x, index = ramp(3, 4, 9), torch.tensor([3, 0, 3])
    check(kernel, x[1:3, index, 3:8].contiguous(), x, index, 3, 4, 9, 3)


def test_embedding_gather_and_index_put():
    @triton.jit
    def kernel(out, table, index):
        column = tl.program_id(0) * 4
        rows = tl.load(index + tl.arange(0, 3))
        tile = tl.index_select(table, rows, 9, 4, (0, column), (3, 6))
        libdevice.index_put(out, rows // 2, tile, 0, (5, 6), (0, column))

    table, index, want = ramp(9, 6), torch.tensor([8, 1, 4]), torch.zeros(5, 6)
    want[index // 2] = table[index]
    check(kernel, want, table, index, grid=(2,))


def test_gather_out_to_ub():
    @triton.jit
    def kernel(out, x, index):
        offsets = tl.arange(0, 2)[:, None] * 6 + tl.arange(3, 6)[None, :]
        tile = libdevice.gather_out_to_ub(x, tl.load(index + offsets), 4, 0, (6, 1), (2, 6), (0, 3))
        tl.store(out + places(2, 3), tile)

    x, index = ramp(4, 6), torch.randint(4, (2, 6), dtype=torch.int32)
    check(kernel, x.gather(0, index.long())[:, 3:].contiguous(), x, index)


def test_its_front_end_still_refuses_what_a_card_lacks():
    @triton.jit
    def kernel(out, DTYPE: tl.constexpr):
        tl.store(out, tl.cast(tl.load(out), DTYPE))

    for dtype in (tl.float64, tl.float8e5):
        with pytest.raises(CompilationError, match="fp8, fp64"):
            result(kernel, ramp(1), dtype)
    with pytest.raises(RuntimeError, match="grid should be less than 65536"):
        result(kernel, ramp(1), tl.float16, grid=(256, 256))


def test_the_device_properties_are_the_chips():
    chip, driver = torch.npu.get_device_properties(0), triton.runtime.driver.active
    assert driver.get_current_target().arch == chip.name
    assert driver.utils.get_device_properties(0)["num_aicore"] == chip.cube_core_num
    assert driver.utils.get_aivector_core_num() == chip.vector_core_num


def test_auto_tiling_libentry_and_do_bench():
    @libentry()
    @triton.autotune(configs=[], key=["n"], hints={"enable_ascend_autotune": True})
    @triton.jit
    def double(out, x, n, BLOCK: tl.constexpr, SUB: tl.constexpr):
        start = tl.program_id(0) * BLOCK
        for step in range(0, BLOCK, SUB):
            i = start + step + tl.arange(0, SUB)
            mask = i < n
            tl.store(out + i, 2 * tl.load(x + i, mask), mask)

    def grid(arguments):
        return (triton.cdiv(arguments["n"], arguments["BLOCK"]),)

    for shift in range(2):  # The second call comes from libentry's cache.
        check(double, 2 * (ramp(9000) + shift), ramp(9000) + shift, 9000, grid=grid)
    x = ramp(9000).npu()
    assert triton.testing.do_bench(lambda: double[grid](x.clone(), x, 9000), 1, 1) > 0


def test_a_launch_goes_to_the_given_stream_and_into_graphs():
    x, out = ramp(5, 7).npu(), torch.zeros(5, 7, device="npu")
    want, side = result(move_slice, x, x, 0, 4), torch.npu.Stream()
    move_slice[(1,)](out, x, 0, 4, stream=side.npu_stream)
    side.synchronize()
    assert torch.equal(out.cpu(), want)
    with torch.npu.graph(graph := torch.npu.NPUGraph()):
        move_slice[(1,)](out, x, 0, 4)
    x *= 2
    graph.replay()
    assert torch.equal(out.cpu(), 2 * want)


@pytest.mark.emulator
def test_a_cards_cache_entries_are_not_the_emulators():
    from triton.backends.ascend.compiler import AscendBackend

    target = triton.runtime.driver.active.get_current_target()
    assert triton.compiler.make_backend(target).hash() != AscendBackend(target).hash()


@pytest.mark.emulator
def test_faults_name_their_line():
    @triton.jit
    def barrier(out):
        tl.sync_block_all("all_vector", 0)

    first = inspect.getsourcelines(move_slice.fn)[1]
    for (row, column), line in zip([(4, 0), (0, 5)], itertools.count(first + 3), strict=False):
        with pytest.raises(RuntimeError, match=rf"(?s)(?=.*outside its tile).*kernels.py:{line}"):
            result(move_slice, ramp(5, 7), ramp(5, 7), row, column)
    with pytest.raises(RuntimeError, match="sync_block_all is not supported"):
        result(barrier, ramp(1), grid=(2,))


def test_offsets_may_wrap_around_in_the_masked_end_of_a_row():
    @triton.jit
    def kernel(out, x, start):
        i = tl.arange(0, 5)
        tl.store(out + i, tl.load(x - start + (start + i), i < 3, -1))

    check(kernel, torch.tensor([0.0, 1, 2, -1, -1]), ramp(3), 2**31 - 3)

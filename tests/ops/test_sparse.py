"""Sparse tensors in every layout, compared with the CPU or with the dense formula."""

import copy
import io
import itertools
import warnings

import pytest
import torch
from torch.testing._internal.opinfo.core import UnaryUfuncInfo
from torch.utils._pytree import tree_leaves

import torch_npu
from tests.ops.opinfo import OPERATORS
from tests.support import TOLERANCE, assert_matches, on_npu
from vendor_check.sparse_calls import programs

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")

COO, CSR, CSC = torch.sparse_coo, torch.sparse_csr, torch.sparse_csc
BSR, BSC = torch.sparse_bsr, torch.sparse_bsc
LAYOUTS = [COO, CSR, CSC, BSR, BSC]


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def block_size(layout):
    return (2, 3) if layout in (BSR, BSC) else None


def members(tensor):
    if tensor.layout == COO:
        return tensor._indices(), tensor._values()
    if tensor.layout in (CSR, BSR):
        return tensor.crow_indices(), tensor.col_indices(), tensor.values()
    return tensor.ccol_indices(), tensor.row_indices(), tensor.values()


def with_duplicates(*shape, sparse_dim=None, nnz=14):
    """Return an uncoalesced COO tensor whose first row is empty."""
    sizes = shape[:sparse_dim]
    indices = torch.stack([torch.randint(int(i == 0), n, (nnz,)) for i, n in enumerate(sizes)])
    values = torch.randn(2 * nnz, *shape[len(sizes) :])
    return torch.sparse_coo_tensor(indices.repeat(1, 2), values, shape)


def matrices(layout, rows=4, columns=6):
    """Return sparse matrices with empty rows, no entries, duplicates and int32 indices."""
    found = [with_duplicates(rows, columns, nnz=nnz) for nnz in (9, 1, 0)]
    if layout == COO:
        return [*found, found[0].coalesce()]
    found = [m.to_sparse(layout=layout, blocksize=block_size(layout)) for m in found]
    offsets, plain, values = members(found[0])
    narrow = (offsets.int(), plain.int(), values, (rows, columns))
    return [*found, torch.sparse_compressed_tensor(*narrow, layout=layout)]


def batch_of_matrices(*dense_sizes):
    """Return a dense batch of shape (2, 3, 4, 6, ...), with as many nonzeros in each matrix."""
    pattern = torch.rand(4, 6) < 0.3
    masks = torch.stack([pattern.roll((2 * i, 3 * (i // 2)), (0, 1)) for i in range(6)])
    masks = masks.view(2, 3, 4, 6, *[1] * len(dense_sizes))
    return masks * torch.randn(2, 3, 4, 6, *dense_sizes)


def assert_same(got, want, tolerance=None):
    """Assert equal layouts and values, and that the indices on the device are valid."""
    for actual, expected in zip(tree_leaves(got), tree_leaves(want), strict=True):
        assert actual.layout == expected.layout
        if actual.layout == COO:
            parts = (*members(actual.detach().cpu()), actual.shape, actual.is_coalesced())
            torch._validate_sparse_coo_tensor_args(*parts)
        elif actual.layout != torch.strided:
            parts = [member.detach() for member in members(actual)]
            assert all(part.is_contiguous() for part in parts[:2])
            parts = [part.cpu() for part in parts]
            torch._validate_sparse_compressed_tensor_args(*parts, actual.shape, actual.layout)
        assert_matches(actual.detach().to_dense(), expected.detach().to_dense(), tolerance)


def check(function, *args):
    assert_same(function(*on_npu(args)), function(*args))


def check_with_gradients(function, *args):
    def run(*inputs):
        inputs = [t.detach().requires_grad_() for t in inputs]
        out = function(*inputs)
        weights = torch.linspace(-1, 2, out.numel()).view(out.shape).to(out.device)
        return out, torch.autograd.grad((out.to_dense() * weights).sum(), inputs)

    check(run, *args)


def check_against_dense(function, *args, tolerance=None):
    """For what the CPU lacks in some layouts or dtypes. The formula is computed in float64."""
    got = function(*on_npu(args))
    want = function(*(t.to_dense().double() for t in args)).to(args[0].dtype)
    assert_matches(got.to_dense(), want, tolerance)


def test_every_sparse_kernel_of_the_cpu_has_a_counterpart():
    """An operator with a composite kernel would otherwise bypass the fallback."""

    def operators(key):
        names = torch._C._dispatch_get_registrations_for_dispatch_key(key)
        return {name.removeprefix("aten::") for name in names if name.startswith("aten::")}

    composite = operators("CompositeExplicitAutograd")
    composite |= operators("CompositeExplicitAutogradNonFunctional")
    for layout in ("Sparse", "SparseCsr"):
        assert not (operators(f"{layout}CPU") - operators(f"{layout}PrivateUse1")) & composite


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_opinfo_samples(layout):
    dtype = torch.float32
    name, compared = str(layout).removeprefix("torch.sparse_"), 0
    for op in OPERATORS.values():
        sampler = getattr(op, f"sample_inputs_sparse_{name}_func")
        if (
            getattr(sampler, "__name__", "") == "_sample_inputs_unspecified"
            or dtype not in op.dtypes
        ):
            continue
        if op.name.startswith(("masked.", "empty_like", "randn_like")):
            continue
        if isinstance(op, UnaryUfuncInfo):  # test_unary_operators covers them in less time
            continue
        samples = list(itertools.islice(sampler(op, "cpu", dtype, False), 60))
        for sample in samples[:: len(samples) // 6 + 1]:
            if "device" in sample.kwargs:
                continue
            args, kwargs = (sample.input, *sample.args), sample.kwargs
            want = op(*args, **kwargs)
            assert_same(op(*on_npu(args), **on_npu(kwargs)), want, 1e-3)
            compared += 1
    assert compared > 10


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_unary_operators(layout):
    matrix = matrices(layout)[0]
    matrix = matrix.coalesce() if layout == COO else matrix
    unary = [op for op in OPERATORS.values() if isinstance(op, UnaryUfuncInfo)]
    unary = [op for op in unary if op.supports_sparse_layout(layout) and op.name != "chalf"]
    assert len(unary) > 30
    for op in unary:
        assert_same(op(matrix.npu()), op(matrix), 1e-3)
    check(lambda m: m.clone().neg_(), matrix)
    if layout in (COO, CSR):
        check(lambda m: torch.sin(m, out=m.clone()), matrix)
        check_with_gradients(torch.relu, matrix)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_tensors_are_built_moved_printed_and_saved(layout):
    for matrix in matrices(layout):
        moved = matrix.npu()
        assert_matches(members(moved), members(matrix))
        assert_same([moved.clone(), copy.deepcopy(moved), moved.t()], [matrix, matrix, matrix.t()])
        assert_same([moved.half(), torch.zeros_like(moved)], [matrix.half(), matrix * 0])
        assert f"layout={layout}" in repr(moved)
        assert "npu:0" in repr(moved)
        file = io.BytesIO()
        torch.save(moved, file)
        file.seek(0)
        with torch.sparse.check_sparse_tensor_invariants():
            assert_same(torch.load(file), matrix)
            if layout == COO:
                built = torch.sparse_coo_tensor(
                    *members(moved), matrix.shape, is_coalesced=matrix.is_coalesced()
                )
            else:
                built = torch.sparse_compressed_tensor(*members(moved), matrix.shape, layout=layout)
        assert_same(built, matrix)


@pytest.mark.parametrize("target", LAYOUTS, ids=str)
def test_conversions_give_the_indices_of_the_cpu(target):
    def convert(tensor, **options):
        result = tensor.to_sparse(layout=target, blocksize=block_size(target), **options)
        return result.coalesce() if target == COO else result

    for source in LAYOUTS:
        for matrix in matrices(source):
            got = convert(matrix.npu())
            assert_same(got, convert(matrix.to_dense()))
            if block_size(source) is None and source != target and matrix._nnz():
                assert_matches(members(got), members(convert(matrix)))
    for dense_sizes in [(), (2,)]:
        dense = batch_of_matrices(*dense_sizes)
        got, want = (convert(t, dense_dim=len(dense_sizes)) for t in (dense.npu(), dense))
        assert_matches(members(got), members(want))
        assert_matches([got.to_dense(), got.to_sparse_coo().to_dense()], [dense, dense])
    for shape in [(0, 6), (4, 0)]:
        check(convert, torch.zeros(shape))
    check_with_gradients(convert, matrices(COO)[0].to_dense())


@pytest.mark.parametrize(
    ("offsets", "columns", "message"),
    [
        ([1, 1, 2], [0, 1], r"\[..., 0\] == 0"),
        ([0, 1, 1], [0, 1], "== nnz"),
        ([0, -1, 2], [0, 1], "<= ncols"),
        ([0, 1, 2], [0, 3], "col_indices < ncols"),
        ([0, 2, 2], [1, 1], "sorted and distinct"),
    ],
)
@pytest.mark.parametrize("device", ["cpu", "npu"])
def test_invalid_indices_are_refused(offsets, columns, message, device):
    with pytest.raises(RuntimeError, match=message):
        torch.sparse_csr_tensor(
            offsets, columns, [1.0, 2.0], (2, 3), device=device, check_invariants=True
        )


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int32], ids=str)
def test_products(layout, dtype):
    def dense(*shape):
        return (3 * torch.randn(shape)).to(dtype)

    for matrix in matrices(layout):
        matrix = (matrix * 3).to(dtype)
        if layout == COO and dtype == torch.bfloat16:
            matrix = matrix.coalesce()  # the formula would round the sums of duplicates
        for function, *args in [
            (torch.mm, matrix, dense(5, 6).t()),
            (torch.mm, matrix, dense(6, 0)),
            (torch.matmul, dense(2, 5, 4), matrix),
            (torch.matmul, matrix, dense(6)),
            (lambda s: s @ s.t(), matrix),
            (torch.nn.functional.linear, dense(5, 6), matrix, dense(4)),
            (lambda c, s, d: torch.addmm(c, s, d, beta=2, alpha=3), dense(5), matrix, dense(6, 5)),
            (lambda c, s, d: c.clone().addmm_(s, d), dense(4, 5), matrix, dense(6, 5)),
            (lambda c, s: torch.addmm(c, s, s.t(), beta=2), dense(4, 4), matrix),
            (lambda c, s, v: torch.addmv(c, s, v, beta=2, alpha=3), dense(4), matrix, dense(6)),
            (lambda s, d: torch.mm(s, d, out=d.new_empty(0)), matrix, dense(6, 5)),
        ]:
            check_against_dense(function, *args)


def test_batched_products():
    batch = batch_of_matrices()[0]
    for sparse in (batch.to_sparse(), batch.to_sparse_csr(), batch.to_sparse_csc()):
        check_against_dense(torch.bmm, sparse, torch.randn(3, 6, 5))
        check_against_dense(torch.bmm, torch.randn(3, 5, 4), sparse)
        check_against_dense(torch.baddbmm, torch.randn(5), sparse, torch.randn(3, 6, 5))


def test_products_with_sparse_results():
    for matrix in matrices(COO):
        check(torch.hspmm, matrix, torch.randn(6, 5))
        check(torch.smm, matrix, torch.randn(6, 5))
        addend = with_duplicates(4, 5)
        check(lambda *a: torch.sspaddmm(*a, beta=2, alpha=3), addend, matrix, torch.randn(6, 5))
        check_with_gradients(torch.sparse.mm, matrix, with_duplicates(6, 3))
    for matrix in matrices(CSR):
        args = (matrices(CSR, 4, 3)[0], matrix, matrices(CSR, 6, 3)[0])
        check_against_dense(lambda *a: torch.addmm(*a, beta=2, alpha=3), *args)
        assert torch.mm(*on_npu(args[1:])).layout == CSR


def test_a_zero_beta_ignores_nan():
    for matrix in (matrices(COO)[0], matrices(CSR)[0]):
        nan = torch.full((4, 5), torch.nan)
        check_against_dense(lambda *a: torch.addmm(*a, beta=0), nan, matrix, torch.randn(6, 5))


@pytest.mark.parametrize("layout", [COO, CSR], ids=str)
def test_gradients_of_products(layout):
    for matrix in matrices(layout):
        check_with_gradients(torch.mm, matrix, torch.randn(6, 5))
        check_with_gradients(torch.mm, torch.randn(5, 4), matrix)
        check_with_gradients(torch.mv, matrix, torch.randn(6))
        check_with_gradients(torch.sparse.mm, matrix, torch.randn(6, 5))
        check_with_gradients(
            lambda *a: torch.sparse.addmm(*a, beta=0.5, alpha=2),
            *(torch.randn(4, 5), matrix, torch.randn(6, 5)),
        )


def test_sampled_addmm():
    def sample(*args):
        return torch.sparse.sampled_addmm(*args, beta=0.5, alpha=2)

    for matrix in matrices(CSR):
        check_with_gradients(sample, matrix, torch.randn(4, 5), torch.randn(5, 6))
    for pattern in (matrices(CSR)[0], batch_of_matrices().to_sparse_csr()):
        check(sample, pattern, torch.randn(2, 3, 4, 5), torch.randn(2, 3, 5, 6))


@pytest.mark.parametrize("reduce", ["sum", "mean", "amax", "amin"])
def test_products_with_a_reduction(reduce):
    for matrix in matrices(CSR):
        if matrix._nnz():
            check_with_gradients(lambda *a: torch.sparse.mm(*a, reduce), matrix, torch.randn(6, 5))
        check(lambda *a: torch.sparse.mm(*a, reduce), matrix, torch.randn(6, 5))
    ties = torch.ones(3, 3).tril().to_sparse_csr()
    check_with_gradients(lambda *a: torch.sparse.mm(*a, reduce), ties, torch.ones(3, 2))


def test_half_precision_accumulates_in_float32():
    row = torch.ones(1, 4096, dtype=torch.float16, device="npu")
    assert (row.to_sparse_csr() @ row.t()).item() == 4096
    indices = torch.zeros(1, 4096, dtype=torch.int64, device="npu")
    assert torch.sparse_coo_tensor(indices, row[0], (1,)).coalesce().values().item() == 4096


@pytest.mark.parametrize("layout", [COO, CSR], ids=str)
@pytest.mark.parametrize("function", [torch.mm, torch.spmm, torch.sparse.mm])
def test_autocast(layout, function):
    matrix, dense = matrices(layout)[0], torch.randn(6, 5, requires_grad=True)
    function(matrix, dense).sum().backward()
    moved = on_npu(dense)
    with torch.autocast("npu", torch.float16):
        out = function(matrix.npu(), moved)
    out.sum().backward()
    want = [function(matrix, dense).half(), dense.grad]
    assert_matches([out, moved.grad], want, TOLERANCE[torch.float16])


def test_a_product_with_a_dense_matrix_does_not_synchronize():
    operands = on_npu([matrices(layout)[0] for layout in (COO, CSR, CSC)])
    dense = torch.randn(6, 5, device="npu", requires_grad=True)
    torch.npu.set_sync_debug_mode("error")
    try:
        for matrix in operands:
            torch.sparse.mm(matrix, dense).sum().backward()
        with pytest.raises(RuntimeError, match="synchroniz"):
            operands[0].coalesce()
    finally:
        torch.npu.set_sync_debug_mode("default")


def test_a_large_product_needs_little_memory():
    """The matrix would take 10 GB if it were dense, and the terms 150 MB if made all at once."""
    size, nnz = 50_000, 300_000
    matrix = torch.sparse_coo_tensor(torch.randint(size, (2, nnz)), torch.randn(nnz), (size, size))
    dense = torch.randn(size, 128)
    args = on_npu((matrix, dense))
    torch.npu.reset_peak_memory_stats()
    before = torch.npu.memory_allocated()
    got = torch.mm(*args)
    assert torch.npu.max_memory_allocated() - before < 120 * 2**20
    assert_matches(got, matrix @ dense)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_sums_and_elementwise_products(layout):
    dense = torch.randn(4, 6)
    for matrix in matrices(layout):
        for other in matrices(layout)[:3]:
            check_against_dense(lambda a, b: torch.add(a, b, alpha=2), matrix, other)
            check_against_dense(lambda a, b: a.clone().add_(b), matrix, other)
            check_against_dense(torch.mul, matrix, other)
            check_against_dense(lambda a, b: torch.mul(a, b, out=a.clone()), matrix, other)
        check_against_dense(lambda d, s: torch.add(d, s, alpha=2), dense, matrix)
        check_against_dense(lambda d, s: d.t().contiguous().t().add_(s), dense, matrix)
        check_against_dense(lambda d, s: d.clone().mul_(s), dense, matrix)
        for factor in (dense, dense[0], dense[:, :1], dense[0, 0]):
            check_against_dense(torch.mul, matrix, factor)
            check_against_dense(torch.mul, factor, matrix)
            check_against_dense(lambda s, d: s.clone().mul_(d), matrix, factor)
        check_against_dense(torch.sum, matrix)
        check(torch.Tensor.sparse_mask, dense, matrix)


@pytest.mark.parametrize("layout", [COO, CSR], ids=str)
def test_gradients_of_elementwise_operators(layout):
    matrix, other = matrices(layout)[0], matrices(layout)[0]
    if layout == COO:
        check_with_gradients(lambda d: d.sparse_mask(matrix.to(d.device)), torch.randn(4, 6))
        check_with_gradients(torch.mul, matrix, torch.randn(4, 6))
        # The CPU's product of uncoalesced tensors stores zeros, through which gradients then flow.
        matrix, other = matrix.coalesce(), other.coalesce()
    check_with_gradients(torch.mul, matrix, other)
    check_with_gradients(torch.add, torch.randn(4, 6), matrix)


def test_batched_and_hybrid_operands():
    dense = batch_of_matrices(2)
    for layout in LAYOUTS:
        sparse = dense.to_sparse(layout=layout, blocksize=block_size(layout), dense_dim=1)
        check_against_dense(lambda s: s * s + s, sparse)
        check_against_dense(lambda s, d: d + s * d, sparse, torch.randn_like(dense))


def test_masking_a_sparse_tensor():
    for source in matrices(COO):
        for mask in matrices(COO):
            check(torch.Tensor.sparse_mask, source, mask)
            for count in (False, True):
                check(lambda s, m: s._sparse_mask_projection(m, count), source, mask)  # noqa: B023


def test_a_running_sum_stays_bounded():
    total = step = with_duplicates(4, 6).npu()
    for _ in range(9):
        total = total + step
    assert total._nnz() <= 24
    assert_matches(total.to_dense(), 10 * step.cpu().to_dense())


@pytest.mark.parametrize("dims", [0, 1, -1, (0, 1), (0, 2), (1, 3), (0, 1, 2, 3)], ids=str)
def test_sums_of_coo_tensors(dims):
    for sparse_dim in (2, 4):
        tensor = with_duplicates(4, 3, 2, 5, sparse_dim=sparse_dim)
        check_with_gradients(lambda t: torch.sparse.sum(t, dims), tensor)
        check(lambda t: t.sum(dims, keepdim=True), tensor)


def test_sums_of_csr_matrices_and_norms():
    for matrix in matrices(CSR):
        for dims in (0, 1, (0, 1)):
            check_against_dense(lambda m: m.sum(dims, keepdim=True), matrix)  # noqa: B023
    check(lambda m: m.sum(1, keepdim=True), (matrices(CSR)[0] * 9).int())
    check(lambda m: [m.norm(), m.norm(1), m.any()], matrices(COO)[0])


@pytest.mark.parametrize("function", [torch.sparse.softmax, torch.sparse.log_softmax])
def test_softmax(function):
    for dim in (0, 1, 2):
        for sparse_dim in (1, 2, 3):
            tensor = with_duplicates(4, 3, 5, sparse_dim=sparse_dim).coalesce()
            check_with_gradients(lambda t: function(t, dim), tensor)  # noqa: B023
    for matrix in matrices(COO):
        check(lambda t: function(t * 1000, -1), matrix)


def test_bad_operands_are_named():
    matrix, dense = matrices(CSR)[0].npu(), torch.ones(6, 5, device="npu")
    for call, message in [
        (lambda: matrix @ dense.t(), "cannot be multiplied"),
        (lambda: matrix @ dense.half(), "same dtype"),
        (lambda: matrix @ dense.cpu(), "same device"),
        (lambda: matrix + matrix.to_sparse_csc(), "same layout"),
        (lambda: dense + matrix, "same size"),
        (lambda: matrix.to_sparse_bsr((3, 3)), "divisible"),
        (lambda: torch.arange(8, device="npu").view(2, 2, 2).to_sparse_csr(), "same number"),
        (lambda: matrix.to_sparse_coo().exp(), "does not support sparse COO"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            call()


@pytest.mark.falls_back
def test_other_operators_fall_back_and_are_counted():
    def solve(rhs, matrix):
        out = (rhs.new_empty(0), rhs.new_empty(0))
        assert torch.triangular_solve(rhs, matrix, out=out)[0] is out[0]
        return out[0], torch.triangular_solve(rhs, matrix)[0]

    cases = {
        "index_select": (lambda m, i: m.index_select(1, i), matrices(COO)[0], torch.tensor([2, 0])),
        "_sparse_csr_prod.dim_dtype": (
            lambda m: torch._sparse_csr_prod(m, 1, True),
            matrices(CSR)[0],
        ),
    }
    if torch.backends.mkl.is_available():
        upper = (torch.rand(4, 4) + 1).triu().to_sparse_csr()
        cases["triangular_solve.X"] = (solve, torch.randn(4, 2), upper)
    for name, (function, *args) in cases.items():
        before = torch_npu.npu.cpu_fallback_counts().get(f"aten::{name}", 0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            check(function, *args)
        assert torch_npu.npu.cpu_fallback_counts()[f"aten::{name}"] > before


def test_a_forbidden_fallback_is_an_error():
    with pytest.raises(NotImplementedError, match="TORCH_NPU_FALLBACK_CPU_DISABLE"):
        matrices(COO)[0].npu().index_select(0, torch.tensor([1], device="npu"))


def test_the_calls_of_the_vendor_check_run_on_the_device():
    for name, program in programs().items():
        if not name.startswith("index_select"):
            assert program().is_npu or name.startswith("move"), name

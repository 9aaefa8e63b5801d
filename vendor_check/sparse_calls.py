"""Typical calls with sparse tensors, from which the table learns what the vendor's wheel refuses.

Each program builds its operands on the CPU and moves them, so that a failure comes from the call
that the program is named after.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

SIZE = 6
LAYOUTS = {"coo": torch.sparse_coo, "csr": torch.sparse_csr}
DTYPES = {"float32": torch.float32, "float16": torch.float16}

# Each call takes a square sparse matrix and a dense matrix of the same shape.
Call = Callable[[Tensor, Tensor], Tensor]

CALLS: dict[str, Call] = {
    "move": lambda s, d: s.cpu(),
    "clone": lambda s, d: s.clone(),
    "cast": lambda s, d: s.to(torch.bfloat16),
    "values": lambda s, d: s.values(),
    "to_dense": lambda s, d: s.to_dense(),
    "from_dense": lambda s, d: d.to_sparse(layout=s.layout),
    "to_coo": lambda s, d: s.to_sparse_coo(),
    "to_csr": lambda s, d: s.to_sparse_csr(),
    "to_csc": lambda s, d: s.to_sparse_csc(),
    "transpose": lambda s, d: s.t(),
    "zeros_like": lambda s, d: torch.zeros_like(s),
    "neg": lambda s, d: -s,
    "abs": lambda s, d: s.abs(),
    "sqrt": lambda s, d: s.sqrt(),
    "relu": lambda s, d: s.relu(),
    "mul_scalar": lambda s, d: s * 2,
    "mul_dense": lambda s, d: s * d,
    "mul_sparse": lambda s, d: s * s,
    "add_to_dense": lambda s, d: d + s,
    "add_to_dense_in_place": lambda s, d: d.clone().add_(s),
    "add_sparse": lambda s, d: s + s,
    "sparse_mask": lambda s, d: d.sparse_mask(s),
    "mm": torch.mm,
    "spmm": lambda s, d: torch.spmm(s, d),
    "matmul": torch.matmul,
    "dense_mm_sparse": lambda s, d: d @ s,
    "sparse_mm_sparse": lambda s, d: torch.sparse.mm(s, s),
    "addmm": lambda s, d: torch.addmm(d, s, d),
    "mv": lambda s, d: torch.mv(s, d[0]),
    "sparse.mm": torch.sparse.mm,
    "sparse.addmm": lambda s, d: torch.sparse.addmm(d, s, d),
    "linear": lambda s, d: torch.nn.functional.linear(d, s),
    "sum": lambda s, d: s.sum(),
    "sum_rows": lambda s, d: s.sum(1, keepdim=True),
}

CALLS_OF_LAYOUT: dict[str, dict[str, Call]] = {
    "coo": {
        "construct": lambda s, d: torch.sparse_coo_tensor(s._indices(), s._values(), s.shape),
        "coalesce": lambda s, d: s.t().coalesce(),
        "div_scalar": lambda s, d: s / 2,
        "pow": lambda s, d: s**2,
        "sub_sparse": lambda s, d: s - s,
        "cat": lambda s, d: torch.cat([s, s]),
        "index_select": lambda s, d: s.index_select(0, s._indices()[0]),
        "bmm": lambda s, d: torch.bmm(s.unsqueeze(0), d.unsqueeze(0)),
        "hspmm": torch.hspmm,
        "smm": torch.smm,
        "norm": lambda s, d: s.norm(),
        "sparse.sum": lambda s, d: torch.sparse.sum(s),
        "sparse.sum_rows": lambda s, d: torch.sparse.sum(s, 1),
        "sparse.softmax": lambda s, d: torch.sparse.softmax(s, 1),
        "sparse.log_softmax": lambda s, d: torch.sparse.log_softmax(s, 1),
    },
    "csr": {
        "construct": lambda s, d: torch.sparse_csr_tensor(
            s.crow_indices(), s.col_indices(), s.values(), s.shape
        ),
        "addmv": lambda s, d: torch.addmv(d[0], s, d[1]),
        "sampled_addmm": lambda s, d: torch.sparse.sampled_addmm(s, d, d),
        "sparse.mm_mean": lambda s, d: torch.sparse.mm(s, d, "mean"),
        "sparse.mm_amax": lambda s, d: torch.sparse.mm(s, d, "amax"),
    },
}

# The calls whose gradient with respect to the dense matrix is taken too.
DIFFERENTIATED = ("mm", "spmm", "dense_mm_sparse", "addmm", "mv", "sparse.mm", "sparse.mm_mean")

OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "SGD": torch.optim.SGD,
    "SGD_momentum": partial(torch.optim.SGD, momentum=0.9),
    "Adagrad": torch.optim.Adagrad,
    "SparseAdam": torch.optim.SparseAdam,
}


def _operands(layout: torch.layout, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    dense = torch.linspace(1, 2, SIZE * SIZE).view(SIZE, SIZE).to(dtype)
    return dense.tril().to_sparse(layout=layout).to("npu"), dense.to("npu")


def _forward(call: Call, layout: torch.layout, dtype: torch.dtype) -> Tensor:
    return call(*_operands(layout, dtype))


def _backward(call: Call, layout: torch.layout, dtype: torch.dtype) -> Tensor:
    sparse, dense = _operands(layout, dtype)
    return torch.autograd.grad(call(sparse, dense.requires_grad_()).sum(), dense)[0]


def _train_embedding(optimizer: str, dtype: torch.dtype) -> Tensor:
    table = torch.nn.Embedding(SIZE, 4, sparse=True, dtype=dtype).to("npu")
    steps = OPTIMIZERS[optimizer](table.parameters(), lr=0.1)
    for _ in range(2):
        steps.zero_grad()
        table(torch.tensor([1, 4, 1]).to("npu")).sum().backward()
        steps.step()
    return table.weight.detach()


def programs() -> dict[str, Callable[[], object]]:
    """Return functions that each make one sparse call on the NPU, named like `mm-coo-float32`."""
    found: dict[str, Callable[[], object]] = {}
    for dtype_name, dtype in DTYPES.items():
        for layout_name, layout in LAYOUTS.items():
            for name, call in (CALLS | CALLS_OF_LAYOUT[layout_name]).items():
                key = f"{name}-{layout_name}-{dtype_name}"
                found[key] = partial(_forward, call, layout, dtype)
                if name in DIFFERENTIATED:
                    found[f"{key}-backward"] = partial(_backward, call, layout, dtype)
        for name in OPTIMIZERS:
            found[f"embedding-{name}-{dtype_name}"] = partial(_train_embedding, name, dtype)
    return found

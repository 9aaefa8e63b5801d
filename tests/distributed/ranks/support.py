"""Helpers for the tests of fused collectives. Every rank generates the inputs of all ranks."""

from contextlib import contextmanager

import pytest
import torch
import torch.distributed as dist
from torch.utils._pytree import tree_map_only

from tests.ops.harness import assert_close

RANK, SIZE = dist.get_rank(), dist.get_world_size()
RANKS = range(SIZE)
_NAME = torch.npu.get_device_name()
CHIP = "950" if "950" in _NAME else "A3" if "910_93" in _NAME else "A2"


def backend_of(group):
    return group._get_backend(torch.device("npu"))


WORLD = backend_of(dist.group.WORLD).get_hccl_comm_name(RANK)


def on(*chips):
    """Mark the chips that support a two-rank test. test_distributed.py selects by this mark."""
    return pytest.mark.chips(**{f"on_{chip}": chip in chips for chip in ("A2", "A3", "950")})


def each_rank(draw, *arguments, **named):
    return [draw(*arguments, **named) for _ in RANKS]


@contextmanager
def new_communicator():
    """Yield the backend of a new group, for tests that modify it or make it fail."""
    group = dist.new_group()
    yield backend_of(group)
    dist.barrier()
    dist.destroy_process_group(group)


_checked = set()


def call(name, *args, **named):
    """Call an operator with its tensors moved to the NPU. Its first call also runs opcheck."""
    operator = getattr(torch.ops.npu, name).default
    args, named = tree_map_only(torch.Tensor, torch.Tensor.npu, (args, named))
    results = operator(*args, **named)
    if name not in _checked:
        _checked.add(name)
        for argument in operator._schema.arguments[len(args) :]:
            if not argument.kwarg_only:
                args += (named.pop(argument.name, argument.default_value),)
        checks = ("test_schema", "test_faketensor", "test_aot_dispatch_dynamic")
        torch.library.opcheck(operator, args, named, test_utils=checks)
    return results


def close(got, want, tolerance=None):
    tolerance = (
        {torch.float16: 4e-3, torch.bfloat16: 3e-2}.get(got.dtype, 1e-4)
        if tolerance is None
        else tolerance
    )
    assert_close(got, want, tolerance, "the result")

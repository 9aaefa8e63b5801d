"""Scatter operators with expanded indices and with empty dimensions."""

import pytest
import torch

from tests.support import assert_matches, on_npu

pytestmark = pytest.mark.filterwarnings("ignore")

SCATTERS = {
    "assign": lambda x, index, source: x.scatter(0, index, source),
    "assign a scalar": lambda x, index, source: x.scatter(0, index, 7),
    "add": lambda x, index, source: x.scatter_add(0, index, source),
    "add a scalar": lambda x, index, source: x.scatter(0, index, 7, reduce="add"),
    "multiply": lambda x, index, source: x.scatter(0, index, source, reduce="multiply"),
    "multiply in place": lambda x, index, source: x.scatter_(0, index, 3, reduce="multiply"),
    "prod": lambda x, index, source: x.scatter_reduce(0, index, source, "prod"),
    "mean": lambda x, index, source: x.scatter_reduce(0, index, source, "mean"),
    "index_reduce": lambda x, index, source: x.index_reduce(0, index[:, 0], source, "prod"),
}


@pytest.mark.parametrize("name", SCATTERS)
@pytest.mark.parametrize("width", [1, 3])
def test_an_expanded_index(name, width):
    def run(x, rows, source):
        return SCATTERS[name](x, rows.as_strided((2, width), (1, 0)), source), x

    arguments = torch.rand(4, width) + 2, torch.tensor([3, 1]), torch.rand(2, width) + 2
    assert_matches(run(*on_npu(arguments)), run(*arguments))


def test_an_expanded_index_of_three_dimensions():
    def run(x, rows, source):
        return x.scatter(1, rows[..., None].expand(2, 2, 5), source), x

    arguments = torch.rand(2, 4, 5), torch.tensor([[3, 1], [0, 2]]), torch.rand(2, 2, 5)
    assert_matches(run(*on_npu(arguments)), run(*arguments))


ON_AN_EMPTY_TENSOR = {
    "index_add": lambda x, index, source: x.index_add(0, index, source),
    "index_copy": lambda x, index, source: x.index_copy(0, index, source),
    "index_fill": lambda x, index, source: x.index_fill(0, index, 1),
    "index_reduce": lambda x, index, source: x.index_reduce(0, index, source, "amax"),
    "scatter": lambda x, index, source: x.scatter(0, index, source),
    "scatter a scalar": lambda x, index, source: x.scatter_(0, index, 1),
    "scatter_add": lambda x, index, source: x.scatter_add(0, index, source),
    "scatter_reduce": lambda x, index, source: x.scatter_reduce(0, index, source, "sum"),
    "gather": lambda x, index, source: x.gather(0, index),
}


@pytest.mark.parametrize("name", ON_AN_EMPTY_TENSOR)
def test_any_index_into_an_empty_dimension_is_out_of_range(name):
    x, index, source = on_npu((torch.ones(0), torch.tensor([0]), torch.ones(1)))
    with pytest.raises(IndexError, match="out of range"):
        ON_AN_EMPTY_TENSOR[name](x, index, source)
    assert ON_AN_EMPTY_TENSOR[name](x, index[:0], source[:0]).numel() == 0

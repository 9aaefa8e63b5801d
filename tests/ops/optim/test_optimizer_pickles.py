"""Optimizers that an earlier release pickled, under its module names, still load and step."""

import pickle

import pytest
import torch

from torch_npu import optim

OLD_MODULES = {
    **dict.fromkeys(["AdamP", "BertAdam", "Lamb", "RMSpropTF"], "_published"),
    **dict.fromkeys(["Adadelta", "Adam", "AdamW", "RMSprop", "SGD"], "_standard"),
}


@pytest.mark.parametrize(("name", "old_module"), OLD_MODULES.items())
def test_a_pickle_that_names_an_old_module_loads(name, old_module):
    weight = torch.nn.Parameter(torch.randn(4, 4, device="npu"))
    weight.grad = torch.ones_like(weight)
    optimizer = getattr(optim, f"NpuFused{name}")([weight], lr=0.1)
    optimizer.step()

    # Protocol 2, which torch.save uses, stores a class's module as a line of text.
    data, module = pickle.dumps(optimizer, protocol=2), type(optimizer).__module__.encode()
    assert module in data
    loaded = pickle.loads(data.replace(module, f"torch_npu.optim.{old_module}".encode()))

    (loaded_weight,) = loaded.param_groups[0]["params"]
    loaded_weight.grad = weight.grad.clone()
    loaded.step()
    optimizer.step()
    assert type(loaded) is type(optimizer) and torch.equal(loaded_weight, weight)

"""The strategies in which each torch_npu operator may be split among ranks, a module to a family.

An operator without a rule runs on whole tensors.
"""

import importlib
import pkgutil

from torch_npu.distributed._sharding.rules import (
    SUM,
    ShardingStrategy,
    primitive_operators,
    sharding_strategies,
)

__all__ = ["SUM", "ShardingStrategy", "primitive_operators", "sharding_strategies"]

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")

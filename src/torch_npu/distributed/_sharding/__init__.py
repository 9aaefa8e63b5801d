"""The sharding strategies of the torch_npu operators, with one module for each operator family.

An operator without a rule runs on replicated tensors.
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

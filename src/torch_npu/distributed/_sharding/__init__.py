"""The ways in which each torch_npu operator may be split among ranks, a module to a family.

An operator without a rule runs on whole tensors.
"""

import importlib
import pkgutil

from torch_npu.distributed._sharding.rules import SUM, Way, primitive_operators, ways_to_split

__all__ = ["SUM", "Way", "primitive_operators", "ways_to_split"]

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")

"""Says whether a card would accept a Triton kernel. Importing it imports no Triton.

`rules` need no package. `compiler` runs Huawei's, as far as its last form before a binary.
"""

from torch_npu._triton.judge.kernel import judge
from torch_npu._triton.judge.rules import launch_problems
from torch_npu._triton.judge.verdict import Kind, Overflow, Place, Problem, Verdict

__all__ = ["Kind", "Overflow", "Place", "Problem", "Verdict", "judge", "launch_problems"]

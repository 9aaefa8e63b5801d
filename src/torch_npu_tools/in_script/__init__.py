"""What `torch-npu check` runs inside a script's processes, under our adapter or the vendor's.

Nothing here may import torch_npu's own modules, since the vendor's wheel has other ones.
"""

# The environment variables through which `check` sets these hooks up.
STEP_LIMIT_VARIABLE = "_TORCH_NPU_CHECK_STEPS"
WARNING_TAP_VARIABLE = "_TORCH_NPU_CHECK_WARNING_TAP"

# The name of a finding at a line that the emulator cannot run under the vendor's wheel.
UNJUDGED = "not judged"

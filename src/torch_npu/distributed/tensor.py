"""DTensor support for the NPU, which importing this or `torch.distributed.tensor` turns on."""

import torch.distributed.tensor  # noqa: F401

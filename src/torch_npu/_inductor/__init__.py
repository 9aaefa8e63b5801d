"""Inductor on the NPU, with kernels from its own C++ generator where the runtime can run those."""

import torch._dynamo  # noqa: F401  (which registers the device)

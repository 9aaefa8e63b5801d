"""Inductor on the NPU. Its C++ code generator makes the kernels, if the runtime can run them."""

import torch._dynamo  # noqa: F401  (Importing Dynamo registers the device with it.)

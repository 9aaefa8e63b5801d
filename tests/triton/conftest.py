"""Gives each run of the tests its own cache of Triton kernels."""

import os

import pytest

from tests.triton.support import TRITON_ASCEND
from torch_npu._triton import building

if TRITON_ASCEND.is_dir():  # Huawei's compiler takes its input from a tool in that package.
    os.environ.setdefault("TORCH_NPU_TRITON_ASCEND", str(TRITON_ASCEND))


@pytest.fixture(autouse=True, scope="session")
def _triton_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.mktemp("triton")))
        yield


@pytest.fixture
def optimize(monkeypatch):
    """Return a function after which every launch uses its kernel's optimized build."""
    address = building.Kernel.address
    return lambda: monkeypatch.setattr(building.Kernel, "address", lambda k, _: address(k, 2**62))

"""The emulator's side of abi/triton_program.h, with operands that kernels rarely give."""

import ctypes
import random
import subprocess
from pathlib import Path

import pytest
import torch

from torch_npu import _C

pytestmark = pytest.mark.emulator


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    library = tmp_path_factory.mktemp("services") / "kernel.so"
    source, headers = Path(__file__).with_name("services_kernel.cpp"), _C.emulator_home()
    flags = ["-std=c++17", "-shared", "-fPIC", f"-I{headers}/include"]
    subprocess.check_call(["g++", *flags, source, "-o", library])

    def launch(name, *arguments):
        kernel = ctypes.addressof(ctypes.c_char.in_dll(ctypes.CDLL(str(library)), name))
        roles = "".join("i" if isinstance(value, int) else "w" for value in arguments)
        _C.launch_triton(kernel, name, roles, 1, 1, 1, *arguments)

    return launch


def move(call, name, memory, ends, mask, tile):
    """Return whether the rows were moved, and then the memory and the tile."""
    memory, tile, moved = memory.npu(), tile.npu(), torch.tensor(False).npu()
    call(name, memory, ends.npu(), mask if mask is None else mask.npu(), tile, moved, *tile.shape)
    return moved.item(), memory.cpu(), tile.cpu()


def random_bytes(*shape):
    return torch.randint(256, shape, dtype=torch.uint8)


@pytest.mark.parametrize("name", ["load_rows", "store_rows"])
def test_rows_move_or_fault_as_their_elements_would(call, name):
    chance, faults = random.Random(0), 0
    for _ in range(300):
        rows, length = chance.randint(1, 4), chance.choice([1, 2, 3, 8, 19])
        size = chance.choice([1, 2, 4, 8])
        steps = torch.tensor([[chance.choice([1, 1, 1, 0, -1, 2, -3])] for _ in range(rows)])
        starts = (torch.randint(-2, 202, (rows, 1)) + steps * torch.arange(length)) * size
        mask = torch.rand(rows, length) < chance.choice([0, 0.3, 0.9, 1])
        memory, tile = random_bytes(200 * size), random_bytes(rows, length, size)
        ends = starts[:, [0, -1]]
        ends[~mask.any(1)] = torch.randint(-(1 << 62), 1 << 62, (2,))
        operands = memory, ends, None if mask.all() and chance.random() < 0.5 else mask, tile
        if any(not 0 <= start < len(memory) for start in starts[mask]):
            faults += 1
            with pytest.raises(torch.AcceleratorError, match="is out of bounds"):
                move(call, name, *operands)
            continue
        moved, *results = move(call, name, *operands)
        for row, lane in mask.nonzero().tolist():
            pair = tile[row, lane], memory[starts[row, lane] :][:size]
            torch.Tensor.copy_(*(pair if name == "load_rows" else pair[::-1]))
        assert moved and all(map(torch.equal, results, (memory, tile)))
    assert 20 < faults < 200


@pytest.mark.parametrize("masked", [0, 5])
def test_long_rows_at_the_end_of_a_large_storage(call, masked):
    memory, tile = random_bytes(4 << 20), random_bytes(1, 777, 4)
    kept = 4 * (777 - masked)
    ends, mask = len(memory) - kept + torch.tensor([[0, 4 * 776]]), torch.arange(777) < 777 - masked
    *_, loaded = move(call, "load_rows", memory, ends, mask, tile)
    _, stored, _ = move(call, "store_rows", memory, ends, mask, tile)
    assert torch.equal(loaded.flatten(), torch.cat([memory[-kept:], tile.flatten()[kept:]]))
    assert torch.equal(stored, torch.cat([memory[:-kept], tile.flatten()[:kept]]))


@pytest.mark.parametrize("name", ["load_rows", "store_rows"])
def test_an_uneven_row_moves_nothing(call, name):
    memory, tile = random_bytes(64), random_bytes(2, 4, 4)
    moved, *results = move(call, name, memory, torch.tensor([[0, 12], [16, 32]]), None, tile)
    assert not moved and all(map(torch.equal, results, (memory, tile)))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_dot_takes_any_sizes(call, dtype):
    chance = random.Random(0)
    limit = 1 << 20 if dtype == "int32" else 50  # Floats stay exact, and integers wrap around.
    for m in (*range(1, 21), 64):
        n, k = chance.choice([127, 128, chance.randint(1, 130)]), chance.randint(1, 33)
        a, b, c = (torch.randint(-limit, limit, shape) for shape in ((m, k), (k, n), (m + 1, n)))
        operands = [x.to(getattr(torch, dtype)).npu() for x in (a, b, c)]
        call(f"dot_{dtype}", *operands, m, n, k)
        c[:m] += a @ b
        assert torch.equal(operands[2].cpu(), c.to(operands[2].dtype))

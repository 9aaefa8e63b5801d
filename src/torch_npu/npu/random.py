"""Seeding, saving and restoring the devices' default random number generators."""

from collections.abc import Iterable

import torch

from torch_npu import _C
from torch_npu.npu._utils import DeviceLike, _get_device_index


def _generator(device: DeviceLike = None) -> torch.Generator:
    return _C.default_generator(_get_device_index(device))


def get_rng_state(device: DeviceLike = "npu") -> torch.Tensor:
    """Return the state of a device's default generator.

    Args:
        device: The NPU, as an index, a string or a `torch.device`. By default, the current one.

    Returns:
        A CPU tensor of 16 bytes: the seed, and then the offset.
    """
    return _generator(device).get_state()


def get_rng_state_all() -> list[torch.Tensor]:
    """Return the states of all devices' default generators, in the order of the devices."""
    return [get_rng_state(index) for index in range(_C.device_count())]


def set_rng_state(new_state: torch.Tensor, device: DeviceLike = "npu") -> None:
    """Restore the state of a device's default generator.

    Args:
        new_state: A result of `get_rng_state`.
        device: The NPU, as an index, a string or a `torch.device`. By default, the current one.
    """
    _generator(device).set_state(new_state.contiguous())


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    """Restore the states of the devices' default generators.

    Args:
        new_states: One state for each device, as `get_rng_state_all` returns them.
    """
    for index, state in enumerate(new_states):
        set_rng_state(state, index)


def manual_seed(seed: int) -> None:
    """Seed the current device's default generator.

    Args:
        seed: The seed.
    """
    _generator().manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    """Seed the default generators of all devices. This does not load CANN.

    Args:
        seed: The seed, which is taken modulo 2**64.
    """
    _C.seed_all(int(seed) % 2**64)


def seed() -> None:
    """Seed the current device's default generator with a random value."""
    _generator().seed()


def seed_all() -> None:
    """Seed the default generators of all devices with the same random value."""
    manual_seed_all(_generator().seed())


def initial_seed() -> int:
    """Return the seed of the current device's default generator."""
    return _generator().initial_seed()

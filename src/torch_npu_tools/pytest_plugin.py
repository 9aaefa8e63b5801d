"""A pytest plugin that runs tests on an emulated chip. It is inactive unless an option is set."""

import os
from collections.abc import Iterator

import pytest

from torch_npu_tools.in_script import exceptions

_EMULATOR_OPTIONS = {
    "npu_chip": ("NPU_EMU_CHIP", "emulate this chip, such as Ascend950DT"),
    "npu_devices": ("NPU_EMU_DEVICES", "emulate this many devices"),
    "npu_jitter": ("NPU_EMU_JITTER", "delay streams at random, with this seed"),
}
_NO_FALLBACK = "TORCH_NPU_FALLBACK_CPU_DISABLE"
_SETTINGS = pytest.StashKey[dict[str, str]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    """Declare the `--npu-*` options and their equivalents in pytest's configuration file."""
    group = parser.getgroup("npu", "Ascend NPUs (torch_npu)")
    for name, (_, text) in _EMULATOR_OPTIONS.items():
        group.addoption(f"--{name.replace('_', '-')}", help=text)
        parser.addini(name, text)
    text = "fail a test that runs an operator on the CPU instead of the NPU"
    group.addoption("--npu-no-fallback", action="store_true", help=text)
    parser.addini("npu_no_fallback", text, type="bool")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Export the options as environment variables before any conftest is imported.

    A conftest may use the device, which reads these variables only once.
    """

    def chosen(name: str) -> object:
        return getattr(early_config.known_args_namespace, name) or early_config.getini(name)

    options = _EMULATOR_OPTIONS.items()
    settings = {variable: str(chosen(name)) for name, (variable, _) in options if chosen(name)}
    if settings:
        settings["TORCH_NPU_RUNTIME"] = "emulator"
    if chosen("npu_no_fallback"):
        settings[_NO_FALLBACK] = "1"
    os.environ.update(settings)
    early_config.stash[_SETTINGS] = settings


def _settings(config: pytest.Config) -> dict[str, str]:
    return config.stash.get(_SETTINGS, {})


def pytest_configure(config: pytest.Config) -> None:
    """Register the `npu_fallback` marker, and fail early if the device cannot be set up."""
    config.addinivalue_line("markers", "npu_fallback: may run operators on the CPU")
    if not _settings(config):
        return
    try:
        import torch_npu

        torch_npu.npu.get_device_name(0)
    except (ImportError, RuntimeError, ValueError) as error:
        raise pytest.UsageError(f"The NPU cannot be set up: {error}") from None


def pytest_report_header(config: pytest.Config) -> list[str]:
    """Describe the device in the header of pytest's output."""
    if not (settings := _settings(config)):
        return []
    from torch_npu import npu

    parts = [f"{npu.device_count()} x {npu.get_device_name(0)}"]
    parts += ["emulated"] if npu.is_emulated() else []
    parts += [f"jitter seed {settings['NPU_EMU_JITTER']}"] if "NPU_EMU_JITTER" in settings else []
    parts += ["no CPU fallback"] if _NO_FALLBACK in settings else []
    return [f"npu: {', '.join(parts)}"]


def pytest_exception_interact(call: "pytest.CallInfo[object]") -> None:
    """Tell `torch-npu check`, if it is watching, at which line a test failed."""
    if call.excinfo:
        exceptions.report(call.excinfo.value)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Iterator[None]:
    """Allow CPU fallbacks in a marked test, and synchronize the device after each test."""
    if not _settings(item.config):
        yield
        return
    from torch_npu import npu

    with pytest.MonkeyPatch.context() as patch:
        if item.get_closest_marker("npu_fallback"):
            patch.setenv(_NO_FALLBACK, "0")
        yield
    if npu.is_initialized():
        npu.synchronize()  # A fault must fail the test that queued the kernel.

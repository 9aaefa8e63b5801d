"""Turns the facts about the machine and the probe's outcome into findings with remedies."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from torch_npu_tools.doctor.machine import CONTROL_NODES, Machine, normalize_name, read_settings
from torch_npu_tools.doctor.probe import Probe

_Release = tuple[int, ...]

_OLDEST_PYTHON = (3, 10)
# The newest Python that the vendor supports with each torch release.
_NEWEST_PYTHON: dict[_Release, _Release] = {
    (2, 7): (3, 13), (2, 8): (3, 13), (2, 9): (3, 13), (2, 10): (3, 13),
    (2, 11): (3, 14), (2, 12): (3, 14), (2, 13): (3, 14),
}  # fmt: skip
# The range of CANN versions that the vendor's current releases support. Our loader accepts 8.1.RC1
# and anything newer.
_OLDEST_CURRENT_CANN, _NEWEST_CANN = (8, 5), (9, 1)

_INSTALL_CANN = (
    "bash Ascend-cann-toolkit_9.1.0_linux-*.run --install && "
    "bash Ascend-cann-*-ops_9.1.0_linux-*.run --install && "
    "source /usr/local/Ascend/cann/set_env.sh"
)
_INSTALL_DRIVER = "sudo bash Ascend-hdk-*-npu-driver_*.run --full --install-for-all"
_IN_CONTAINER = "In a container, add -v /usr/local/Ascend/driver:/usr/local/Ascend/driver:ro."
_BARE_ENVIRONMENT = "python3.12 -m venv npu-env && source npu-env/bin/activate"


@dataclass(frozen=True)
class Finding:
    """One line of the report. `remedy` is a shell command."""

    status: Literal["ok", "warning", "problem", "skipped"]
    subject: str
    text: str
    remedy: str | None = None


def _release(version: str) -> _Release:
    return tuple(int(part) for part in re.findall(r"\d+", version)[:2])


def _dotted(release: _Release) -> str:
    return ".".join(map(str, release))


def _pip(machine: Machine, arguments: str) -> str:
    return f"{shlex.quote(machine.executable)} -m pip {arguments}"


def _rebuild(machine: Machine) -> str:
    command = _pip(machine, "install --no-build-isolation --no-deps --force-reinstall .")
    return f"{command}  # in the source tree"


def _system(machine: Machine) -> Finding:
    text = f"{machine.distribution}, {machine.processor}"
    if machine.system == "Linux" and machine.processor in ("x86_64", "aarch64"):
        return Finding("ok", "OS", text)
    text += ". CANN and the emulator need Linux on x86_64 or aarch64."
    return Finding("problem", "OS", text, "docker run -it python:3.12 bash")


def _python(machine: Machine, probe: Probe) -> Finding:
    python, torch = _release(machine.python), _release(probe.facts.get("torch", ""))
    text = f"{machine.python} at {machine.executable}"
    if python < _OLDEST_PYTHON:
        text += f". It must be {_dotted(_OLDEST_PYTHON)} or newer."
        return Finding("problem", "Python", text, _BARE_ENVIRONMENT)
    if python > (newest := _NEWEST_PYTHON.get(torch, python)):
        text += f". Torch {_dotted(torch)} is paired with Python {_dotted(newest)} at most."
        return Finding("warning", "Python", text, _BARE_ENVIRONMENT)
    return Finding("ok", "Python", text)


def _card(machine: Machine) -> Iterator[Finding]:
    if not machine.card_nodes and not machine.cards_on_bus:
        yield Finding("ok", "card", "none")
        return
    # A process that cannot see the machine's card may be meant to use the emulator, so then its
    # problems are only warnings.
    severity: Literal["problem", "warning"] = "problem" if machine.card_nodes else "warning"
    absent = [node for node in CONTROL_NODES if node not in machine.control_nodes]
    if not machine.card_nodes:
        absent.insert(0, "/dev/davinci0")
    if absent:
        yield Finding(
            "warning",
            "card",
            f"There is an Ascend card, but no {', '.join(absent)}. Either the driver is not "
            "loaded, or this is a container that was not given them.",
            f"docker run {' '.join(f'--device {node}' for node in absent)} ...",
        )
    if machine.closed_nodes:
        groups = shlex.quote(",".join(sorted(set(machine.closed_nodes.values()))))
        text = f"This user cannot open {', '.join(machine.closed_nodes)}."
        yield Finding(severity, "card", text, f'sudo usermod -aG {groups} "$USER"  # log in again')
    elif not absent:
        yield Finding("ok", "card", ", ".join(machine.card_nodes))
    if machine.driver:
        yield Finding("ok", "driver", machine.driver)
    else:
        text = f"The Ascend driver was not found. {_IN_CONTAINER}"
        yield Finding(severity, "driver", text, _INSTALL_DRIVER)


def _torch(machine: Machine, probe: Probe) -> Finding:
    if probe.failed_stage != "torch":
        return Finding("ok", "torch", probe.facts["torch"])
    built_for = _release(probe.facts.get("built_for", ""))
    wanted = f"'torch=={_dotted(built_for)}.*'" if built_for else "torch"
    remedy = _pip(machine, f"install --force-reinstall {wanted}")
    return Finding("problem", "torch", f"It cannot be imported. {probe.error}", remedy)


def _invalid_setting(probe: Probe, settings: Mapping[str, str]) -> str | None:
    """Return the variable that the error blames, if any.

    Only the first sentence names it. Later sentences may name other variables as advice.
    """
    first_sentence = probe.error.partition(". ")[0]
    return next((word for word in re.findall(r"\w+", first_sentence) if word in settings), None)


def _failure(probe: Probe, settings: Mapping[str, str], subject: str, remedy: str) -> Finding:
    if name := _invalid_setting(probe, settings):
        remedy = f"unset {name}"
    return Finding("problem", subject, probe.error, remedy)


def _package(machine: Machine, probe: Probe, settings: Mapping[str, str]) -> Iterator[Finding]:
    versions = ", ".join(machine.package_versions) or "no version"
    if len(machine.package_versions) > 1:
        text = f"Several are installed, and their files may be mixed: {versions}."
        remedy = _pip(machine, "uninstall torch-npu") + "  # until none is left; then install one"
        yield Finding("warning", "torch_npu", text, remedy)
    built_for, torch = probe.facts.get("built_for"), probe.facts.get("torch")
    if built_for and torch and _release(built_for) != _release(torch):
        yield Finding(
            "problem",
            "torch_npu",
            f"{versions} was built for torch {built_for}, not {torch}. To keep this torch, build "
            "torch_npu again with `pip install --no-build-isolation .`. Otherwise:",
            _pip(machine, f"install 'torch=={_dotted(_release(built_for))}.*'"),
        )
    elif probe.failed_stage == "torch_npu":
        yield _failure(probe, settings, "torch_npu", _rebuild(machine))
    elif "package_folder" in probe.facts:
        yield Finding("ok", "torch_npu", f"{versions} in {probe.facts['package_folder']}")


def _cann(machine: Machine, probe: Probe, settings: Mapping[str, str]) -> Iterator[Finding]:
    if probe.failed_stage == "CANN":
        lacks_driver = "belongs to the Ascend driver" in probe.error
        remedy = _INSTALL_DRIVER if lacks_driver else _INSTALL_CANN
        if "sees no card" in probe.error:
            remedy = "export TORCH_NPU_RUNTIME=emulator  # or give this process /dev/davinci*"
        yield _failure(probe, settings, "CANN", remedy)
    if "cann" not in probe.facts:
        return
    version, release = probe.facts["cann"], _release(probe.facts["cann"])
    text = f"{version} at {probe.facts['cann_home']}"
    if probe.facts["emulated"] and machine.card_nodes:
        text = "The emulator is in use, although there is a card."
        yield Finding("warning", "CANN", text, "unset TORCH_NPU_RUNTIME ASCEND_HOME_PATH")
    elif probe.facts["emulated"]:
        yield Finding("ok", "CANN", f"the emulator, as CANN {version}")
    elif _OLDEST_CURRENT_CANN <= release <= _NEWEST_CANN:
        yield Finding("ok", "CANN", text)
    elif release and release < _OLDEST_CURRENT_CANN:
        text += ". It loads, but lacks newer operators, which are composed or run on the CPU."
        yield Finding("warning", "CANN", text, _INSTALL_CANN)
    else:
        text += f". This torch_npu knows CANN only up to {_dotted(_NEWEST_CANN)}."
        yield Finding("warning", "CANN", text, _INSTALL_CANN)


def _device(machine: Machine, probe: Probe, settings: Mapping[str, str]) -> Iterator[Finding]:
    remedy = "npu-smi info  # shows the card's health, and who else uses it"
    if probe.facts.get("emulated"):
        suspects = [name for name in settings if name.startswith("NPU_EMU_")]
        remedy = f"unset {' '.join(suspects)}" if suspects else _rebuild(machine)
    if probe.failed_stage == "device":
        if "ASCEND_RT_VISIBLE_DEVICES" in probe.error:
            remedy = "unset ASCEND_RT_VISIBLE_DEVICES"
        yield _failure(probe, settings, "device", remedy)
    elif "chip" in probe.facts:
        yield Finding("ok", "device", f"{probe.facts['devices']} x {probe.facts['chip']}")
    if probe.failed_stage == "operator":
        lacks_library = "Reinstall CANN" in probe.error or "Install a complete CANN" in probe.error
        yield _failure(probe, settings, "operator", _INSTALL_CANN if lacks_library else remedy)
    elif probe.failed_stage:
        yield Finding("skipped", "operator", f"not tried, since {probe.failed_stage} failed")
    else:
        yield Finding("ok", "operator", "a matmul on npu:0 agrees with the CPU")


def _triton(machine: Machine, probe: Probe) -> Finding:
    text = " and ".join(f"{name} {version}" for name, version in machine.tritons.items())
    remedy = f"{_pip(machine, 'uninstall triton')} && "
    remedy += _pip(machine, "install --force-reinstall --no-deps triton-ascend")
    if len(machine.tritons) > 1:
        text += ". Both are imported as `triton`, so their files may be mixed."
        return Finding("warning", "Triton", text, remedy)
    if "triton" in machine.tritons and probe.facts.get("emulated") is False:
        text += ". Only triton-ascend can compile Triton kernels for a card."
        return Finding("warning", "Triton", text, remedy)
    return Finding("ok", "Triton", text or "none; only Triton kernels need it")


def _misspelled(settings: Mapping[str, str]) -> Iterator[Finding]:
    """Find variables whose names differ from ours only by case or by invisible characters.

    For example, a byte-order mark in a settings file becomes part of the first name in it.
    """
    for name, value in settings.items():
        if (normalized := normalize_name(name)) != name and normalized not in settings:
            text = f"{name!a} is set, but only {normalized} is read."
            yield Finding(
                "warning", "settings", text, f"export {normalized}={shlex.quote(value.strip())}"
            )


def examine(machine: Machine, probe: Probe, environment: Mapping[str, str]) -> list[Finding]:
    """Return all findings, in the order in which they are printed."""
    settings = read_settings(environment)
    return [
        _system(machine),
        *_card(machine),
        _python(machine, probe),
        _torch(machine, probe),
        *_package(machine, probe, settings),
        *_cann(machine, probe, settings),
        _triton(machine, probe),
        *_misspelled(settings),
        *_device(machine, probe, settings),
    ]

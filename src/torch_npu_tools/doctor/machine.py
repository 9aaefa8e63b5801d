"""Collects the facts about the machine that need neither torch nor CANN to be loaded."""

import os
import platform
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from itertools import islice
from pathlib import Path

from torch_npu_autoload.settings import BLANKS

# A process that uses a card opens these device nodes as well as the card's own.
CONTROL_NODES = ("/dev/davinci_manager", "/dev/devmm_svm", "/dev/hisi_hdc")

_HUAWEI = "0x19e5"
_ACCELERATOR_CLASS = "0x12"
_SETTING_PREFIXES = (
    "ACL_", "ASCEND_", "CPU_AFFINITY_CONF", "HCCL_", "INF_NAN_MODE_", "NPU_ASD_", "NPU_EMU_",
    "OOM_SNAPSHOT_", "PER_STREAM_QUEUE", "PYTORCH_ALLOC_CONF", "PYTORCH_NO_NPU_", "PYTORCH_NPU_",
    "RANK_TABLE_FILE", "STREAMS_PER_DEVICE", "TASK_QUEUE_ENABLE", "TORCH_ACL_",
    "TORCH_DEVICE_BACKEND_AUTOLOAD", "TORCH_HCCL_", "TORCH_NPU_", "TORCH_TRANSFER_TO_NPU",
)  # fmt: skip


@dataclass
class Machine:
    """The operating system, the Python environment, and the Ascend cards and driver."""

    system: str
    distribution: str
    processor: str
    python: str
    executable: str
    package_versions: list[str]  # One for each installed distribution named torch-npu.
    tritons: dict[str, str]  # The version of each distribution that is imported as `triton`.
    cards_on_bus: int
    card_nodes: list[str]
    control_nodes: list[str]
    closed_nodes: dict[str, str]  # Maps each node that this user cannot open to its group.
    driver: str | None


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""


def _read_value(path: Path, key: str) -> str | None:
    """Return a key's value from a file of `key=value` lines, such as the installers write."""
    pairs = (line.partition("=") for line in _read(path).splitlines())
    return next((value.strip(' "') for name, _, value in pairs if name.strip() == key), None)


def _group(node: Path) -> str:
    with suppress(KeyError):
        return node.group()
    return str(node.stat().st_gid)  # A container often has no name for the group.


def _is_card(function: Path) -> bool:
    is_huawei = _read(function / "vendor").strip() == _HUAWEI
    return is_huawei and _read(function / "class").startswith(_ACCELERATOR_CLASS)


def read_machine(root: Path = Path("/")) -> Machine:
    """Inspect the machine whose file system is at `root`."""
    cards = [f"/dev/{node.name}" for node in sorted(root.glob("dev/davinci[0-9]*"))]
    controls = [name for name in CONTROL_NODES if (root / name[1:]).exists()]
    nodes = {name: root / name[1:] for name in cards + controls}
    home = _read_value(root / "etc/ascend_install.info", "Driver_Install_Path_Param")
    driver = root / (home or "/usr/local/Ascend").lstrip("/") / "driver"
    return Machine(
        system=platform.system(),
        distribution=_read_value(root / "etc/os-release", "PRETTY_NAME") or platform.platform(),
        processor=platform.machine(),
        python=platform.python_version(),
        executable=sys.executable,
        package_versions=sorted({d.version for d in metadata.distributions(name="torch-npu")}),
        tritons={
            name: distribution.version
            for name in ("triton", "triton-ascend")
            for distribution in islice(metadata.distributions(name=name), 1)
        },
        cards_on_bus=sum(map(_is_card, root.glob("sys/bus/pci/devices/*"))),
        card_nodes=cards,
        control_nodes=controls,
        closed_nodes={
            name: _group(node)
            for name, node in nodes.items()
            if node.exists() and not os.access(node, os.R_OK | os.W_OK)
        },
        driver=_read_value(driver / "version.info", "Version"),
    )


def normalize_name(name: str) -> str:
    """Return a variable's name in upper case, without surrounding blanks or a byte-order mark."""
    return name.strip(BLANKS).upper()


def read_settings(environment: Mapping[str, str]) -> dict[str, str]:
    """Return only the variables of torch_npu, CANN and HCCL, since the report may be published."""
    names = [name for name in environment if normalize_name(name).startswith(_SETTING_PREFIXES)]
    return {name: environment[name] for name in sorted(names)}

"""The settings that the vendor's profiler has beyond torch's."""

from collections.abc import Sequence
from typing import Any


class ProfilerLevel:
    Level0 = "Level0"
    Level1 = "Level1"
    Level2 = "Level2"
    Level_none = "Level_none"


class AiCMetrics:
    PipeUtilization = "ACL_AICORE_PIPE_UTILIZATION"
    ArithmeticUtilization = "ACL_AICORE_ARITHMETIC_UTILIZATION"
    Memory = "ACL_AICORE_MEMORY_BANDWIDTH"
    MemoryL0 = "ACL_AICORE_L0B_AND_WIDTH"
    MemoryUB = "ACL_AICORE_MEMORY_UB"
    ResourceConflictRatio = "ACL_AICORE_RESOURCE_CONFLICT_RATIO"
    L2Cache = "ACL_AICORE_L2_CACHE"
    MemoryAccess = "ACL_AICORE_MEMORY_ACCESS"
    AiCoreNone = "ACL_AICORE_NONE"


class ExportType:
    Db = "db"
    Text = "text"


class HostSystem:
    CPU = "cpu"
    MEM = "mem"
    DISK = "disk"
    NETWORK = "network"
    OSRT = "osrt"
    NUMA = "numa"


def _members(choices: type) -> dict[str, Any]:
    return {name: value for name, value in vars(choices).items() if not name.startswith("_")}


def supported_profiler_level() -> set[str]:
    return set(_members(ProfilerLevel).values())


def supported_ai_core_metrics() -> set[str]:
    """No hardware counter is read. The other metrics are accepted with a warning."""
    return {AiCMetrics.AiCoreNone}


def supported_export_type() -> set[str]:
    return set(_members(ExportType).values())


def _one_of(choices: type, setting: str, given: object) -> Any:
    """By a member's name or value, in any letter case."""
    for name, value in _members(choices).items():
        if str(given).strip().lower() in (name.lower(), str(value).lower()):
            return value
    raise ValueError(f"{setting} cannot be {given!r}. Choose from {', '.join(_members(choices))}.")


def _listed(given: object) -> list[Any]:
    if given is None:
        return []
    return (
        list(given) if isinstance(given, Sequence | set) and not isinstance(given, str) else [given]
    )


def _some_of(choices: type, setting: str, given: object) -> list[Any]:
    return list(dict.fromkeys(_one_of(choices, setting, item) for item in _listed(given)))


def _switch(setting: str, given: object) -> bool:
    word = str(given).strip().lower()
    if word not in ("true", "1", "false", "0", "none"):
        raise ValueError(f"{setting} must be true or false, not {given!r}.")
    return word in ("true", "1")


def _milliseconds(setting: str, given: Any) -> float:
    try:
        if float(given) >= 0:
            return float(given)
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{setting} must be 0 or more milliseconds, not {given!r}.")


class _ExperimentalConfig:
    def __init__(
        self,
        profiler_level: str = ProfilerLevel.Level0,
        aic_metrics: str = AiCMetrics.PipeUtilization,
        l2_cache: bool = False,
        msprof_tx: bool = False,
        mstx: bool = False,
        data_simplification: bool = True,
        record_op_args: bool = False,
        op_attr: bool = False,
        gc_detect_threshold: float | None = None,
        export_type: str | list[str] = ExportType.Text,
        host_sys: list[str] | None = None,
        mstx_domain_include: list[str] | None = None,
        mstx_domain_exclude: list[str] | None = None,
        sys_io: bool = False,
        sys_interconnection: bool = False,
    ) -> None:
        self.profiler_level: str = _one_of(ProfilerLevel, "profiler_level", profiler_level)
        self.tx_enabled = _switch("mstx", mstx) | _switch("msprof_tx", msprof_tx)
        self.mstx_domain_include = [str(name) for name in _listed(mstx_domain_include)]
        self.mstx_domain_exclude = [str(name) for name in _listed(mstx_domain_exclude)]
        self.export_type = _some_of(ExportType, "export_type", export_type) or [ExportType.Text]
        self.gc_detect_threshold = gc_detect_threshold
        if gc_detect_threshold is not None:
            self.gc_detect_threshold = _milliseconds("gc_detect_threshold", gc_detect_threshold)
        # It asks that CANN's intermediate files be deleted, and none are made.
        _switch("data_simplification", data_simplification)

        metric = _one_of(AiCMetrics, "aic_metrics", aic_metrics or AiCMetrics.AiCoreNone)
        counts = self.profiler_level in (ProfilerLevel.Level1, ProfilerLevel.Level2)
        asked = {
            "aic_metrics": counts and metric != AiCMetrics.AiCoreNone,
            "host_sys": bool(_some_of(HostSystem, "host_sys", host_sys)),
            "l2_cache": _switch("l2_cache", l2_cache),
            "op_attr": _switch("op_attr", op_attr),
            "record_op_args": _switch("record_op_args", record_op_args),
            "sys_interconnection": _switch("sys_interconnection", sys_interconnection),
            "sys_io": _switch("sys_io", sys_io),
        }
        self.not_collected = [name for name, is_asked in asked.items() if is_asked]

    @property
    def with_gc(self) -> bool:
        return self.gc_detect_threshold is not None

"""The profiler settings that the vendor adds to PyTorch's, and their parsing."""

from collections.abc import Sequence
from typing import Any


class ProfilerLevel:
    """How much to record on the device.

    `Level0`, `Level1` and `Level2` all record the same kernels, copies and collectives.
    `Level_none` records none of them.
    """

    Level0 = "Level0"
    Level1 = "Level1"
    Level2 = "Level2"
    Level_none = "Level_none"


class AiCMetrics:
    """The groups of AI Core hardware counters. None is collected; see `_ExperimentalConfig`."""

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
    """The output formats. `Db` is SQLite only; `Text` adds the JSON timeline and the CSV tables."""

    Db = "db"
    Text = "text"


class HostSystem:
    """The kinds of host statistics. None is collected, and requesting one gives a warning."""

    CPU = "cpu"
    MEM = "mem"
    DISK = "disk"
    NETWORK = "network"
    OSRT = "osrt"
    NUMA = "numa"


def _members(choices: type) -> dict[str, Any]:
    return {name: value for name, value in vars(choices).items() if not name.startswith("_")}


def supported_profiler_level() -> set[str]:
    """Return the values of `ProfilerLevel`."""
    return set(_members(ProfilerLevel).values())


def supported_ai_core_metrics() -> set[str]:
    """Return only `AiCMetrics.AiCoreNone`, since no hardware counter is read."""
    return {AiCMetrics.AiCoreNone}


def supported_export_type() -> set[str]:
    """Return the values of `ExportType`."""
    return set(_members(ExportType).values())


def _parse_choice(choices: type, setting: str, given: object) -> Any:
    """Return the value of the member whose name or value is given, in any letter case."""
    for name, value in _members(choices).items():
        if str(given).strip().lower() in (name.lower(), str(value).lower()):
            return value
    raise ValueError(f"{setting} cannot be {given!r}. Choose from {', '.join(_members(choices))}.")


def _as_list(given: object) -> list[Any]:
    if given is None:
        return []
    return (
        list(given) if isinstance(given, Sequence | set) and not isinstance(given, str) else [given]
    )


def _parse_choices(choices: type, setting: str, given: object) -> list[Any]:
    return list(dict.fromkeys(_parse_choice(choices, setting, item) for item in _as_list(given)))


def _parse_bool(setting: str, given: object) -> bool:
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
    """Further settings for `torch_npu.profiler.profile`.

    Args:
        profiler_level (str): a `ProfilerLevel`.
        aic_metrics (str): an `AiCMetrics` value. At `Level1` and `Level2`, any but `AiCoreNone`
            gives a warning that the counters are not collected.
        mstx (bool): whether to show the ranges and marks of `torch_npu.npu.mstx`.
        msprof_tx (bool): the older name of `mstx`.
        mstx_domain_include (list of str, optional): show only these domains.
        mstx_domain_exclude (list of str, optional): hide these domains, unless the former is given.
        gc_detect_threshold (float, optional): record Python's garbage collections that take at
            least this many milliseconds.
        export_type (str or list of str): the `ExportType` of the output.
        data_simplification (bool): has no effect, since no intermediate files are written.
        l2_cache, record_op_args, op_attr, host_sys, sys_io, sys_interconnection: not collected.
            Setting one gives a warning when the profiler is created.
    """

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
        self.profiler_level: str = _parse_choice(ProfilerLevel, "profiler_level", profiler_level)
        self.tx_enabled = _parse_bool("mstx", mstx) | _parse_bool("msprof_tx", msprof_tx)
        self.mstx_domain_include = [str(name) for name in _as_list(mstx_domain_include)]
        self.mstx_domain_exclude = [str(name) for name in _as_list(mstx_domain_exclude)]
        self.export_type = _parse_choices(ExportType, "export_type", export_type) or [
            ExportType.Text
        ]
        self.gc_detect_threshold = gc_detect_threshold
        if gc_detect_threshold is not None:
            self.gc_detect_threshold = _milliseconds("gc_detect_threshold", gc_detect_threshold)
        # This option deletes CANN's intermediate files. We write none, so it is only validated.
        _parse_bool("data_simplification", data_simplification)

        metric = _parse_choice(AiCMetrics, "aic_metrics", aic_metrics or AiCMetrics.AiCoreNone)
        has_counters = self.profiler_level in (ProfilerLevel.Level1, ProfilerLevel.Level2)
        requested = {
            "aic_metrics": has_counters and metric != AiCMetrics.AiCoreNone,
            "host_sys": bool(_parse_choices(HostSystem, "host_sys", host_sys)),
            "l2_cache": _parse_bool("l2_cache", l2_cache),
            "op_attr": _parse_bool("op_attr", op_attr),
            "record_op_args": _parse_bool("record_op_args", record_op_args),
            "sys_interconnection": _parse_bool("sys_interconnection", sys_interconnection),
            "sys_io": _parse_bool("sys_io", sys_io),
        }
        self.not_collected = [name for name, is_requested in requested.items() if is_requested]

    @property
    def with_gc(self) -> bool:
        """Whether garbage collections are recorded."""
        return self.gc_detect_threshold is not None

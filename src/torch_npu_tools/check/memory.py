"""Judges a process's memory, from its peaks and from the allocations that found no memory."""

from collections.abc import Iterator

from torch_npu_tools.check.kinds import ADVICE
from torch_npu_tools.check.report import Row, finding, size

_EXPANDABLE = (
    "The tensors fit, but the free memory is fragmented. Add expandable_segments:True to "
    "PYTORCH_NPU_ALLOC_CONF."
)
_HANDLED = "Nothing needs to change if the script searches for a size that fits."


def _describe(shortage: Row) -> str:
    cached = shortage["reserved"] - shortage["allocated"]
    return (
        f"The allocator cannot find {size(shortage['request'])}. Of the "
        f"{size(shortage['limit'])} that it may use, tensors take {size(shortage['allocated'])}, "
        f"and {size(cached)} is cached but can be neither used nor released."
    )


def _exceeded(shortage: Row, use: Row | None) -> Row:
    """Return the finding for a run that was allowed to continue beyond the capacity."""
    name, where = f"npu:{shortage['device']}", shortage["at"]
    if use and use["excess"]:
        detail = f"The peak exceeds the capacity by {size(use['excess'])}."
        if where["file"]:
            detail += f" Memory first runs out at {where['file']}:{where['line']}."
        return finding("memory", name, detail, use["peak_at"])
    peak = use["peak_allocated"] if use else 0
    fits = shortage["fits_if_expandable"] and peak < shortage["limit"]
    return finding("memory", name, _describe(shortage), where, advice=_EXPANDABLE if fits else "")


def judge(record: Row, capacity: int) -> Iterator[Row]:
    """Yield a process's findings on memory.

    This also sets the `excess` of each of its devices, and the advice for an OutOfMemoryError that
    ended it.
    """
    uses = {use["device"]: use for use in record["memory"]}
    for use in uses.values():
        use["excess"] = max(0, use["peak_allocated"] - capacity)
    shortages = record.get("shortages", [])
    for shortage in shortages:
        if not shortage["raised"]:
            yield _exceeded(shortage, uses.get(shortage["device"]))

    raised = [shortage for shortage in shortages if shortage["raised"]]
    uncaught = [row for row in record["findings"] if row["name"] == "OutOfMemoryError"]
    if raised and uncaught and raised.pop()["fits_if_expandable"]:
        uncaught[-1]["advice"] = _EXPANDABLE
    for shortage in raised:
        detail = f"The script caught an OutOfMemoryError. {_describe(shortage)}"
        advice = _EXPANDABLE if shortage["fits_if_expandable"] else _HANDLED
        name = f"npu:{shortage['device']}, caught"
        row = finding("memory", name, detail, shortage["at"], ADVICE, advice)
        yield row | {"count": shortage["count"]}

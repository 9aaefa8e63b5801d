"""Judges a process's memory, from its peaks and from the allocations that found no memory."""

from collections.abc import Iterator

from torch_npu_tools.check.kinds import ADVICE, FAILS
from torch_npu_tools.check.report import Row, finding, size

_EXPANDABLE = (
    "The tensors fit, but the free memory is fragmented. Add expandable_segments:True to "
    "PYTORCH_NPU_ALLOC_CONF."
)
_CAUGHT = "Nothing needs to change if the script searches for a size that fits."


def _describe(shortage: Row) -> str:
    cached = shortage["reserved"] - shortage["allocated"]
    return (
        f"The allocator cannot find {size(shortage['request'])}. Of the "
        f"{size(shortage['limit'])} that it may use, tensors take {size(shortage['allocated'])}, "
        f"and {size(cached)} is cached but can be neither used nor released."
    )


def _beyond_capacity(uses: list[Row], shortages: list[Row]) -> Iterator[Row]:
    """Yield a finding for each device that was allowed to continue after it ran out of memory."""
    pending = {shortage["device"]: shortage for shortage in shortages}
    for use in uses:
        if use["excess"]:
            detail = f"The peak exceeds the capacity by {size(use['excess'])}."
            first = pending.pop(use["device"], None)
            if first and first["at"]["file"]:
                detail += f" Memory first runs out at {first['at']['file']}:{first['at']['line']}."
            yield finding("memory", f"npu:{use['device']}", detail, use["peak_at"])
    peaks = {use["device"]: use["peak_allocated"] for use in uses}
    for device, shortage in pending.items():
        fits = shortage["fits_if_expandable"] and peaks.get(device, 0) < shortage["limit"]
        advice = _EXPANDABLE if fits else ""
        yield finding("memory", f"npu:{device}", _describe(shortage), shortage["at"], advice=advice)


def _raised(shortages: list[Row], uses: list[Row], findings: list[Row]) -> Iterator[Row]:
    """Yield a finding for each error that the script caught. The last one may have ended it."""
    operators = {use["device"]: use["operators"] for use in uses}
    uncaught = [row for row in findings if row["name"] == "OutOfMemoryError"]
    if shortages and uncaught:
        *shortages, last = shortages
        if last["fits_if_expandable"]:
            uncaught[-1]["advice"] = _EXPANDABLE
    for shortage in shortages:
        name = f"npu:{shortage['device']}, caught"
        detail = f"The script caught an OutOfMemoryError. {_describe(shortage)}"
        severity, advice = ADVICE, _CAUGHT
        # A handler that only logs the error has not saved the run. The failed operator counts too.
        if operators.get(shortage["device"], 0) <= shortage["operators"] + 1:
            detail += " It did no further work on the device."
            severity, advice = FAILS, ""
        advice = _EXPANDABLE if shortage["fits_if_expandable"] else advice
        row = finding("memory", name, detail, shortage["at"], severity, advice)
        yield row | {"count": shortage["count"]}


def judge(records: list[Row], capacity: int) -> list[Row]:
    """Return the findings on memory.

    This also sets the `excess` of each device, and the advice for an uncaught OutOfMemoryError.
    """
    findings: list[Row] = []
    for record in records:
        for use in record["memory"]:
            use["excess"] = max(0, use["peak_allocated"] - capacity)
        shortages = record.get("shortages", [])
        findings += _beyond_capacity(record["memory"], [s for s in shortages if not s["raised"]])
        findings += _raised(
            [s for s in shortages if s["raised"]], record["memory"], record["findings"]
        )
    return findings

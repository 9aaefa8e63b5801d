"""Compares the aclnn calls that two adapters make for the same operator."""

from collections.abc import Iterator
from typing import Any

Call = tuple[str, dict[str, Any]]

# Addresses, workspace sizes and generator states may differ between adapters, and are ignored.
_INCIDENTAL = {"address", "executor", "workspaceSize", "seed", "offset"}

IN_PLACE_ENTRY = "in-place entry"


def _calls(records: list[dict[str, Any]]) -> list[Call]:
    def name(record: dict[str, Any]) -> str:
        return str(record["call"]).removeprefix("aclnn").removesuffix("GetWorkspaceSize")

    return [
        (
            name(record),
            {key: value for key, value in record["args"].items() if key not in _INCIDENTAL},
        )
        for record in records
    ]


def _differences(path: str, vendor: Any, ours: Any) -> Iterator[tuple[str, str]]:
    if isinstance(vendor, dict) and isinstance(ours, dict):
        for field in vendor.keys() - _INCIDENTAL:
            yield from _differences(f"{path}.{field}", vendor[field], ours[field])
    elif (
        vendor
        and ours
        and isinstance(vendor, list)
        and isinstance(vendor[0], dict)
        and len(vendor) == len(ours)
    ):
        for pair in zip(vendor, ours, strict=True):
            yield from _differences(path, *pair)
    elif vendor != ours:
        yield path, f"{vendor} in the vendor's, {ours} in ours"


def compare(
    vendor_records: list[dict[str, Any]], our_records: list[dict[str, Any]]
) -> dict[str, str]:
    """Return a description of each difference, keyed as in differences.ini."""
    found: dict[str, str] = {}
    unmatched = _calls(our_records)
    for name, arguments in _calls(vendor_records):
        names = [candidate for candidate, _ in unmatched]
        plain = name.removeprefix("Inplace")
        if name not in names and plain in names:
            found[IN_PLACE_ENTRY] = f"{name} in the vendor's, {plain} in ours"
            name = plain
        if name not in names:
            found[f"-{name}"] = "only the vendor's calls it"
            continue
        ours = unmatched.pop(names.index(name))[1]
        # Match arguments by position, as C does. An in-place entry has no output argument, so the
        # lists may differ in length.
        for (parameter, theirs), value in zip(arguments.items(), ours.values(), strict=False):
            found.update(_differences(f"{name}.{parameter}", theirs, value))
    return found | {f"+{name}": "only ours calls it" for name, _ in unmatched}

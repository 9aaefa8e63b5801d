"""Collects the problems of one process, and reports each once for its source line."""

import linecache
import os
from collections import Counter
from typing import Any

from torch_npu._debug.check.journal import Journal
from torch_npu._debug.check.wheel.advice import fused_operator
from torch_npu._debug.sites import Origin, Site, finder
from torch_npu_tools.check.kinds import ADVICE, KINDS

_KINDS_OF_OPERATORS = ("unsupported", "dtype", "float64", "fallback", "vendor", "ai-cpu")


def site_fields(site: Site) -> dict[str, Any]:
    """Return the fields with which a journal row describes a source line."""
    source = linecache.getline(site.file, site.line).strip()
    return {"file": site.file and os.path.abspath(site.file), "line": site.line, "source": source}


def origin_fields(origin: Origin) -> dict[str, Any]:
    """Return the fields that describe the user's line, the module and the library's frame."""
    library = origin.library
    frame = library and site_fields(Site(*library[:2])) | {"function": library.function}
    return site_fields(origin.site) | {"module": origin.module(), "library": frame}


def describe(site: Site) -> dict[str, Any]:
    """Return a line's fields, with its module and library frame if it is what now runs."""
    origin = finder.find()[0]
    return origin_fields(origin if origin.site == site else Origin(site))


class Findings:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._counts: Counter[tuple[object, ...]] = Counter()

    def add(
        self,
        kind: str,
        site: Site | Origin,
        name: str,
        detail: str,
        severity: str = "",
        advice: str = "",
        launch: dict[str, Any] | None = None,
    ) -> None:
        """Count a finding. A new one is written at once; its count is updated by `save`.

        Without a severity or advice of its own, it gets that of its kind. `launch` describes the
        line that launched a Triton kernel.
        """
        # One line of the user's, such as `trainer.train()`, may reach many of a library's.
        place = site if isinstance(site, Origin) else Origin(site)
        key = kind, name, severity, place.site, place.library
        if key not in self._counts:
            row: dict[str, Any] = {"kind": kind, "name": name, "detail": detail, "count": 1}
            row |= origin_fields(site) if isinstance(site, Origin) else describe(site)
            is_unjudged = (kind, severity) == ("vendor", ADVICE)
            if kind in _KINDS_OF_OPERATORS and not is_unjudged:
                function = row["library"]["function"] if row["library"] else ""
                context = f"{row['module']} {function} {row['source']}"
                advice = (advice or KINDS[kind].advice) + fused_operator(context)
            row |= {"severity": severity, "advice": advice, "launch": launch}
            self._journal.put("findings", {key: row})
        self._counts[key] += 1

    def save(self) -> None:
        counts = list(self._counts.items())
        self._journal.put("findings", {key: {"count": count} for key, count in counts})

    def clear(self) -> None:
        self._counts.clear()

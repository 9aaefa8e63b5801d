"""Collects the problems of one process, and reports each once for its source line."""

import linecache
import os
from collections import Counter
from typing import Any

from torch_npu._debug.check.journal import Journal
from torch_npu._debug.sites import Site


def site_fields(site: Site) -> dict[str, Any]:
    """Return the fields with which a journal row describes a source line."""
    source = linecache.getline(site.file, site.line).strip()
    return {"file": site.file and os.path.abspath(site.file), "line": site.line, "source": source}


class Findings:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._counts: Counter[tuple[str, Site, str]] = Counter()

    def add(
        self, kind: str, site: Site, name: str, detail: str, severity: str = "", advice: str = ""
    ) -> None:
        """Count a finding. A new one is written at once; its count is updated by `save`.

        Without a severity or advice of its own, it gets that of its kind.
        """
        key = kind, site, name
        if key not in self._counts:
            row = {"kind": kind, "name": name, "detail": detail, "count": 1}
            row |= {"severity": severity, "advice": advice}
            self._journal.put("findings", {key: row | site_fields(site)})
        self._counts[key] += 1

    def save(self) -> None:
        counts = list(self._counts.items())
        self._journal.put("findings", {key: {"count": count} for key, count in counts})

    def clear(self) -> None:
        self._counts.clear()

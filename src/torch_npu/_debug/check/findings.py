"""The problems of one process, each once for its line."""

import linecache
import os
from collections import Counter
from typing import Any

from torch_npu._debug.check.journal import Journal
from torch_npu._debug.sites import Site


def place(site: Site) -> dict[str, Any]:
    source = linecache.getline(site.file, site.line).strip()
    return {"file": site.file and os.path.abspath(site.file), "line": site.line, "source": source}


class Findings:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._counts: Counter[tuple[str, Site, str]] = Counter()

    def add(self, kind: str, site: Site, name: str, detail: str) -> None:
        """The journal has a new finding before this returns. Its count follows at `save`."""
        key = kind, site, name
        if key not in self._counts:
            row = {"kind": kind, "name": name, "detail": detail, "count": 1}
            self._journal.put("findings", {key: row | place(site)})
        self._counts[key] += 1

    def save(self) -> None:
        counts = list(self._counts.items())
        self._journal.put("findings", {key: {"count": count} for key, count in counts})

    def clear(self) -> None:
        self._counts.clear()

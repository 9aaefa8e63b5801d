"""The problems of one process, each once for its line."""

import linecache
import os
from collections import Counter
from typing import Any

from torch_npu._sites import Site


def place(site: Site) -> dict[str, Any]:
    source = linecache.getline(site.file, site.line).strip()
    return {"file": site.file and os.path.abspath(site.file), "line": site.line, "source": source}


class Findings:
    def __init__(self) -> None:
        self.script_raised = False
        self._counts: Counter[tuple[str, Site, str]] = Counter()
        self._details: dict[tuple[str, Site, str], str] = {}

    def add(self, kind: str, site: Site, name: str, detail: str, count: int = 1) -> None:
        self._details.setdefault((kind, site, name), detail)
        self._counts[kind, site, name] += count

    def record(self) -> list[dict[str, Any]]:
        return [
            {"kind": kind, "name": name, "detail": detail, "count": self._counts[kind, site, name]}
            | place(site)
            for (kind, site, name), detail in list(self._details.items())
        ]

"""Totals the launches, FLOPs and bytes of each operator at each line. None depends on timing."""

from collections import Counter, defaultdict
from typing import Any

from torch_npu._debug.check.findings import site_fields
from torch_npu._debug.check.operators import Call, Operand
from torch_npu._debug.sites import Site


class Costs:
    def __init__(self) -> None:
        self._totals: dict[tuple[str, Site], Counter[str]] = defaultdict(Counter)

    def add(self, call: Call, outputs: list[Operand], launches: int, flops: int) -> None:
        moved = sum(operand.nbytes for operand in (*call.operands, *outputs))
        self._totals[call.name, call.site].update(
            calls=1, launches=launches, flops=flops, bytes=moved
        )

    def record(self) -> dict[Any, dict[str, Any] | None]:
        totals = list(self._totals.items())
        return {
            (name, site): {"name": name, **total, **site_fields(site)}
            for (name, site), total in totals
        }

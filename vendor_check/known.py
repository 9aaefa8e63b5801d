"""Reads differences.ini, whose first lines describe its format."""

import configparser
from collections.abc import Collection
from pathlib import Path

from vendor_check.comparison import Difference


def read_known_differences() -> set[Difference]:
    table = configparser.ConfigParser(interpolation=None)
    table.read(Path(__file__).with_name("differences.ini"))
    known = set()
    for title in table.sections():
        if not table[title].get("reason"):
            raise SystemExit(f"[{title}] in differences.ini has no reason")
        for line in table[title]["differences"].strip().splitlines():
            subjects, _, rest = line.partition(":")
            *parameters, kind = rest.split()
            known |= {
                Difference(subject, parameter, kind)
                for subject in subjects.split()
                for parameter in parameters or [""]
            }
    return known


def _forms(difference: Difference) -> set[Difference]:
    return {difference, difference._replace(parameter="*")}


def unrecorded(seen: Collection[Difference], known: set[Difference]) -> list[Difference]:
    return sorted(difference for difference in seen if known.isdisjoint(_forms(difference)))


def unseen(seen: Collection[Difference], known: set[Difference]) -> list[Difference]:
    """Return the recorded differences that no program shows."""
    return sorted(known.difference(*map(_forms, seen)))

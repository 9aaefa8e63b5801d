"""Parses profiler_config.json, which specifies what a running job should record."""

import difflib
import inspect
import json
import os
from collections.abc import Collection
from typing import Any

from torch_npu.profiler.experimental_config import (
    _as_list,
    _ExperimentalConfig,
    _parse_bool,
    _parse_choices,
)
from torch_npu.profiler.profiler import _rank, profile, tensorboard_trace_handler
from torch_npu.profiler.profiler_interface import ProfilerActivity
from torch_npu.profiler.scheduler import Schedule

_OPTIONS = ("record_shapes", "profile_memory", "with_stack", "with_flops", "with_modules")

TEMPLATE: dict[str, Any] = {
    "activities": ["CPU", "NPU"],
    "prof_dir": "./",
    "analyse": False,
    "async_mode": False,
    **dict.fromkeys(_OPTIONS, False),
    "active": 1,
    "warmup": 0,
    "start_step": 0,
    "is_rank": False,
    "rank_list": [],
    "experimental_config": {
        "profiler_level": "Level0",
        "aic_metrics": "AiCoreNone",
        "gc_detect_threshold": None,
        "export_type": ["text"],
        "mstx": False,
        "mstx_domain_include": [],
        "mstx_domain_exclude": [],
    },
    "metadata": {},
}


def _settings(given: object, known: Collection[str], where: str) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise ValueError(f"{where} must be a JSON object, not {given!r}.")
    settings = {key.strip().lower(): value for key, value in given.items()}
    for key in settings:
        if key not in known:
            guesses = [
                f" Did you mean {near!r}?" for near in difflib.get_close_matches(key, known, 1)
            ]
            raise ValueError(f"{where} has no setting {key!r}.{''.join(guesses)}")
    return settings


def _parse_int(setting: str, given: object, minimum: int) -> int:
    text = str(given).strip().removesuffix(".0")
    if not text.removeprefix("-").isdecimal() or int(text) < minimum:
        raise ValueError(f"{setting} must be a whole number from {minimum}, not {given!r}.")
    return int(text)


class Request:
    """The validated content of a profiler_config.json. Invalid content raises ValueError."""

    def __init__(self, content: bytes) -> None:
        try:
            parsed = json.loads(content)  # Given bytes, json handles byte-order marks and UTF-16.
        except RecursionError:
            raise ValueError("Its JSON is nested too deeply.") from None
        except ValueError as error:
            raise ValueError(f"It is not JSON: {error}.") from None
        given = TEMPLATE | _settings(parsed, TEMPLATE, "The file")
        self.start_step = _parse_int("start_step", given["start_step"], -1)
        self.active = _parse_int("active", given["active"], 1)
        self.warmup = _parse_int("warmup", given["warmup"], 0)
        flags = (*_OPTIONS, "analyse", "async_mode", "is_rank")
        self._flags = {name: _parse_bool(name, given[name]) for name in flags}
        self._ranks = [_parse_int("rank_list", rank, 0) for rank in _as_list(given["rank_list"])]
        self._activities = _parse_choices(ProfilerActivity, "activities", given["activities"])
        if not isinstance(given["prof_dir"], str) or "\0" in given["prof_dir"]:
            raise ValueError(f"prof_dir must be a path, not {given['prof_dir']!r}.")
        self._folder = os.path.expanduser(given["prof_dir"].strip() or ".")
        known = inspect.signature(_ExperimentalConfig).parameters
        extras = _settings(given["experimental_config"] or {}, known, "experimental_config")
        extras.setdefault("aic_metrics", "AiCoreNone")
        self._config = _ExperimentalConfig(**extras)
        self._metadata = given["metadata"] or {}
        if not isinstance(self._metadata, dict):
            raise ValueError(f"metadata must be a JSON object, not {self._metadata!r}.")

    def is_for_this_rank(self) -> bool:
        return not self._flags["is_rank"] or (_rank() or 0) in self._ranks

    def profiler(self, step: int) -> profile:
        """Return a profiler that starts at this step, and uses the job's step numbers."""
        profiler = profile(
            activities=self._activities,
            schedule=Schedule(0, self.active, self.warmup, repeat=1, skip_first=step),
            on_trace_ready=tensorboard_trace_handler(
                self._folder,
                analyse_flag=self._flags["analyse"],
                async_mode=self._flags["async_mode"],
            ),
            experimental_config=self._config,
            **{name: self._flags[name] for name in _OPTIONS},  # type: ignore[arg-type]
        )
        profiler.step_num = step
        profiler.current_action = profiler.schedule(step)  # type: ignore[assignment]
        for key, value in self._metadata.items():
            profiler.add_metadata_json(key, json.dumps(value))
        return profiler

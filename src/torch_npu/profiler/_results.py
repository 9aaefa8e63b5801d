"""Saves a recording in a NAME_ascend_pt folder, and analyses it at once or later."""

import atexit
import dataclasses
import json
import os
import shutil
import socket
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from torch_npu.profiler._database import write_databases
from torch_npu.profiler._tables import write_tables
from torch_npu.profiler._trace import Settings, Trace
from torch_npu.profiler.experimental_config import ExportType, _parse_choices

FORMAT_VERSION = 1

_RECORDING = "FRAMEWORK/kineto.json"
_METADATA = "profiler_metadata.json"
_HALF_THE_CORES = max((os.cpu_count() or 1) // 2, 1)

_background: dict[Path, subprocess.Popen[bytes]] = {}


def _new_folder(parent: Path, worker: str) -> Path:
    moment = datetime.now()
    while True:
        folder = parent / f"{worker}_{moment:%Y%m%d%H%M%S}{moment.microsecond // 1000:03}_ascend_pt"
        try:
            folder.mkdir()
        except FileExistsError:  # Several ranks may use the same worker name.
            moment += timedelta(milliseconds=1)
        else:
            return folder


def save(
    recording: Path, settings: Settings, metadata: dict[str, Any], parent: Path, worker: str | None
) -> Path:
    """Copy Kineto's file and the settings into a new folder under `parent`, and return that."""
    parent.mkdir(parents=True, exist_ok=True)
    folder = _new_folder(parent, worker or f"{socket.gethostname()}_{os.getpid()}")
    (folder / _RECORDING).parent.mkdir()
    shutil.copyfile(recording, folder / _RECORDING)
    (folder / _METADATA).write_text(json.dumps(metadata, indent=2))
    rank = "" if settings.rank is None else f"_{settings.rank}"
    info = {"format_version": FORMAT_VERSION, **dataclasses.asdict(settings)}
    (folder / f"profiler_info{rank}.json").write_text(json.dumps(info))
    return folder


def _read(folder: Path) -> tuple[Trace, dict[str, Any]]:
    info_file = next(folder.glob("profiler_info*.json"), None)
    if info_file is None or not (folder / _RECORDING).exists():
        raise ValueError(
            f"{folder} lacks profiler_info.json or {_RECORDING}. It is incomplete, or the vendor's "
            "torch_npu recorded it."
        )
    try:
        info = json.loads(info_file.read_bytes())
        if (version := info.pop("format_version")) == FORMAT_VERSION:
            metadata = json.loads((folder / _METADATA).read_bytes())
            return Trace(folder / _RECORDING, Settings(**info)), metadata
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ValueError(f"The recording in {folder} is damaged: {error!r}") from error
    raise ValueError(f"{folder} has format {version}, and this release reads {FORMAT_VERSION}.")


def analyse_folder(folder: str | Path, *export_type: str) -> None:
    """Write the timeline, tables and databases of a saved recording into its folder."""
    trace, metadata = _read(Path(folder))
    output = Path(folder, "ASCEND_PROFILER_OUTPUT")
    output.mkdir(exist_ok=True)
    write_databases(trace, metadata, output)
    if ExportType.Text in (export_type or trace.settings.export_type):
        trace.write_timeline(output / "trace_view.json")
        write_tables(trace, output)


def _start_analysis(folder: Path, *export_type: str) -> subprocess.Popen[bytes]:
    """Analyse a folder in a new interpreter.

    multiprocessing would either run the user's script again or fork the training job.
    """
    program = f"import sys, {__name__} as results; results.analyse_folder(*sys.argv[1:])"
    return subprocess.Popen([sys.executable, "-c", program, folder, *export_type])


def analyse_in_background(folder: Path) -> None:
    if not _background:
        atexit.register(wait_for_background)
    _background[folder] = _start_analysis(folder)


def wait_for_background() -> None:
    while _background:
        folder, process = _background.popitem()
        if process.wait() != 0:
            warnings.warn(
                f"The analysis of {folder} failed. analyse() can repeat it.", stacklevel=1
            )


def analyse(
    profiler_path: str | os.PathLike[str],
    max_process_number: int = _HALF_THE_CORES,
    export_type: str | list[str] | None = None,
) -> None:
    """Write the timeline, tables and databases of recordings that were saved earlier.

    Args:
        profiler_path (str or path): a `*_ascend_pt` folder, or a folder that contains some at any
            depth. The output goes into `ASCEND_PROFILER_OUTPUT` in each.
        max_process_number (int): the most recordings to analyse in parallel. Default: half the CPU
            cores.
        export_type (str or list of str, optional): "text" writes everything, and "db" only the
            databases. Default: the choice made when recording.

    Raises:
        FileNotFoundError: if there is no such folder.
        ValueError: if a recording is damaged or has another format. The others are still analysed.
    """
    types = _parse_choices(ExportType, "export_type", export_type)
    if not isinstance(max_process_number, int) or max_process_number < 1:
        raise ValueError(f"max_process_number must be 1 or more, not {max_process_number!r}.")
    root = Path(profiler_path).resolve()
    folders = [root] if root.name.endswith("_ascend_pt") else sorted(root.rglob("*_ascend_pt"))
    if not root.is_dir() or not folders:
        raise FileNotFoundError(f"There is no *_ascend_pt folder at or below {root}.")
    wait_for_background()
    processes = min(max_process_number, len(folders), os.cpu_count() or 1)
    if processes > 1:
        with ThreadPoolExecutor(processes) as pool:
            statuses = list(pool.map(lambda path: _start_analysis(path, *types).wait(), folders))
        # Repeat the failed analyses in this process, to get their error messages.
        folders = [folder for folder, status in zip(folders, statuses, strict=True) if status != 0]
    errors = []
    for folder in folders:
        try:
            analyse_folder(folder, *types)
        except ValueError as error:
            errors.append(str(error))
    if errors:
        raise ValueError("\n".join(errors))

"""save_async against torch.save."""

import io
import os
import threading
import time
from pathlib import Path

import pytest
import torch

from torch_npu.utils import save_async, serialization


def finish():
    for thread in threading.enumerate():
        if thread.name == "save_async":
            thread.join()


@pytest.fixture(autouse=True)
def _slow_disk(monkeypatch, tmp_path):
    """Delay the writer thread, so that the test continues before anything is written."""
    run = serialization._Save.run
    monkeypatch.setattr(serialization._Save, "run", lambda save: (time.sleep(0.05), run(save)))
    monkeypatch.chdir(tmp_path)
    yield
    finish()


def test_the_file_matches_torch_save_at_the_time_of_the_call(tmp_path):
    model, host = torch.nn.Linear(4, 4).npu(), torch.ones(3)
    hidden = model(torch.ones(4, device="npu"))
    state = {"model": model.state_dict(), "views": [hidden[:2], hidden], "host": host}
    (tmp_path / "other").mkdir()
    torch.save(state, "other/a.pt")
    save_async(state, "a.pt")
    model.weight.data.zero_()
    host.zero_()
    finish()
    assert (tmp_path / "a.pt").read_bytes() == (tmp_path / "other/a.pt").read_bytes()


@pytest.mark.parametrize("zipped", [True, False])
def test_links_modes_and_a_later_chdir(tmp_path, zipped):
    target = tmp_path / "private.pt"
    target.touch(0o600)
    os.link(target, "hard.pt")
    os.symlink(target, "latest.pt")
    os.mkdir("elsewhere")
    before = target.stat()
    save_async(torch.arange(3, device="npu"), "latest.pt", _use_new_zipfile_serialization=zipped)
    os.chdir("elsewhere")
    assert torch.load(tmp_path / "hard.pt").tolist() == [0, 1, 2]
    assert os.path.samestat(target.stat(), before) and target.stat().st_mode == before.st_mode
    assert (tmp_path / "latest.pt").is_symlink() and not os.listdir()


def test_an_open_file_may_be_closed_or_read_next():
    with open("a.pt", "wb") as file:
        save_async(1, file)
    save_async(2, buffer := io.BytesIO())
    assert (torch.load("a.pt"), torch.load(io.BytesIO(buffer.getvalue()))) == (1, 2)


@pytest.mark.parametrize("second", [save_async, torch.save])
def test_the_later_of_two_saves_wins(second):
    save_async(torch.zeros(1000), "a.pt")
    second("later", "a.pt")
    finish()
    assert torch.load("a.pt") == "later"


@pytest.mark.parametrize(
    ("value", "target"),
    [(1, "none/a.pt"), (1, "none/é.pt"), (1, "."), (1, 7), (lambda: 1, "a.pt"), (os, "a.pt")],
    ids=["no folder", "no folder, not ASCII", "a folder", "no file", "lambda", "module"],
)
def test_torch_saves_errors_are_raised_at_once(value, target):
    with pytest.raises(Exception) as want:
        torch.save(value, target)
    torch.save("old", "a.pt")
    with pytest.raises(want.type):
        save_async(value, target)
    assert torch.load("a.pt") == "old"


@pytest.mark.parametrize("size", [1, 1 << 16])
def test_the_next_save_is_made_and_raises_the_failure(size):
    save_async(torch.ones(size), "/dev/full")
    with pytest.raises(OSError, match="could not write /dev/full"):
        save_async("next", "a.pt")
    assert torch.load("a.pt") == "next"


def test_a_failed_save_never_exits_with_status_0(run_python, tmp_path):
    def script():
        import atexit
        import concurrent.futures
        import multiprocessing
        import os

        from torch_npu.utils import save_async

        def save(path, ending=lambda: None):
            save_async(torch.ones(1 << 20), path)
            ending()

        fork = multiprocessing.get_context("fork")
        for ending in (lambda: None, lambda: os._exit(0), lambda: os.execv("/bin/true", ["true"])):
            for path, status in (("/dev/full", 1), ("good.pt", 0)):
                worker = fork.Process(target=save, args=(path, ending))
                worker.start()
                worker.join()
                assert worker.exitcode == status
            assert torch.load("good.pt").sum() == 1 << 20
            os.remove("good.pt")
        for pool in (fork.Pool(1), concurrent.futures.ProcessPoolExecutor(1, fork)):
            with pool, pytest.raises(RuntimeError):
                list(pool.map(save, ["/dev/full"]))

        atexit.register(Path("log.txt").write_text, "all checked")  # runs after save_async's hook
        save("/dev/full")

    assert "could not write /dev/full" in run_python(script, status=1, OMP_NUM_THREADS=1).stderr
    assert (tmp_path / "log.txt").read_text() == "all checked"


def test_a_child_that_is_forked_meanwhile_leaves_the_file_alone(run_python):
    def script():
        import os
        import sys
        import threading

        from torch_npu.utils import save_async, serialization

        forked, write = threading.Event(), serialization._StagedArchive.write_to
        serialization._StagedArchive.write_to = lambda *args: (forked.wait(), write(*args))
        save_async(torch.arange(3), "a.pt")
        if os.fork() == 0:
            sys.exit()
        assert os.wait()[1] == 0
        forked.set()
        assert (
            torch.load("a.pt").tolist() == [0, 1, 2]
            and Path("a.pt").read_bytes().count(b"PK\5\6") == 1
        )

    run_python(script)

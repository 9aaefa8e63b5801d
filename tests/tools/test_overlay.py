"""The file system overlay of `check --sizes-only`: only the program sees its own changes."""

import os
import signal
import subprocess
import sys

import pytest

from tests.scripts import script_source
from torch_npu_tools import overlay


def read(path):
    with open(path) as file:
        return file.read()


def random_calls():
    # Prints the outcome of each random call, and then everything below the working directory.
    import os
    import random
    import shutil
    import stat
    import sys

    random.seed(int(sys.argv[1]))
    root = os.getcwd()

    def path():
        names = random.choices(
            ["a", "b", "d", "e", "f", "link", "d/..", "."], k=random.choice([1, 1, 2, 2, 3])
        )
        return random.choice(["", root + "/"]) + "/".join(names) + random.choice([""] * 9 + ["/"])

    def write(mode):
        with open(path(), mode) as file:
            file.write(str(random.random()))

    def enter():
        os.chdir(path())
        try:
            return os.path.relpath(os.getcwd(), root), sorted(os.listdir())
        finally:
            os.chdir(root)

    def remove_tree():
        name = random.choice(["d/e", "e", "b"])
        shutil.rmtree(name)

    calls = [
        lambda: write("w"),
        lambda: write("a"),
        lambda: write("x"),
        lambda: write("r+"),
        enter,
        remove_tree,
        lambda: read(path()),
        lambda: sorted(os.listdir(path())),
        lambda: os.mkdir(path()),
        lambda: os.remove(path()),
        lambda: os.rmdir(path()),
        lambda: os.rename(path(), path()),
        lambda: os.link(path(), path()),
        lambda: os.symlink(random.choice("abdef"), path()),
        lambda: os.truncate(path(), 2),
        lambda: os.chmod(path(), 0o750),
        lambda: os.utime(path(), (1, 1)),
        lambda: stat.filemode(os.lstat(path()).st_mode),
    ]
    for step in range(400):
        try:
            print(step, random.choice(calls)())
        except OSError:
            print(step, "failed")
    for folder, folders, files in sorted(os.walk(".")):
        for name in sorted(folders + files):
            name = os.path.join(folder, name)
            print(name, os.lstat(name).st_mode, os.path.isfile(name) and read(name))


def populate(folder):
    (folder / "d/e").mkdir(parents=True)
    for name in ("a", "d/a", "d/f", "d/e/b"):
        (folder / name).write_text(f"real {name}")
    (folder / "link").symlink_to("d/e")
    return folder


def state(folder):
    def describe(path):
        status = path.lstat()
        content = path.is_file() and path.read_bytes()
        return status.st_mode, status.st_mtime_ns, status.st_ctime_ns, content

    return {path: describe(path) for path in [folder, *folder.rglob("*")]}


def run(folder, script, *arguments, prefix=(), **options):
    command = [*prefix, sys.executable, "-ISc", script_source(script), *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, **options)


def run_protected(folder, script, *arguments, status=0):
    before = state(folder)
    with overlay.discarding_changes() as prefix:
        done = run(folder, script, *arguments, prefix=prefix)
    assert done.returncode == status, done.stderr
    assert state(folder) == before
    assert not os.path.exists(prefix[1])
    return done.stdout


@pytest.mark.parametrize("seed", "0123")
def test_random_calls_give_what_the_real_file_system_gives(tmp_path, seed):
    want = run(populate(tmp_path / "real"), random_calls, seed, check=True).stdout
    got = run_protected(populate(tmp_path / "covered"), random_calls, seed)
    assert got.splitlines() == want.splitlines()


def test_subprocesses_threads_sockets_and_descriptors(tmp_path):
    def script():
        import concurrent.futures
        import contextlib
        import mmap
        import os
        import socket
        import subprocess

        def shell(line):
            return subprocess.check_output(line, shell=True, text=True)

        assert (
            shell("cp -a d copy && mv d/e moved && rm -r d && cat moved/b copy/a")
            == "real d/e/breal d/a"
        )
        assert (
            shell("printf '#!/bin/sh\\necho ran' > new.sh && chmod +x new.sh && ./new.sh")
            == "ran\n"
        )
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda n: os.makedirs(f"ranks/{n}"), range(40)))
        assert len(os.listdir("ranks")) == 40

        reading = os.open("a", os.O_RDONLY)
        with contextlib.suppress(OSError):
            os.fchmod(reading, 0)
        with open(f"/proc/self/fd/{reading}", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
            memory[:4] = b"fake"
        assert read("a") == "fake a"

        server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
        server.bind("s" * 80)
        server.listen()
        client.connect(server.getsockname())
        assert (
            "self" in os.listdir("/proc")
            and "proc" in os.listdir("/")
            and os.listdir("/proc/self/fd")
        )
        with open("/dev/stdout", "w") as output:
            print("done", file=output)

    assert run_protected(populate(tmp_path), script) == "done\n"


def test_the_commands_exit_status_is_passed_on(tmp_path):
    run_protected(tmp_path, "raise SystemExit(7)", status=7)
    run_protected(tmp_path, "import os; os.abort()", status=-signal.SIGABRT)


def test_a_walk_does_not_enter_the_upper_layer(tmp_path):
    script = "import os, sys; assert len(list(os.walk(os.path.dirname(sys.argv[1])))) == 1"
    with overlay.discarding_changes() as prefix:
        run(tmp_path, script, prefix[1], prefix=prefix, check=True, timeout=60)


def test_a_shared_folder_is_real(tmp_path):
    with overlay.discarding_changes(shared=[tmp_path]) as prefix:
        script = "import os; os.listdir('..'); os.listdir(); open('result', 'w').write('kept')"
        run(tmp_path, script, prefix=prefix, check=True)
    assert (tmp_path / "result").read_text() == "kept"


def test_the_command_dies_with_the_overlay(tmp_path):
    script = "import sys; print(flush=True); sys.stdin.read(); open('late', 'w')"
    with overlay.discarding_changes() as prefix:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = subprocess.Popen([*prefix, sys.executable, "-c", script], cwd=tmp_path, **pipes)
        process.stdout.readline()
        process.kill()
        process.communicate()
    assert not list(tmp_path.iterdir())


@pytest.mark.emulator
def test_check_refuses_to_run_where_it_cannot_trace(tmp_path):
    """A process has only one tracer, so a second overlay cannot work inside the first."""
    (tmp_path / "train.py").write_text("print('it ran')")
    command = [sys.executable, "-m", "torch_npu", "check", "--sizes-only", "train.py"]
    with overlay.discarding_changes() as prefix:
        done = subprocess.run([*prefix, *command], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert "the script was not run" in done.stderr and "ptrace" in done.stderr

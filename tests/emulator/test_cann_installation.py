"""The emulator as tools see it: set_env.sh, the version files, npu-smi and acl."""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.scripts import script_source
from torch_npu import _C

pytestmark = pytest.mark.emulator

HOME = Path(_C.emulator_home()).resolve()
# Without site-packages, so that an import of torch or torch_npu would fail.
BARE_PYTHON = [sys.executable, "-S"]
TABLE_HEAD = Path(__file__).with_name("npu_smi_head.txt").read_text()


def start(command, *, shell="bash", home=HOME, cwd="/", **settings):
    path = f"{Path(sys.executable).parent}:{os.defpath}"
    return subprocess.Popen(
        [shell, "-c", f"set -eu; source {shlex.quote(f'{home}/set_env.sh')}; {command}"],
        env={"PATH": path} | {name: str(value) for name, value in settings.items()},
        cwd=cwd,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def run(command, **settings):
    process = start(command, **settings)
    output, errors = process.communicate()
    assert process.returncode == 0, output + errors
    return output


def failure(command, **settings):
    process = start(command, **settings)
    output, errors = process.communicate()
    assert process.returncode > 0 and not output and "Traceback" not in errors, output + errors
    return errors


def python(script, interpreter=BARE_PYTHON):
    return "exec " + shlex.join([*interpreter, "-u", "-c", script_source(script)])


@contextlib.contextmanager
def running(script, **settings):
    """Start a script and wait for its first line. It exits when its stdin is closed."""
    with start(python(script), **settings) as process:
        assert process.stdout.readline(), process.stderr.read()
        yield process


def cells(table):
    rows = (line.strip("|").split("|") for line in table.splitlines() if line.startswith("|"))
    return [[" ".join(cell.split()) for cell in row] for row in rows]


def process_rows(table):
    """Return (owner, pid, MB) for each row of the process table."""
    rows = [row for row in cells(table) if len(row) == 4 and row[1].isdigit()]
    return [(owner, int(pid), int(used)) for owner, pid, _, used in rows]


def fields(report):
    return dict(re.findall(r"^\t(.+?) *: (.+)$", report, re.MULTILINE))


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_set_env_works_from_a_folder_with_special_characters_and_twice(shell, tmp_path):
    if (shell := shutil.which(shell)) is None:
        pytest.skip("this shell is not installed")
    home = tmp_path.resolve() / "my [cann] $x"
    shutil.copytree(HOME, home, ignore=shutil.ignore_patterns("libopapi*"))
    output = run(
        f"cd /; source {shlex.quote(f'{home}/set_env.sh')}; npu-smi info -l >&2; env",
        shell=shell,
        home=home.name,
        cwd=tmp_path,
        PYTHONPATH=f"/before:{home}/python/site-packages:/after",
    )
    found = dict(line.split("=", 1) for line in output.splitlines())
    for name in ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME", "ASCEND_AICPU_PATH"):
        assert found[name] == str(home)
    assert found["ASCEND_OPP_PATH"] == f"{home}/opp"
    assert found["TOOLCHAIN_HOME"] == f"{home}/toolkit"
    assert found["LD_LIBRARY_PATH"] == f"{home}/lib64"
    assert found["PYTHONPATH"] == f"{home}/python/site-packages:/before:/after"
    assert found["PATH"] == f"{home}/bin:{Path(sys.executable).parent}:{os.defpath}"


def test_set_env_refuses_a_folder_that_a_search_path_cannot_hold(tmp_path):
    (home := tmp_path / "a:b").mkdir()
    shutil.copy(HOME / "set_env.sh", home)
    assert "contains a colon" in failure("true", home=home)


def test_version_files_agree_with_the_library():
    def script():
        import ctypes

        version = ctypes.create_string_buffer(512)
        assert ctypes.CDLL("libascendcl.so").aclsysGetCANNVersion(0, version) == 0
        print(version.value.decode())

    version = run(python(script)).strip()
    for folder in ("runtime", "compiler", "opp", "toolkit", "share/info/runtime"):
        assert (HOME / folder / "version.info").read_text() == f"Version={version}\n"
    for machine in ("x86_64", "aarch64"):
        lines = (HOME / f"{machine}-linux/ascend_toolkit_install.info").read_text().splitlines()
        assert next(line for line in lines if "version" in line) == f"version={version}"
    listed = re.findall(r"_running_version=\[(.*)\]", (HOME / "version.cfg").read_text())
    assert set(listed) == {f"{version}:{version}"}


def test_the_table_has_a_cards_layout_and_shows_hidden_devices(tmp_path):
    table = run(
        "npu-smi info",
        NPU_EMU_DEVICES=2,
        ASCEND_RT_VISIBLE_DEVICES=1,
        NPU_EMU_CANN="nonsense",
        NPU_EMU_TRACE=tmp_path / "trace",
    )
    assert table.splitlines()[1:7] == TABLE_HEAD.splitlines()
    assert ["1 910B3", "OK", "NA NA 0 / 0"] in cells(table)
    assert "npu-smi" not in table.partition("Process id")[2]  # npu-smi itself creates no context
    assert not (tmp_path / "trace").exists()


@pytest.mark.parametrize(
    ("chip", "last_row", "capacity", "last_link"),
    [
        ("Ascend910B4-1", "2 0 2 Ascend 910B4-1", 32768, "NPU2 HCCS HCCS X"),
        ("Ascend910_9382", "1 0 2 2 Ascend910", 65536, "Phy-ID2 HCCS_SW HCCS_SW X"),
        ("Ascend950DT_9581", "2 2 0 2 Ascend950DT", 147456, "NPU2 UB UB X"),
        ("Ascend310P3", "2 0 2 Ascend 310P3", 22888, "NPU2 PHB PHB X"),
    ],
)
def test_each_family_is_recognised(chip, last_row, capacity, last_link):
    def info(options):
        return run(f"npu-smi info {options}", NPU_EMU_CHIP=chip, NPU_EMU_DEVICES=3)

    table = info("")
    assert len({len(line) for line in table.splitlines()}) == 1
    assert len(re.findall(rf"\d */ {capacity} ", table)) == 3
    assert info("-m").splitlines()[-1].split() == last_row.split()
    assert info("-t topo").splitlines()[3].split()[:4] == last_link.split()
    assert fields(info("-l"))["Total Count"] == str(int(last_row[0]) + 1)

    board = fields(info("-t board -i 1"))
    assert (board["Software Version"], board["Serial Number"]) == ("25.5.0", "NA")
    assert ("Chip Name" in board) == ("950" in chip)
    names = fields(info("-t board -i 1 -c 0"))
    if "_" in chip:
        assert "Chip Type" not in names and f"{names['Chip Name']}_{names['NPU Name']}" == chip
    else:
        assert "NPU Name" not in names and names["Chip Type"] + names["Chip Name"] == chip


def test_reports_on_one_npu():
    assert fields(run("npu-smi info -t health -i 0"))["Health"] == "OK"
    assert fields(run("npu-smi info -t health -i 0 -c 0"))["Health Status"] == "OK"
    memory = fields(run("npu-smi info -t memory -i 0", NPU_EMU_MEMORY="2G"))
    assert memory["HBM Capacity(MB)"] == "2048"
    cpu = max(os.sched_getaffinity(0))
    topology = run(f"taskset -c {cpu} npu-smi info -t topo")
    assert topology.splitlines()[1].split() == ["NPU0", "X", str(cpu)]


def hold_memory():
    import sys

    import acl

    assert acl.rt.set_device(0) == 0
    _kept, _ = acl.rt.malloc(300 << 20, 0)
    freed, _ = acl.rt.malloc(100 << 20, 0)
    print("holding")
    sys.stdin.readline()
    print(acl.rt.free(freed))
    sys.stdin.read()


@pytest.mark.parametrize(("chip", "owner"), [("Ascend910B3", "1 0"), ("Ascend910_9382", "0 1")])
def test_a_process_shows_on_its_physical_device_while_it_lives(chip, owner):
    machine = {"NPU_EMU_DEVICES": 2, "NPU_EMU_CHIP": chip}

    def rows_of(pid, table):
        return [row for row in process_rows(table) if row[1] == pid]

    with running(hold_memory, ASCEND_RT_VISIBLE_DEVICES=1, **machine) as holder:
        table = run("npu-smi info", **machine)
        assert rows_of(holder.pid, table) == [(owner, holder.pid, 400)]
        # Other programs may be using the device too, and each row is rounded down.
        amounts = [used for where, _, used in process_rows(table) if where == owner]
        total = int(re.findall(r"(\d+) */ 65536", table)[1])
        assert sum(amounts) <= total < sum(amounts) + len(amounts)
        assert "Set NPU_EMU_DEVICES=" in run("npu-smi info 2>&1")

        print(file=holder.stdin, flush=True)
        assert holder.stdout.readline() == "0\n"
        assert rows_of(holder.pid, run("npu-smi info", **machine)) == [(owner, holder.pid, 300)]
    assert rows_of(holder.pid, run("npu-smi info", **machine)) == []


def test_a_memory_record_counts_once_and_only_with_its_owner_and_a_known_version():
    def script():
        import os
        import struct
        import sys

        def publish(record):
            file = os.memfd_create("npu-emu-device-15")
            os.write(file, record)
            return file

        os.dup(publish(struct.pack("<3Q", 1, os.getpid(), 512 << 20)))
        publish(struct.pack("<3Q", 2, os.getpid(), 64 << 20))
        publish(b"")
        with open("/proc/self/comm", "w") as name:
            name.write("odd|na\nme")
        if os.fork() != 0:
            print("forked")
        sys.stdin.read()

    with running(script) as parent:
        table = run("npu-smi info", NPU_EMU_DEVICES=16)
        usages = run("npu-smi info -t usages -i 15", NPU_EMU_DEVICES=16, NPU_EMU_MEMORY="2G")
    assert [row for row in process_rows(table) if row[0] == "15 0"] == [("15 0", parent.pid, 512)]
    assert ["No running processes found in NPU 14"] in cells(table)
    assert fields(usages)["HBM Usage Rate(%)"] == "25"
    assert fields(usages)["Aicore Usage Rate(%)"] == "NA"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("npu-smi", "`info` is missing"),
        ("npu-smi set -t reset -i 0", "`set` is not emulated"),
        ("npu-smi info watch", "`watch` is not emulated"),
        ("npu-smi info -t power -i 0", "`-t power` is not emulated"),
        ("npu-smi info -t board", "needs -i ID"),
        ("npu-smi info -l -i 0", "-i goes only with -t"),
        ("npu-smi info -t board -i 1", "there is no NPU 1, only 0"),
        ("npu-smi info -t board -i x", "invalid int value: 'x'"),
        ("npu-smi info -t health -i 0 -c -1", "there is no chip -1, only 0"),
        ("NPU_EMU_CHIP=H100 npu-smi info", "NPU_EMU_CHIP=H100 is not valid"),
        ("NPU_EMU_DEVICES=0 npu-smi info -l", "NPU_EMU_DEVICES=0 is not valid"),
    ],
)
def test_npu_smi_names_what_it_refuses(command, message):
    assert message in failure(command)


def test_acl_names_the_chip():
    command = python("import acl; print(acl.get_soc_name() or acl.get_recent_err_msg())")
    assert run(command) == "Ascend910B3\n"
    assert run(command, NPU_EMU_CHIP="Ascend310P3") == "Ascend310P3\n"
    assert "NPU_EMU_CHIP=H100 is not valid" in run(command, NPU_EMU_CHIP="H100")


def test_acl_manages_devices():
    def script():
        import acl
        from acl import rt

        assert acl.init() == 0 and acl.init() == 100002
        assert rt.get_device_count() == (2, 0)
        assert rt.get_device_info(1, 301) == (8 << 30, 0)
        assert rt.get_device()[1] == 107002 and rt.set_device(2) == 107001
        assert rt.set_device(1) == 0 and rt.get_device() == (1, 0)
        assert [rt.get_primary_ctx_state(device) for device in (0, 1)] == [(0, 0, 0), (1, 0, 0)]
        context, _ = rt.get_context()
        assert rt.set_device(0) == 0 and rt.set_context(context) == 0 and rt.get_device() == (1, 0)
        assert rt.device_can_access_peer(1, 0) == (1, 0) and rt.device_enable_peer_access(0, 0) == 0
        assert rt.set_device_sat_mode(1) == 0 and rt.set_device_sat_mode(7) != 0
        address, _ = rt.malloc_align32(5 << 30, 0)
        assert rt.get_mem_info(1) == (3 << 30, 8 << 30, 0)
        assert rt.malloc(4 << 30, 0) == (0, 207001)
        assert "cannot allocate" in acl.get_recent_err_msg() and acl.get_recent_err_msg() is None
        assert rt.free(address) == 0 and rt.reset_device(1) == 0
        print(rt.get_primary_ctx_state(1), acl.finalize())

    assert run(python(script), NPU_EMU_DEVICES=2, NPU_EMU_MEMORY="8G") == "(0, 0, 0) 0\n"


def test_acl_moves_bytes_through_two_streams():
    def script():
        import ctypes

        from acl import rt

        def ok(result):
            *values, status = result if isinstance(result, tuple) else (result,)
            assert status == 0, status
            return values and values[0]

        ok(rt.set_device(0))
        device, host = ok(rt.malloc(8, 0)), ok(rt.malloc_host(8))
        first, second = ok(rt.create_stream()), ok(rt.create_stream_with_config(0, 1))
        event = ok(rt.create_event_with_flag(1))
        ok(rt.set_stream_failure_mode(first, 1))
        ctypes.memmove(host, b"abcdefgh", 8)
        ok(rt.memcpy(device, 8, host, 8, 1))
        ok(rt.memset(device, 8, ord("x"), 2))
        ok(rt.memset_async(device + 5, 3, ord("y"), 2, first))
        ok(rt.record_event(event, first))
        ok(rt.stream_wait_event(second, event))
        ok(rt.memcpy_async(host, 8, device, 8, 2, second))
        ok(rt.synchronize_stream(second))
        print(ctypes.string_at(host, 8).decode(), ok(rt.stream_query(second)))
        assert rt.memcpy(device, 4, host, 8, 1) != 0
        ok(rt.synchronize_event(event))
        ok(rt.synchronize_stream_with_timeout(first, -1))
        ok(rt.synchronize_device())
        ok(rt.synchronize_device_with_timeout(-1))
        ok(rt.destroy_stream_force(second))
        for result in rt.destroy_event(event), rt.destroy_stream(first), rt.free_host(host):
            ok(result)

    assert run(python(script), NPU_EMU_JITTER=1) == "xxcdeyyh 0\n"


def test_acl_reads_a_tensor_of_torch_npu():
    def script():
        import ctypes

        import acl
        import torch

        tensor = torch.tensor([1, 2, 3], dtype=torch.uint8).npu() + 4
        torch.npu.synchronize()
        host = (ctypes.c_uint8 * 3)()
        print(acl.rt.memcpy(ctypes.addressof(host), 3, tensor.data_ptr(), 3, 2), list(host))

    assert run(python(script, [sys.executable])) == "0 [5, 6, 7]\n"


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("acl.mdl", "AttributeError: the emulator does not implement acl.mdl"),
        ("acl.rt.set_group", "AttributeError: the emulator does not implement acl.rt.set_group"),
        ("acl.rt.set_device(1 << 32)", "OverflowError: 4294967296 is out of range"),
        ("acl.rt.malloc(-1, 0)", "OverflowError: -1 is out of range"),
        ("acl.rt.free('0')", "TypeError: 'str' object cannot be interpreted as an integer"),
    ],
)
def test_acl_names_what_it_refuses(expression, message):
    assert message in start(python(f"import acl; {expression}")).communicate()[1]

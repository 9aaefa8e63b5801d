"""A cache entry is used only if it is intact, matches the call, and is private to the user."""

import os
import pickle
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from torch._dynamo.utils import counters
from torch._inductor.codecache import sha256_hash
from torch._inductor.cpu_vec_isa import pick_vec_isa

from tests.compile.support import compiled_with, fresh_compiler  # noqa: F401
from torch_npu._core import storage

pytestmark = pytest.mark.skipif(torch.__version__ < "2.10", reason="older releases cache nothing")


def is_hit(folder):
    torch.compiler.reset()
    counters.clear()
    compiled = torch.npu.npugraph_ex.inference.cache_compile(lambda x: x + 0.125, cache_dir=folder)
    assert compiled(torch.ones(2, device="npu")).tolist() == [1.125] * 2
    return bool(counters["aot_autograd"]["autograd_cache_hit"])


class MarkerPayload:
    """Unpickling this creates a folder."""

    def __init__(self, mark):
        self.mark = mark

    def __reduce__(self):
        return os.mkdir, (str(self.mark),)


def test_a_changed_entry_is_replaced(tmp_path):
    assert [is_hit(tmp_path), is_hit(tmp_path)] == [False, True]
    (entry,) = tmp_path.glob("aotautograd/*/*")
    entry.write_bytes(entry.read_bytes().replace(b"0.125", b"0.126"))
    assert [is_hit(tmp_path), is_hit(tmp_path)] == [False, True]


def chown_to_another_user(path):
    if os.geteuid() != 0:
        pytest.skip("only root can give a file to another user")
    os.chown(path, 12345, -1)


@pytest.mark.parametrize("expose", [lambda path: path.chmod(0o707), chown_to_another_user])
@pytest.mark.parametrize("level", range(5))
def test_what_another_user_could_have_written_is_not_unpickled(level, expose, tmp_path, recwarn):
    root = tmp_path / "project" / "cache"
    is_hit(root)
    (entry,) = root.glob("aotautograd/*/*")
    content = pickle.dumps(MarkerPayload(tmp_path / "ran"))
    entry = entry.rename(entry.with_name(sha256_hash(content)))
    entry.write_bytes(content)
    expose(exposed := [entry, *entry.parents][level])
    is_hit(root)
    assert not (tmp_path / "ran").exists()
    named = [w for w in recwarn if f"another user can write to {exposed}," in str(w.message)]
    assert len(named) == (level > 0)


@pytest.mark.parametrize(
    ("name", "members", "is_shared"),
    [("ada", [], False), ("ada", ["ada", "eve"], True), ("staff", [], True)],
)
def test_a_group_writable_cache_is_trusted_only_for_the_users_private_group(
    name, members, is_shared, tmp_path, monkeypatch
):
    if os.geteuid() == 0:  # root's group is never trusted
        os.chown(tmp_path, -1, 12345)
    tmp_path.chmod(0o770)
    gid = tmp_path.stat().st_gid
    user = SimpleNamespace(pw_name="ada", pw_uid=os.geteuid(), pw_gid=gid)
    group = SimpleNamespace(gr_name=name, gr_gid=gid, gr_mem=members)
    monkeypatch.setattr(storage, "_is_own_group", storage._is_own_group.__wrapped__)
    monkeypatch.setattr(storage.pwd, "getpwuid", lambda uid: user)
    monkeypatch.setattr(storage.pwd, "getpwall", lambda: [user])
    monkeypatch.setattr(storage.grp, "getgrgid", lambda gid: group)
    assert storage.others_can_write(tmp_path) == is_shared


def test_entries_are_private_under_any_umask(tmp_path):
    previous = os.umask(0)
    try:
        assert [is_hit(tmp_path / "new" / "cache") for _ in range(2)] == [False, True]
    finally:
        os.umask(previous)


def test_a_setting_read_during_tracing_is_part_of_the_cache_key():
    def attention_calls():
        torch.compiler.reset()
        x = torch.randn(1, 2, 8, 16, device="npu")
        compiled = compiled_with("npugraph_ex", lambda x: F.scaled_dot_product_attention(x, x, x))
        compiled(x)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            compiled(x)
        return {event.name for event in profile.events()}

    assert "aten::bmm" not in attention_calls()
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        assert "aten::bmm" in attention_calls()


@pytest.mark.emulator
def test_inductor_runs_no_damaged_file(tmp_path, monkeypatch):
    def function(x, scale):
        return (scale + 1) * x + 0.125

    pick_vec_isa()  # which would otherwise probe the compiler again in the new folder
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(root := tmp_path / "cache"))

    def run():
        torch.compiler.reset()
        counters.clear()
        with torch._inductor.config.patch(cpp_cache_precompile_headers=False):
            got = torch.compile(function)(torch.ones(2, device="npu"), torch.tensor(1.0))
        assert got.tolist() == [2.125] * 2
        return counters["inductor"]["fxgraph_cache_hit"]

    assert [run(), run()] == [0, 1]
    files = [path for path in root.rglob("*") if path.is_file() and path.stat().st_size]
    assert {path.relative_to(root).parts[0] for path in files} == {
        "aotautograd",
        "fxgraph",
        "torch_npu-kernel-1",
    }
    for path in files:
        content = path.read_bytes()
        path.unlink()  # overwriting a loaded library in place would corrupt it
        is_library = content.startswith(b"\x7fELF")
        path.write_bytes(content[:5000] if is_library else content.replace(b"0.125", b"0.126"))
    assert run() == 0
    for library in root.glob("torch_npu-kernel-1/*/*"):
        assert sha256_hash(library.read_bytes()) == library.name

"""Stores cache files that will be run as code. Each must be intact and protected from other users.

An entry is named for the hash of its bytes, as in torch's own caches. It is trusted if it and every
folder above it belong to this user or to root, and nobody else may write to them.
"""

import base64
import grp
import hashlib
import os
import pwd
import stat
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from torch_npu._core import settings


def sha256_hash(data: bytes) -> str:
    """Return the name that torch's caches give these bytes, without importing Inductor."""
    return base64.b32encode(hashlib.sha256(data).digest())[:51].decode().lower()


@cache
def _is_own_group(gid: int) -> bool:
    """Return whether this user is the group's only member.

    Many systems give each user a private group, and a umask that lets it write. Root's group never
    counts, since containers put every user into it.
    """
    try:
        user, group = pwd.getpwuid(os.geteuid()), grp.getgrgid(gid)
    except KeyError:
        return False
    is_named_for_user = (group.gr_gid, group.gr_name) == (user.pw_gid, user.pw_name)
    return (
        gid != 0
        and is_named_for_user
        and set(group.gr_mem) <= {user.pw_name}
        and all(other.pw_gid != gid or other.pw_uid == user.pw_uid for other in pwd.getpwall())
    )


def _has_access_list(path: Path) -> bool:
    with suppress(OSError):
        return "system.posix_acl_access" in os.listxattr(path)
    return False


def others_can_write(path: Path, may_be_sticky: bool = False) -> bool:
    """Return whether another user could change the file or folder. A symlink counts as writable.

    With `may_be_sticky`, a sticky folder such as /tmp is safe, since others cannot replace its
    files.
    """
    status = path.lstat()
    if status.st_uid not in (0, os.geteuid()):
        return True
    if may_be_sticky and status.st_mode & stat.S_ISVTX:
        return False
    if status.st_mode & stat.S_IWOTH:
        return True
    if status.st_mode & stat.S_IWGRP:
        return not _is_own_group(status.st_gid) or _has_access_list(path)
    return False


@cache
def _warn_once(message: str) -> None:
    settings.warn(message)


def prepare(folder: Path, root: Path) -> bool:
    """Create a folder within the cache at `root`, and return whether it can be trusted."""
    for path in [*reversed(folder.parents), folder]:
        try:
            if not os.path.lexists(path):
                path.mkdir(mode=0o700, exist_ok=True)
            if not others_can_write(path, may_be_sticky=path in root.parents):
                continue
            problem = (
                f"another user can write to {path}, and so could make this process run code. Use "
                "a folder of your own, and take the right to write from others (chmod -R go-w)"
            )
        except OSError as error:
            problem = str(error)
        _warn_once(f"The compile cache in {root} is not used: {problem}.")
        return False
    return True


def verified_entries(folder: Path) -> list[Path]:
    """Return the entries of a trusted folder that are safe to run, and delete the others."""
    verified = []
    # A name that starts with a dot is still being written.
    for path in sorted(folder.glob("[!.]*")):
        with suppress(FileNotFoundError):
            if not others_can_write(path) and sha256_hash(path.read_bytes()) == path.name:
                verified.append(path)
            else:
                path.unlink()
    return verified


def write_entry(folder: Path, content: bytes) -> Path:
    """Write an entry atomically, accessible only to this user, and return its path."""
    descriptor, partial = tempfile.mkstemp(prefix=".", suffix=".tmp", dir=folder)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
        os.replace(partial, path := folder / sha256_hash(content))
    except OSError:
        os.unlink(partial)
        raise
    return path

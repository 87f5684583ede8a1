"""The policy commands that need no workspace."""

import os
from importlib.resources import files
from pathlib import Path

from hived.api.errors import HiveError
from hived.api.policy import PolicyCheck
from hived.client.sources import read_file
from hived.policy.checking import check_policy
from hived.policy.file import POLICY_FILE, PolicyFile


def find_policy() -> Path:
    """The nearest checkout's file, whether or not that exists."""
    folders = (Path.cwd(), *Path.cwd().parents)
    top = next((folder for folder in folders if (folder / ".hive").is_dir() or (folder / ".git").exists()), Path.cwd())
    return Path(os.path.relpath(top / POLICY_FILE))


def read_policy(path: Path) -> bytes:
    if not path.exists():
        raise HiveError(f"there is no {path}", "`hive policy init` writes a start")
    return read_file(path)


def check_file(path: Path) -> PolicyCheck:
    return check_policy(PolicyFile(read_policy(path), path))


def write_starter() -> Path:
    if os.path.lexists(path := find_policy()):
        raise HiveError(f"{path} is there already", "edit it, or move it away first")
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(files("hived.policy").joinpath("starter.toml").read_bytes())
    ignored = path.with_name(".gitignore")
    if ignored.is_file() and b"!policy.toml" not in (content := ignored.read_bytes()):
        ignored.write_bytes(content.rstrip(b"\n") + b"\n!policy.toml\n")
    return path

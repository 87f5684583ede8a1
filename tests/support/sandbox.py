"""An environment in which nothing of the developer's reaches a process."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from unittest import mock

from tests.support.agents import end_tmux, install_standins
from tests.support.git import GIT_CONFIG
from tests.support.team import BIN, Team

SANDBOXING = ("srt", "node", "bwrap", "socat", "rg")
_WANTED = ("git", "git-lfs", "git-crypt", "tmux", *SANDBOXING, "npm", "npx")
PROGRAMS = {name: path for name in _WANTED if (path := shutil.which(name))}
"""Whichever versions the developer's PATH leads to."""


@contextmanager
def sandbox(root):
    (root / "user").mkdir()
    (root / "user/.gitconfig").write_text(GIT_CONFIG)
    agents = install_standins(root / "agents")  # first on the PATH, so that no real one is ever run
    (programs := root / "programs").mkdir()
    for name, path in PROGRAMS.items():
        (programs / name).symlink_to(path)
    with tempfile.TemporaryDirectory() as short:  # as a socket's path must be
        env = {
            "PATH": f"{agents}:{BIN}:{programs}:/usr/bin:/bin:/usr/sbin:/sbin:/usr/local/bin:/opt/homebrew/bin",
            "HOME": str(root / "user"),
            "HIVE_HOME": str(root / "hive-home"),
            "HIVE_TMUX_SOCKET": f"{short}/tmux",
            "LANG": "C.UTF-8",
            "SHELL": "/bin/sh",
        }
        with mock.patch.dict(os.environ, env, clear=True):
            try:
                yield
            finally:
                end_tmux()


@contextmanager
def own_team(root, inside=None, forks=False):
    """Inside a sandbox: a team that leaves no daemon or agent behind."""
    root.mkdir(exist_ok=True)
    team = Team(root, inside, forks)
    try:
        yield team
    finally:
        end_tmux()  # first, or an agent could start a daemon again
        team.stop()

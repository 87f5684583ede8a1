import os
import tempfile

import pytest
from hypothesis import settings

from tests.support.agents import end_tmux, install_standins
from tests.support.git import GIT_CONFIG, commit, git
from tests.support.mcp import QUIRKY
from tests.support.team import BIN, GIT, Team

settings.register_profile("hive", derandomize=True, database=None, deadline=None)
settings.load_profile("hive")


@pytest.fixture(autouse=True)
def own_environment(tmp_path, monkeypatch):
    """Nothing of the developer's reaches a test's processes."""
    for name in set(os.environ) - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    (tmp_path / "user").mkdir()
    (tmp_path / "user/.gitconfig").write_text(GIT_CONFIG)
    agents = install_standins(tmp_path / "agents")  # first, so that no real one is ever run
    monkeypatch.setenv("PATH", f"{agents}:{BIN}:/usr/bin:/bin:/usr/sbin:/sbin:/usr/local/bin:/opt/homebrew/bin")
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("HIVE_HOME", str(tmp_path / "hive-home"))
    monkeypatch.setenv("LANG", "C.UTF-8")
    monkeypatch.setenv("SHELL", "/bin/sh")
    with tempfile.TemporaryDirectory() as short:  # a socket's path must be
        monkeypatch.setenv("HIVE_TMUX_SOCKET", f"{short}/tmux")
        yield
        end_tmux()


@pytest.fixture
def team(tmp_path, own_environment):
    team = Team(tmp_path)
    yield team
    team.stop()


@pytest.fixture
def laptop(team):
    """A workspace of one, with the server `git` installed."""
    (laptop,) = team("laptop")
    laptop.add_server("git", GIT)
    return laptop


@pytest.fixture
def desktop(team, laptop):
    return team.add("desktop")


@pytest.fixture
def quirky(laptop):
    """The laptop runs the server `q`."""
    laptop.add_server("q", QUIRKY)
    laptop.enable("q")


@pytest.fixture
def origin(laptop, tmp_path):
    """The laptop's checkout is a clone of this."""
    git(tmp_path, "init", "--bare", "origin.git")
    git(laptop.checkout, "init")
    git(laptop.checkout, "remote", "add", "origin", tmp_path / "origin.git")
    commit(laptop.checkout, {"README.md": "# Acme\n", ".gitignore": ".env\n__pycache__\n"})
    git(laptop.checkout, "push", "origin", "main")
    return tmp_path / "origin.git"

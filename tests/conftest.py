import os

import pytest
from hypothesis import settings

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
    monkeypatch.setenv("PATH", f"{BIN}:/usr/bin:/bin:/usr/sbin:/sbin:/usr/local/bin:/opt/homebrew/bin")
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("HIVE_HOME", str(tmp_path / "hive-home"))
    monkeypatch.setenv("HIVE_TMUX_SOCKET", str(tmp_path / "tmux"))
    monkeypatch.setenv("LANG", "C.UTF-8")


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

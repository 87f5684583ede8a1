import pytest
from hypothesis import settings

from tests.support.git import commit, git
from tests.support.mcp import QUIRKY
from tests.support.sandbox import own_team, sandbox
from tests.support.team import GIT

settings.register_profile("hive", derandomize=True, database=None, deadline=None)
settings.load_profile("hive")


@pytest.fixture(autouse=True)
def own_environment(tmp_path):
    with sandbox(tmp_path):
        yield


@pytest.fixture
def team(tmp_path, own_environment):
    with own_team(tmp_path) as team:
        yield team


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

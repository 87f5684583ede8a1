import gc
import subprocess

import pytest
from hypothesis import settings

from tests.support.git import commit, git
from tests.support.inside import InsideDaemons
from tests.support.mcp import QUIRKY
from tests.support.releases import Release
from tests.support.sandbox import PROGRAMS, SANDBOXING, own_team, sandbox
from tests.support.team import GIT

settings.register_profile("hive", derandomize=True, database=None, deadline=None)
settings.load_profile("hive")


@pytest.fixture(autouse=True)
def own_environment(tmp_path):
    with sandbox(tmp_path):
        yield


@pytest.fixture
def team(request, tmp_path, own_environment, monkeypatch, caplog):
    """The team's daemons run in this process, unless the test is marked `processes`."""
    inside = None if request.node.get_closest_marker("processes") else InsideDaemons()
    if inside:
        monkeypatch.setattr("hived.client.channel.ensure_daemon", inside.ensure)
        monkeypatch.setattr("hived.core.log.log.time", inside.clock)
    with own_team(tmp_path, inside, forks=True) as team:
        yield team
    assert [record.getMessage() for record in caplog.get_records("call") if record.exc_info] == []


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


@pytest.fixture
def pair(team, laptop, desktop, origin):
    """The desktop's checkout is a clone of the origin, too."""
    git(desktop.checkout, "init")
    git(desktop.checkout, "remote", "add", "origin", origin)
    git(desktop.checkout, "pull", "origin", "main")


@pytest.fixture(scope="session")
def release1(tmp_path_factory):
    return Release(1, tmp_path_factory.mktemp("release1"))


@pytest.fixture(scope="session")
def release2(tmp_path_factory):
    return Release(2, tmp_path_factory.mktemp("release2"))


@pytest.fixture
def srt():
    probe = ["bwrap", "--unshare-all", "--dev-bind", "/", "/", "true"]
    if not set(SANDBOXING) <= set(PROGRAMS) or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("needs srt, and the right to make namespaces")


def pytest_collection_finish():
    """What has been imported by now stays for good, so the garbage collector need not walk it again and again."""
    gc.freeze()
    gc.set_threshold(20_000)

"""`private.db`: migrating to it, and whatever may happen to it and the files beside it."""

import itertools
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest

from hived.api.errors import HiveError
from hived.base.paths import Home
from hived.core.device import private_file
from hived.core.device.device import Device
from tests.support.mcp import heard, value

FROZEN = Path(__file__).parents[1] / "frozen/v1"
JSON_FILES = sorted(path.name for path in FROZEN.glob("home/workspaces/*/*.json"))
KILLED_AT = """
import os, sys
from hived.core.device.migration import migrate
from hived.base.paths import Home

(folder,), steps = Home().workspaces(), iter(range(int(sys.argv[1])))
sys.addaudithook(lambda event, _: event in ("os.rename", "os.remove") and next(steps, None) is None and os._exit(9))
migrate(folder)
"""


@pytest.fixture
def thawed(team):
    device = team.stranger("laptop")
    shutil.copytree(FROZEN / "home", device.home)
    (device.checkout / ".hive").mkdir()
    (device.checkout / ".hive/workspace").write_text(device.folder.workspace)
    return device


def test_a_migration_that_is_killed_at_any_step_loses_nothing(tmp_path):
    def migrated(*kills):
        shutil.rmtree(Home().path, ignore_errors=True)
        shutil.copytree(FROZEN / "home", Home().path)
        codes = [subprocess.run([sys.executable, "-c", KILLED_AT, str(step)]).returncode for step in kills]
        (folder,) = Home().workspaces()
        Device(folder)
        return codes, private_file.read(folder.private), sorted(path.name for path in folder.path.iterdir())

    _, *whole = migrated()
    assert not [name for name in whole[1] if name.endswith(".json")] and ("settings", "") in whole[0][0]
    for step in itertools.count():
        codes, *after = migrated(step)
        assert after == whole, step
        if codes == [0]:
            break
    assert step > len(JSON_FILES)


@pytest.mark.parametrize("name", JSON_FILES)
@pytest.mark.parametrize(
    "content", [b"", b'{"by_id": {"a', b'{"by_id": {"a": 1}, "approved": 1, "name": 1, "by_server": {"a": 1}}']
)
def test_a_damaged_file_of_release_1_is_set_aside(thawed, name, content):
    (thawed.folder.path / name).write_bytes(content)
    assert thawed.warns("missing or unreadable") and thawed.trust_list()


def flip_a_pin(content):
    return content.replace(b"Does echo.", b"Does ECHO.")


@pytest.mark.parametrize("damage", [lambda _: b"", lambda old: old[:5000], lambda old: b"x" * len(old), flip_a_pin])
def test_what_a_damaged_database_loses_is_asked_for_again(laptop, quirky, damage):
    laptop.down()
    laptop.folder.private.write_bytes(damage(laptop.folder.private.read_bytes()))
    assert laptop.warns("missing or unreadable")
    assert "hive approve" in laptop.run("mcp", "call", "q", "echo", code=1).stderr and heard(laptop) == []
    for _ in ("the server", "its tools"):
        laptop.run("approve", "--yes")
    assert value(laptop.call("q", "echo", {"a": 1})) == {"a": 1}
    next(laptop.folder.path.glob("unreadable-*")).unlink()
    assert not laptop.status()["warnings"]


def test_empty_caches_are_rebuilt(laptop):
    laptop.set_trust("git", "git_reset", "deny")
    laptop.idle()
    laptop.down()
    folder = laptop.folder
    for path in [folder.snapshot, folder.salvaged, folder.path / "http.token", *folder.path.glob("revisions/*/*")]:
        path.write_bytes(b"")
    laptop.idle()
    assert not laptop.status()["errors"] and laptop.trust("git", "git_reset") == "deny"
    output = laptop.start("mcp", "serve", "--http", "127.0.0.1:0").stdout
    assert output.readline() and len(output.readline().split()[-1]) > 40


def test_a_newer_database_is_left_alone(laptop):
    laptop.down()
    with closing(sqlite3.connect(laptop.folder.private)) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(HiveError, match="newer hive"):
        laptop.status()


def test_a_transaction_that_raises_changes_nothing(laptop):
    async def fail_halfway(core):
        with suppress(KeyError):
            async with core.device.private.transaction():
                await core.device.secrets.put({"TOKEN": "hunter22"})
                raise KeyError

    laptop.inside(fail_halfway)
    assert laptop.secrets() == []
    laptop.down()
    assert laptop.secrets() == []


def test_what_a_kill_left_half_written_is_cleared_away(laptop):
    laptop.idle()
    laptop.down()
    folders = [laptop.folder.path, laptop.folder.path / "revisions/trust.toml", laptop.checkout / ".hive"]
    for folder in folders:
        (folder / ".status.json.k3x9q2ab.tmp").touch()
    laptop.idle()
    assert [path for folder in folders for path in folder.glob(".*.tmp")] == []

"""While the daemon cannot store it refuses, and it recovers by itself."""

import sqlite3
import subprocess

import psutil
import pytest

from hived import client
from hived.api.errors import HiveError
from hived.core.log.store import Store
from tests.support.team import GIT, until


@pytest.mark.processes
@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs Linux")
def test_after_a_failed_write_calls_are_refused_until_a_teammates_deny_can_be_heard(laptop, desktop, quirky):
    daemon = psutil.Process(laptop.status()["pid"])
    daemon.rlimit(psutil.RLIMIT_FSIZE, (1, psutil.RLIM_INFINITY))
    laptop.call("q", "where")
    for _ in range(2):
        assert "read-only" in laptop.refused("trust", "deny", "git", "git_reset")
    assert "cannot be saved" in laptop.refused("secret", "set", "TOKEN", input="hunter22") and not laptop.secrets()
    desktop.set_trust("q", "echo", "deny")
    assert "cannot store" in laptop.refused("mcp", "call", "q", "echo") and laptop.warns("read-only")
    (laptop.checkout / ".hive/config.toml").write_text("[spawn]\ntargets.self = {}")
    assert laptop.waiting() == ["config"]

    daemon.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))
    until(lambda: laptop.trust("q", "echo") == "deny" and not laptop.status()["warnings"])
    laptop.call("q", "where")
    calls = until(lambda: len(found := list(desktop.events(kinds=["tool.called"]))) == 3 and found)
    assert [call.data["decision"] for call in calls] == ["allowed", "unavailable", "allowed"]
    assert laptop.status()["pid"] == daemon.pid and laptop.verify()["ok"]


@pytest.mark.parametrize("has_landed", [False, True])
def test_after_a_failed_fsync_the_log_is_what_the_disk_holds(laptop, monkeypatch, has_landed):
    append = Store.append

    def failing(*words):
        monkeypatch.setattr(Store, "append", append)
        if has_landed:
            append(*words)
        raise sqlite3.OperationalError("disk I/O error")

    monkeypatch.setattr(Store, "append", failing)
    with pytest.raises(HiveError, match="I/O error"):
        laptop.set_trust("git", "git_reset", "deny")
    until(lambda: not laptop.warns("read-only"))
    assert laptop.trust("git", "git_reset") == ("deny" if has_landed else "allow")
    assert laptop.set_trust("git", "git_log", "deny")["changed"] and laptop.verify()["ok"]


@pytest.mark.processes
def test_a_full_disk_refuses_writes_and_serves_reads_even_after_a_restart(team):
    mate = team.stranger("laptop")
    mate.home.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", mate.home], capture_output=True).returncode:
        pytest.skip("needs the right to mount")
    try:
        client.init(mate.checkout, home=mate.home)
        mate.add_server("git", GIT)
        with pytest.raises(OSError, match="No space"):
            (mate.home / "filler").write_bytes(bytes(4 << 20))
        assert "disk is full" in mate.refused("trust", "deny", "git", "git_reset")
        mate.kill()
        assert mate.server("git") and list(mate.events())
        with pytest.raises(HiveError, match="disk"):  # once the room that a restart frees is used up
            any(not mate.set_trust("git", f"tool{number}", "deny") for number in range(200))
        (mate.home / "filler").unlink()
        until(lambda: not mate.warns("read-only"))
        assert mate.set_trust("git", "git_reset", "deny")["changed"] and mate.verify()["ok"]
    finally:
        mate.stop()
        subprocess.run(["umount", "--lazy", mate.home], check=True)


def test_a_daemon_that_started_on_a_full_disk_can_still_verify(laptop, monkeypatch):
    connect = Store._connect

    def full(store, first=""):
        if "WAL" in first:
            raise sqlite3.OperationalError("disk I/O error")
        return connect(store, first)

    def still_full(store, check):
        raise OSError("No space left on device")

    laptop.down()
    monkeypatch.setattr(Store, "_connect", full), monkeypatch.setattr(Store, "reopen", still_full)
    assert laptop.warns("the disk is full") and laptop.verify()["ok"]

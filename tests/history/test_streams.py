import itertools
import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import trio

from hived.client import CursorError, connect_async


@pytest.mark.processes
def test_history_runs_into_live_events_with_no_gap_or_duplicate_across_restarts(laptop):
    def write():
        for number in range(300):
            laptop.set_trust("git", f"tool{number}", "deny")
            if number == 100:
                laptop.down()
            if number == 200:
                laptop.kill()

    laptop.set_trust("git", "history", "deny")
    stream = laptop.events(kinds=["trust.*"], follow=True)
    assert next(stream).data["tool"] == "history"
    writer = threading.Thread(target=write)
    writer.start()
    seen = [event.data["tool"] for event in itertools.islice(stream, 300)]
    writer.join()
    assert seen == [f"tool{number}" for number in range(300)]


def test_filters_and_cursors(team, laptop, desktop):
    for tool in "abc":
        desktop.set_trust("git", tool, "deny")
    a, b, c = desktop.events(author="desktop")
    assert [event.id for event in desktop.events(since=a.cursor)] == [b.id, c.id]
    assert [event.id for event in desktop.events(last=2)] == [b.id, c.id]
    assert list(desktop.events(last=0)) == []
    with pytest.raises(CursorError):
        list(laptop.events(since=a.cursor))


def test_a_cursor_from_before_a_restore_is_refused(laptop, tmp_path):
    laptop.down()
    shutil.copy(laptop.folder.database, tmp_path / "old.db")
    laptop.set_trust("git", "lost", "deny")
    cursor = laptop.last("trust.changed").cursor
    laptop.down()
    shutil.copy(tmp_path / "old.db", laptop.folder.database)
    laptop.set_trust("git", "other", "deny")
    assert "before the log was restored" in laptop.refused("log", "--since", cursor)


def test_log_follows_through_a_viewers_daemon_and_respects_a_closed_pipe(team, laptop):
    viewer = team.add("viewer", "viewer")
    with viewer.start("log", "--follow", "--json", "--kind", "trust.*") as follower:
        laptop.set_trust("git", "git_reset", "deny")
        event = json.loads(follower.stdout.readline())
        follower.stdout.close()
        laptop.set_trust("git", "git_reset", "ask")
        assert follower.wait(20) == 0 and follower.stderr.read() == ""
    assert (event["author"], event["data"]["level"], event["void"]) == ("laptop", "deny", False)


async def test_the_trio_client_follows(laptop):
    async with connect_async(laptop.checkout, home=laptop.home) as hive, trio.open_nursery() as nursery:
        nursery.start_soon(hive.set_trust, "git", "git_reset", "deny")
        async for event in hive.events(kinds=["trust.*"], follow=True):
            assert event.data["tool"] == "git_reset"
            break
        assert await hive.trust("git", "git_reset") == "deny"


def test_the_plain_zeromq_example_follows_across_a_restart(laptop):
    example = Path(__file__).parents[2] / "examples/subscribe.py"
    assert "hived" not in example.read_text()
    command = [sys.executable, example, laptop.status()["socket"], "trust.*"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as subscriber:
        try:
            for level in ("deny", "ask"):
                laptop.set_trust("git", "git_reset", level)
                assert subscriber.stdout.readline().endswith(f"trust.changed set git git_reset to {level}\n")
                laptop.down()
        finally:
            subscriber.kill()

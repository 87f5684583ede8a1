import itertools
import json
import os
import signal
import stat
import subprocess
import threading
from contextlib import suppress

import cbor2
import pytest
import zmq

from hived import client
from tests.support.team import BIN, is_alive, until


def test_ten_racing_commands_start_one_daemon(team):
    (laptop,) = team("laptop")
    racing = [laptop.start("status", "--json") for _ in range(10)]
    assert len({json.loads(process.communicate()[0])["pid"] for process in racing}) == 1
    assert laptop.folder.daemon_log.read_text().count("started as pid") == 1


def test_the_foreground_daemon_stops_cleanly_on_sigterm_with_its_peer_offline(laptop, desktop):
    laptop.down()
    desktop.down()
    with subprocess.Popen(
        [BIN / "hived"], cwd=desktop.checkout, env=desktop.env, stderr=subprocess.PIPE, text=True
    ) as daemon:
        until(desktop.folder.is_served)
        assert desktop.status()["pid"] == daemon.pid
        second = subprocess.run([BIN / "hived"], cwd=desktop.checkout, env=desktop.env, capture_output=True, text=True)
        daemon.send_signal(signal.SIGTERM)
        assert daemon.wait(20) == 0
        assert daemon.stderr.read().endswith("stopped\n")
    assert second.returncode == 1 and "running already" in second.stderr


def test_no_acknowledged_event_is_lost_across_repeated_kill_9_under_load(laptop):
    acknowledged, numbers, done = [], itertools.count(), threading.Event()

    def write():
        while not done.is_set():
            tool = f"tool{next(numbers)}"
            with suppress(client.DaemonGoneError):
                laptop.set_trust("git", tool, "deny")
                acknowledged.append(tool)

    writers = [threading.Thread(target=write) for _ in range(4)]
    for writer in writers:
        writer.start()
    try:
        for _ in range(6):
            goal = len(acknowledged) + 100
            until(lambda goal=goal: len(acknowledged) > goal)
            pid = laptop.status()["pid"]
            os.kill(pid, signal.SIGKILL)
            until(lambda pid=pid: not is_alive(pid))
    finally:
        done.set()
        for writer in writers:
            writer.join()
    assert set(acknowledged) <= {row["tool"] for row in laptop.trust_list()}
    assert laptop.verify()["ok"]


def test_only_its_user_can_reach_the_socket_and_the_files(laptop):
    laptop.set_secret("TOKEN", "hunter22")
    folder = laptop.folder
    private = [laptop.home, folder.socket(), folder.socket().parent, folder.key, folder.database, folder.secrets]
    assert [path for path in private if stat.S_IMODE(path.stat().st_mode) & 0o077] == []
    assert laptop.status()["listen"] is None


def test_a_long_home_still_gets_a_socket(team):
    mate = team.stranger("a" * 120)
    mate.run("init", "--as", "long")
    assert mate.json("status")["device_name"] == "long"


@pytest.mark.parametrize(
    "request_",
    [
        b"\xff",
        cbor2.dumps([1]),
        cbor2.dumps({"command": "stats"}),
        cbor2.dumps({"command": "why", "args": {"server": 1}}),
    ],
)
def test_a_bad_request_gets_an_error(laptop, request_):
    with zmq.Context() as context, context.socket(zmq.REQ) as socket:
        socket.connect(laptop.status()["socket"])
        socket.send(request_)
        assert cbor2.loads(socket.recv())["error"]["hint"]


def test_a_daemon_that_cannot_start_says_why(laptop):
    laptop.down()
    laptop.folder.key.write_text("oops")
    assert "is not a hive key" in laptop.run("status", code=1).stderr

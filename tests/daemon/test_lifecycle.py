import itertools
import json
import os
import resource
import shutil
import signal
import stat
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import cbor2
import psutil
import pytest
import zmq

from hive_protocol.commit import unpack
from hived import client
from hived.api.errors import HiveError
from hived.api.history import GetVerifyProgress
from tests.support.mcp import QUIRKY, Gateway
from tests.support.team import BIN, is_alive, until


@pytest.mark.processes
def test_ten_racing_commands_start_one_daemon(team):
    (laptop,) = team("laptop")
    racing = [laptop.start("status", "--json") for _ in range(10)]
    assert len({json.loads(process.communicate()[0])["pid"] for process in racing}) == 1
    assert laptop.folder.daemon_log.read_text().count("started as pid") == 1


@pytest.mark.processes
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


@pytest.mark.processes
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
    private = [laptop.home, folder.socket(), folder.socket().parent, folder.key, folder.database, folder.private]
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


@pytest.mark.processes
def test_a_daemon_that_cannot_start_says_why_and_so_does_the_doctor(laptop):
    laptop.down()
    laptop.folder.key.write_text("")
    assert "is not a hive key" in laptop.run("status", code=1).stderr
    found = json.loads(laptop.run("doctor", "--json", code=1).stdout)
    assert "is not a hive key" in found[0]["detail"] and {"git", "tmux"} < {finding["check"] for finding in found}


@pytest.mark.processes
def test_deleted_sockets_are_made_again(team):
    # A long home has its sockets in a folder that all of this user's daemons share.
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        team.root = Path(short)
        (mate := team.stranger("short")).run("init")
        pid = mate.status()["pid"]
        shutil.rmtree(mate.home / "run")
        assert "todo_list" in Gateway(mate).tools() and mate.json("status")["pid"] == pid
        mate.folder.socket().unlink()
        assert mate.json("down") == {"stopped": True}
        until(lambda: not is_alive(pid))


@pytest.mark.processes
def test_a_suspended_daemon_is_named(laptop):
    pid, gateway = laptop.status()["pid"], Gateway(laptop)
    os.kill(pid, signal.SIGSTOP)
    try:
        commands = [laptop.start(name) for name in ("status", "doctor")]
        assert f"kill -CONT {pid}" in gateway.ask("tools/list")["error"]["message"]
        assert all(f"kill -CONT {pid}" in "".join(command.communicate()) for command in commands)
        assert f"kill -CONT {pid}" in laptop.run("down", code=1).stderr
    finally:
        os.kill(pid, signal.SIGCONT)


@pytest.mark.processes
@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_NOFILE"), reason="needs Linux")
def test_the_limit_on_open_files_is_raised_and_running_out_is_reported(laptop):
    laptop.down()
    laptop.run("up", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 1000)))
    daemon = psutil.Process(laptop.status()["pid"])
    assert daemon.rlimit(psutil.RLIMIT_NOFILE) == (1000, 1000)
    assert "--detached" in daemon.cmdline()  # so it came to be by exec
    daemon.rlimit(psutil.RLIMIT_NOFILE, (daemon.num_fds() + 20, 1000))
    laptop.add_server("q", QUIRKY)
    assert "run out of open files" in laptop.enable("q")["notes"][0]
    assert laptop.status()["mcp"]["health"] == "down" and laptop.warns("run out of open files")


def test_a_request_past_the_limit_names_it(laptop, quirky):
    with pytest.raises(HiveError, match="at most 40 MiB"):
        laptop.call("q", "echo", {"text": "x" * (41 << 20)})
    gateway = Gateway(laptop)
    id = gateway.send("tools/call", name="q__echo", arguments={"text": "x" * (33 << 20)})
    assert (reply := gateway.reply())["id"] == id and "32 MiB" in reply["error"]["message"]


def test_verify_shows_progress_and_stops_on_ctrl_c_and_the_doctor_reads_only_the_end(laptop, monkeypatch):
    checked, resumed = [], threading.Event()

    def slowly(packed):
        checked.append(1)
        resumed.wait(0.2)
        return unpack(packed)

    for number in range(200):
        laptop.set_trust("git", f"tool{number}", "deny")
    monkeypatch.setattr("hived.core.log.checking.try_unpack", slowly)
    monkeypatch.setattr("hive_protocol.limits.PAGE_COMMITS", 1)
    verify = laptop.start("verify", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    assert verify.stderr.readline() == "Verified 0%\n"
    verify.send_signal(signal.SIGINT)
    assert verify.wait() == 130
    until(lambda: laptop.do(GetVerifyProgress()) is None)
    assert len(checked) < 200

    monkeypatch.setattr("hived.team.history.verify.RECENT_COMMITS", 5)
    checked.clear(), resumed.set()
    assert "latest commits verify" in laptop.run("doctor").stdout and len(checked) == 5

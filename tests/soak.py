"""`make soak`: three daemons under mixed load, kills and partitions. The hub is never killed, so a leak would show."""

import itertools
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from hived.api.sessions import RecycleSession
from hived.api.todos import AddTodo, UpdateTodo
from hived.client import HiveError
from hived.client.front import CommandClient
from tests.support.git import commit, git
from tests.support.mcp import QUIRKY, Gateway
from tests.support.sandbox import own_team, sandbox
from tests.support.team import is_alive, until

GROWTH_MB, GROWTH_DESCRIPTORS = 10, 5


def load(device, deadline):
    """Returns how much was done, and the values that were acknowledged."""
    dice, done, acknowledged = random.Random(device.name), Counter(), set()
    gateway, todo = Gateway(device), device.do(AddTodo(title="Soak"))["id"]
    with CommandClient.open(device.checkout, device.home) as hive:
        for number in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count()):
            (kind,) = dice.choices(["edit", "trust", "call", "read", "switch", "session"], [30, 30, 100, 10, 1, 0.1])
            with suppress(HiveError):
                match kind:
                    case "edit":
                        hive.do(UpdateTodo(id=todo, body=(value := f"{device.name} {number}")))
                        acknowledged.add(value)
                    case "trust":
                        hive.set_trust("q", f"tool{dice.randrange(50)}", dice.choice(["allow", "deny", None]))
                    case "call":
                        kind = "call" if "x-vendor" in gateway.call("q__echo") else "refused call"
                        gateway.notices.clear()
                    case "read":
                        list(hive.events(last=20))
                    case "switch":
                        hive.disable("q", local=True)
                        hive.enable("q", local=True, yes=True)
                    case "session":
                        hive.do(RecycleSession(session=hive.new_session(f"task-{number}")["id"]))
                done[kind] += 1
            time.sleep(0.02)
    return done, acknowledged


def disturb(hub, others, deadline):
    """Returns the faults, and the hub's memory and descriptors between them."""
    dice, faults, samples, daemon = random.Random(0), Counter(), [], psutil.Process(hub.status()["pid"])
    address = hub.status()["listen"]
    while time.monotonic() < deadline:
        time.sleep(dice.uniform(2, 8))
        samples.append((daemon.memory_info().rss / 1e6, daemon.num_fds()))
        faults[fault := dice.choice(["kill", "partition"])] += 1
        if fault == "kill":
            with suppress(HiveError):
                psutil.Process(dice.choice(others).status()["pid"]).kill()
        else:
            hub.listen("off")
            time.sleep(dice.uniform(1, 5))
            hub.listen(address)
    return faults, samples


def soak(team, seconds):
    hub, *others = team("hub", "laptop", "desktop")
    hub.add_server("q", QUIRKY)
    hub.enable("q")
    team.converged()
    for device in team.members:
        device.enable("q", local=True, yes=True)
        git(device.checkout, "init")
        commit(device.checkout, {"README.md": "# Acme\n"})
    for device in others:
        device.add_peer(hub.status()["listen"])
    deadline = time.monotonic() + seconds
    with ThreadPoolExecutor() as pool:
        loads = [pool.submit(load, device, deadline) for device in team.members]
        faults, samples = disturb(hub, others, deadline)
    team.converged()
    acknowledged = set().union(*(result.result()[1] for result in loads))
    print(dict(sum((result.result()[0] for result in loads), faults)), hub.status()["events"], "events")
    for device in team.members:
        assert acknowledged <= {event.data["value"] for event in device.events(kinds=["todo.updated"])}
        assert device.verify()["ok"] and "Traceback" not in device.folder.daemon_log.read_text()
    quarter = len(samples) // 4
    early, late = (
        [*map(statistics.median, zip(*part, strict=True))] for part in (samples[quarter:][:quarter], samples[-quarter:])
    )
    print(f"hub, second and last quarter: {early[0]:.1f} and {late[0]:.1f} MB, {early[1]} and {late[1]} descriptors")
    assert late[0] - early[0] < GROWTH_MB and late[1] - early[1] < GROWTH_DESCRIPTORS


def survivors(root):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process] * (process.environ().get("HOME") == str(root / "user") and is_alive(process.pid))
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, sandbox(root := Path(folder)):
        with own_team(root) as team:
            soak(team, float(sys.argv[1]) * 60)
        until(lambda: not survivors(root))
        print("digests agree, nothing acknowledged is lost, and no process is left")

"""`make soak`: four daemons under mixed load, kills, partitions and a full disk.

The hub forwards the log, and is never killed, so that a leak would show. While it does not listen, only the mailbox is
left. The laptop has a small disk, and one device runs release 2.
"""

import itertools
import random
import statistics
import subprocess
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
from tests.support import mailbox
from tests.support.git import commit, git
from tests.support.mcp import QUIRKY, Gateway
from tests.support.receiver import receiver
from tests.support.releases import Release
from tests.support.sandbox import own_team, sandbox
from tests.support.team import is_alive, until

GROWTH_MB, GROWTH_DESCRIPTORS = 10, 5
POLICY = """
audit = "all"
[[rules]]
tool = "crash"
level = "deny"
reason = "Version {}"
[[rules]]
when = 'has(args.secret)'
level = "deny"
"""


def load(device, deadline):
    """Returns how much was done, and the values that were acknowledged."""
    dice, done, acknowledged = random.Random(device.name), Counter(), set()
    gateway, todo = Gateway(device), device.do(AddTodo(title="Soak"))["id"]
    weights = {"edit": 30, "trust": 30, "call": 100, "denied call": 5, "read": 10, "switch": 1, "session": 0.1}
    with CommandClient.open(device.checkout, device.home) as hive:
        for number in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count()):
            (kind,) = dice.choices(list(weights), list(weights.values()))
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
                    case "denied call":
                        assert "x-vendor" not in gateway.call("q__echo", secret=1)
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


def load_earlier(device, earlier, deadline):
    """Returns the tools whose denial it acknowledged."""
    acknowledged = set()
    for number in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count()):
        if "error" not in earlier.run(device, "trust", "deny", "q", tool := f"old{number}", code=None).stderr:
            acknowledged.add(tool)
        time.sleep(2)
    return acknowledged


def disturb(hub, killable, small_disk, hook, deadline):
    """Returns the faults, and the hub's memory and descriptors between them."""
    dice, faults, samples, daemon = random.Random(0), Counter(), [], psutil.Process(hub.status()["pid"])
    address = hub.status()["listen"]
    while time.monotonic() < deadline:
        time.sleep(dice.uniform(2, 8))
        samples.append((daemon.memory_info().rss / 1e6, daemon.num_fds()))
        faults[fault := dice.choice(["kill", "kill", "partition", "full disk", "receiver down", "policy"])] += 1
        match fault:
            case "kill":
                with suppress(HiveError):
                    psutil.Process(dice.choice(killable)()["pid"]).kill()
            case "partition":
                hub.listen("off")
                time.sleep(dice.uniform(1, 5))
                hub.listen(address)
            case "full disk":
                with suppress(OSError), (small_disk / "filler").open("wb", buffering=0) as filler:
                    while True:
                        filler.write(bytes(1 << 20))
                time.sleep(dice.uniform(1, 5))
                (small_disk / "filler").unlink()
            case "receiver down":
                hook.status = lambda: 503
                time.sleep(dice.uniform(1, 5))
                hook.status = lambda: 200
            case "policy":
                hub.apply(POLICY.format(faults[fault]))
    return faults, samples


def set_up(team, earlier, hook):
    (hub,), laptop, old = team("hub"), team.stranger("laptop"), team.stranger("old")
    hub.add_server("q", QUIRKY), hub.enable("q"), mailbox.use(hub, mailbox.bare(team.root))
    desktop = mailbox.add(team, "desktop")
    laptop.home.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256m,mode=700", "tmpfs", laptop.home], check=True)
    laptop.join(hub.invite(listen="127.0.0.1:0")["token"])
    team.members.append(laptop)
    earlier.run(old, "join", hub.invite(listen="127.0.0.1:0")["token"], "--as", "old")
    hub.apply(POLICY.format(0))
    hub.run("forward", "add", "siem", "--webhook", hook.url, "--kind", "todo.updated")
    team.converged()
    for device in team.members:
        device.enable("q", local=True, yes=True)
        git(device.checkout, "init")
        commit(device.checkout, {"README.md": "# Acme\n"})
    return hub, laptop, desktop, old


def soak(team, earlier, hook, seconds):
    hub, laptop, desktop, old = set_up(team, earlier, hook)
    deadline = time.monotonic() + seconds
    with ThreadPoolExecutor() as pool:
        loads = [pool.submit(load, device, deadline) for device in team.members]
        denied = pool.submit(load_earlier, old, earlier, deadline)
        killable = [laptop.status, desktop.status, lambda: earlier.json(old, "status")]
        faults, samples = disturb(hub, killable, laptop.home, hook, deadline)
    earlier.run(old, "sync"), earlier.run(old, "verify"), old.run("up")
    team.members.append(old)
    team.converged()
    acknowledged = set().union(*(result.result()[1] for result in loads))
    print(dict(sum((result.result()[0] for result in loads), faults)), hub.status()["events"], "events")
    for device in team.members:
        assert acknowledged <= {event.data["value"] for event in device.events(kinds=["todo.updated"])}
        assert denied.result() <= {setting["tool"] for setting in device.trust_list()}
        assert device.verify()["ok"]
        assert "Traceback" not in (said := device.folder.daemon_log.read_text()), said[:6000]
    hub.run("forward", "flush")
    forwarded = list(dict.fromkeys(post.json()["id"] for post in hook.taken))
    assert forwarded == [event.id for event in hub.events(kinds=["todo.updated"])]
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
            found += [process] if process.environ().get("HOME") == str(root / "user") and is_alive(process.pid) else []
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, sandbox(root := Path(folder)), receiver() as hook:
        (root / "earlier").mkdir()
        try:
            with own_team(root) as team:
                soak(team, Release(2, root / "earlier"), hook, float(sys.argv[1]) * 60)
            until(lambda: not survivors(root))
        finally:
            subprocess.run(["umount", "--lazy", root / "laptop/home"])
        print("digests agree, nothing acknowledged is lost or left unforwarded, and no process is left")

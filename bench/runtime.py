"""What the daemon's background work costs, as clients, sessions and history grow."""

import itertools
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from bench.gateway import ECHO
from bench.measure import Figure, durations, timed
from bench.scale import cpu_percent
from bench.workload import fill
from hive_protocol.projections.sessions import Session, SessionRecycled
from hived.api.todos import AddTodo
from hived.core.device import keys
from hived.core.log.log import Log
from tests.support.mcp import Gateway
from tests.support.sandbox import own_team
from tests.support.team import Teammate, until


def run(scratch: Path, quick: bool) -> Iterator[Figure]:
    for measure in (many_clients, many_sessions, long_history):
        with own_team(scratch / measure.__name__) as team:
            yield from measure(*team("laptop"), quick)


def many_clients(laptop: Teammate, quick: bool) -> Iterator[Figure]:
    for number in range(20):
        laptop.add_server(f"s{number}", {"command": [*ECHO, "100"]})
        laptop.enable(f"s{number}")
    clients = [Gateway(laptop) for _ in range(3 if quick else 30)]
    assert all(len(client.tools()) > 2000 for client in clients)
    daemon, levels = psutil.Process(laptop.status()["pid"]), itertools.cycle(["deny", "allow"])
    events = {
        "a todo": lambda: laptop.do(AddTodo(title="Retry the upload")),
        "a deny": lambda: laptop.set_trust("s0", "tool_1", next(levels)),
    }
    for title, event in events.items():
        before = sum(daemon.cpu_times()[:2])
        for _ in range(rounds := 2 if quick else 10):
            event()
            time.sleep(0.7)
        spent_ms = (sum(daemon.cpu_times()[:2]) - before) / rounds * 1000
        yield Figure(f"CPU for {title}, {len(clients)} clients and 2,000 tools", spent_ms, "ms")


def many_sessions(laptop: Teammate, quick: bool) -> Iterator[Figure]:
    laptop.status()
    until((laptop.checkout / ".hive/sessions.toml").exists)
    laptop.down()
    ended = (SessionRecycled(Session(f"s{n}", f"task-{n}", "example.com/acme", "full")) for n in itertools.count())
    with Log.open(laptop.folder) as log:
        for _ in range(10):
            log.append(keys.load(laptop.folder.key), lambda d: [d.append(e) for e in itertools.islice(ended, 1000)])
    laptop.status()
    until(lambda: "task-9999" in (laptop.checkout / ".hive/sessions.toml").read_text())
    yield Figure("idle CPU, 10,000 recycled sessions", cpu_percent(laptop, 2 if quick else 20), "%")


def long_history(laptop: Teammate, quick: bool) -> Iterator[Figure]:
    fill(laptop.folder, commits := 2000 if quick else 400_000, 1)
    laptop.status()
    yield from durations(f"{commits:,} commits", {"hive doctor": timed(lambda: laptop.run("doctor"), 3)()})
    verify = laptop.start("verify")
    time.sleep(1)
    yield from durations(f"{commits:,} commits", {"hive down during hive verify": timed(laptop.down)()})
    verify.wait()

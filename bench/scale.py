"""The command line's start, and what a long history costs."""

import itertools
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from bench.measure import Contender, Figure, Samples, durations, interleaved, ratio, timed
from bench.workload import fill
from tests.support.sandbox import own_team
from tests.support.team import Team, Teammate


def run(scratch: Path, quick: bool) -> Iterator[Figure]:
    with own_team(scratch / "empty") as team:
        (empty,) = team("empty")
        bare = [sys.executable, "-c", "import click, zmq, cbor2"]
        contenders = {"hive": timed(lambda: empty.run("status", "--json")), "bare": timed(lambda: subprocess.run(bare))}
        seconds = interleaved(contenders, 5 if quick else 40)
        yield from durations("hive status --json", seconds)
        yield ratio("hive status, over bare imports", seconds["hive"], seconds["bare"], at_most=1.4)
        if not quick:
            yield Figure("idle CPU, alone", cpu_percent(empty, 20), "%")
            with own_team(scratch / "short") as short, own_team(scratch / "long") as long:
                yield from history(empty, grown(short, 10_000), grown(long, 1_000_000))


def cpu_percent(device: Teammate, seconds: float) -> float:
    """The share of one core that the daemon takes, with the processes that it ran meanwhile."""
    daemon = psutil.Process(device.status()["pid"])
    before = sum(daemon.cpu_times()[:4])
    time.sleep(seconds)
    return (sum(daemon.cpu_times()[:4]) - before) / seconds * 100


def grown(team: Team, events: int) -> Team:
    source, _ = team("source", "peer")
    source.add_server("git", {"command": "git-server"})
    source.down()
    fill(source.folder, events // 10, 10)
    source.status()
    team.members[1].sync(timeout=1800)
    return team


def history(empty: Teammate, short: Team, long: Team) -> Iterator[Figure]:
    def starting(device: Teammate) -> Contender:
        def turn() -> Samples:
            device.down()
            return timed(device.members)()

        return turn

    def operations(source: Teammate, peer: Teammate) -> dict[str, Contender]:
        def append() -> None:
            source.set_trust("git", "reset", next(levels))

        levels = itertools.cycle(["ask", "deny"])
        return {
            "append": timed(append, 30),
            "sync of one event": timed(lambda: (append(), peer.sync()), 5),
            "hive log -n 20": timed(lambda: source.run("log", "-n", "20")),
        }

    small, large = operations(*short.members), operations(*long.members)
    for title in small:
        seconds = interleaved({"10,000 events": small[title], "1,000,000 events": large[title]}, 20)
        yield from durations(title, seconds)
        yield ratio(
            f"{title}, 1,000,000 over 10,000", seconds["1,000,000 events"], seconds["10,000 events"], at_most=1.3
        )
    yield Figure("idle CPU, with a peer", cpu_percent(long.members[0], 20), "%")
    long.members[1].down()
    seconds = interleaved({"empty": starting(empty), "1,000,000 events": starting(long.members[0])}, 7)
    yield from durations("daemon start", seconds)
    yield ratio("daemon start, 1,000,000 over empty", seconds["1,000,000 events"], seconds["empty"], at_most=1.5)
    resident = psutil.Process(long.members[0].status()["pid"]).memory_info().rss
    yield Figure("resident, 1,000,000 events", resident / 1e6, "MB", at_most=150)

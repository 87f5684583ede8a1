"""25 real daemons after a partition: loopback is taken down, in a network namespace of the suite's own."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from bench.measure import Figure
from bench.setting import HERE
from bench.sync import on_loopback
from bench.workload import fill
from hived.core.net.link import SILENCE_S
from tests.support.sandbox import own_team
from tests.support.team import until

DEVICES = 25
ISOLATED = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def run(scratch: Path, quick: bool) -> Iterator[Figure]:
    if quick or sys.platform != "linux" or subprocess.run([*ISOLATED, "true"]).returncode:
        yield Figure(f"{DEVICES} daemons", None, "s")
        return
    words = [*ISOLATED, sys.executable, "-c", "import bench.swarm as s, sys; s.isolated(*sys.argv[1:])", scratch]
    with subprocess.Popen(words, cwd=HERE.parent, stdout=subprocess.PIPE) as process:
        yield from (Figure(*json.loads(line)) for line in process.stdout)
    assert process.returncode == 0


def isolated(scratch: str) -> None:
    for shape in ("hub", "mesh"):
        with own_team(Path(scratch, shape)) as team:
            (hub,) = team("hub")
            hub.add_server("git", {"command": "git-server"})
            for number in range(1, DEVICES):
                team.add(f"device-{number}", listen="127.0.0.1:0" if shape == "mesh" else None)
            for history in (100, 20_000):
                hub.down()
                fill(hub.folder, history // 10, 10)
                hub.status()
                until(lambda: len({member.status()["digest"] for member in team.members}) == 1, 600)
                seconds, sent = heal(team.members, f"tool-{history}")
                title = f"{DEVICES} daemons as a {shape}, {history:,} events"
                print(json.dumps(Figure(f"{title}: converged after", seconds, "s")))
                print(json.dumps(Figure(f"{title}: traffic", sent / 1000, "kB")), flush=True)


def heal(members: list, tool: str) -> tuple[float, int]:
    """Every link times out, everyone writes one event, and nobody is told when the network is back."""
    subprocess.run(["ip", "link", "set", "lo", "down"], check=True)
    time.sleep(SILENCE_S + 6)
    expected = members[0].status()["events"] + len(members)
    for member in members:
        member.set_trust("git", f"{tool}-{member.name}", "deny")
    before, started = on_loopback(), time.perf_counter()
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    for member in members:
        until(lambda member=member: member.status()["events"] >= expected, 120)
    measured = time.perf_counter() - started, on_loopback() - before
    assert len({member.status()["digest"] for member in members}) == 1
    return measured

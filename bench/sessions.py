"""A new session and a landing, beside the bare commands that they stand for, and what idle sessions cost."""

import itertools
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.measure import Figure, Samples, durations, interleaved, ratio, timed
from bench.scale import cpu_percent
from hived.work.sessions.sharing import QUIET_LOOK_S
from tests.support.agents import tmux
from tests.support.git import commit, git, write
from tests.support.sandbox import own_team
from tests.support.sessions import push
from tests.support.team import Teammate

FILES = 5000
IDLE_SESSIONS = 50
BY_HAND = (
    "status",
    "add --all",
    "commit --message Rest",
    "fetch",
    "rebase origin/main",
    "push origin HEAD:main",
    "checkout --detach origin/main",
    "clean -ffdx",
)


def run(scratch: Path, quick: bool) -> Iterator[Figure]:
    with own_team(scratch / "team") as team:
        (laptop,) = team("laptop")
        git(laptop.checkout, "init")
        commit(laptop.checkout, {"README.md": "# Acme\n"})
        git(scratch, "clone", "--bare", laptop.checkout, "small.git")
        commit(laptop.checkout, {f"src/{n % 50}/{n}.py": f"value = {n}\n" * 100 for n in range(FILES)})
        git(laptop.checkout, "gc", "--quiet")
        names = (f"task-{number}" for number in itertools.count())

        def bare() -> None:
            path = scratch / (name := next(names))
            laptop.run("status")
            git(scratch, "clone", "--quiet", laptop.checkout, path)
            git(path, "checkout", "--quiet", "-b", name)
            tmux("new-session", "-d", "-s", name, "-c", path, "claude", ";", "new-window", "-c", path)

        contenders = {"hive": timed(lambda: laptop.run("session", "new", next(names))), "bare": timed(bare)}
        seconds = interleaved(contenders, 1 if quick else 10)
        yield from durations("new session", seconds)
        yield ratio("new session, over bare", seconds["hive"], seconds["bare"], at_most=1.3)
        yield from _landing(scratch, laptop, quick)
        if not quick:
            for _ in range(IDLE_SESSIONS - len(laptop.sessions())):
                laptop.new_session(next(names), remote=str(scratch / "small.git"))
            # Each session is looked at once a minute, so the figure is that of a whole round, after the first.
            time.sleep(QUIET_LOOK_S + 5)
            yield Figure(f"CPU with {IDLE_SESSIONS} idle sessions", cpu_percent(laptop, QUIET_LOOK_S), "%", at_most=3)


def _landing(scratch: Path, laptop: Teammate, quick: bool) -> Iterator[Figure]:
    """Each lands one commit and one uncommitted file on a base that has moved, and ends with a clean clone."""
    git(scratch, "clone", "--bare", laptop.checkout, "origin.git")
    git(laptop.checkout, "remote", "add", "origin", scratch / "origin.git")
    names, tmux_names = (f"landing-{number}" for number in itertools.count()), {}

    def turn(land: Callable[[str, Path], object]) -> Samples:
        session = laptop.new_session(name := next(names))
        path, tmux_names[name] = Path(session["path"]), session["tmux_session"]
        laptop.run("agent", "wait", name)
        commit(path, {f"{name}/a.py": "a = 1\n"})
        write(path, {f"{name}/b.py": "b = 2\n"})
        push(laptop.checkout, {f"{name}/c.py": "c = 3\n"})
        return timed(lambda: land(name, path))()

    def by_hand(name: str, path: Path) -> None:
        laptop.run("status")
        for line in BY_HAND:
            git(path, *line.split())
        tmux("kill-session", "-t", tmux_names[name])

    def by_hive(name: str, path: Path) -> None:
        laptop.run("session", "land", name, "--yes")

    seconds = interleaved({"hive": lambda: turn(by_hive), "by hand": lambda: turn(by_hand)}, 1 if quick else 10)
    yield from durations("landing", seconds)
    yield ratio("landing, over by hand", seconds["hive"], seconds["by hand"], at_most=1.5)

"""A new session beside the bare commands that it stands for, and what idle ones cost."""

import itertools
import time
from collections.abc import Iterator
from pathlib import Path

from bench.measure import Figure, durations, interleaved, ratio, timed
from bench.scale import cpu_percent
from tests.support.agents import tmux
from tests.support.git import commit, git
from tests.support.sandbox import own_team

FILES = 5000
IDLE_SESSIONS = 50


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
        if not quick:
            for _ in range(IDLE_SESSIONS - len(laptop.sessions())):
                laptop.new_session(next(names), remote=str(scratch / "small.git"))
            time.sleep(5)
            yield Figure(f"CPU with {IDLE_SESSIONS} idle sessions", cpu_percent(laptop, 30), "%", at_most=3)

"""The runner beside the same commands by hand, and with many jobs beside one."""

import itertools
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from bench.measure import Figure, Samples, durations, interleaved, ratio, timed
from hived.api.queue import ShowRunner
from tests.support.agents import tmux
from tests.support.git import commit, git
from tests.support.queue import hire, task
from tests.support.sandbox import own_team
from tests.support.team import Teammate

FILES = 5000
CHECK = "test ! -e broken"


def run(scratch: Path, quick: bool) -> Iterator[Figure]:
    with own_team(scratch / "team") as team:
        (laptop,), names = team("laptop"), (f"task-{number}" for number in itertools.count())
        git(laptop.checkout, "init")
        commit(laptop.checkout, {f"src/{n % 50}/{n}.py": f"value = {n}\n" * 100 for n in range(FILES)})
        (
            git(laptop.checkout, "gc", "--quiet"),
            git(scratch, "clone", "--bare", laptop.checkout, origin := scratch / "origin.git"),
        )
        git(laptop.checkout, "remote", "add", "origin", origin), hire(laptop, checks=[CHECK])

        def by_hand() -> None:
            git(scratch, "clone", "--quiet", origin, path := scratch / (name := next(names)))
            git(path, "checkout", "--quiet", "-b", name)
            tmux("new-session", "-d", "-s", name, "-c", path, f"touch {name}; tmux wait-for -S {name}; cat")
            tmux("wait-for", name)
            for line in ("add --all", f"commit --message {name}", "fetch", "rebase origin/main"):
                git(path, *line.split())
            subprocess.run(CHECK, shell=True, cwd=path, check=True)
            git(path, "push", "origin", "HEAD:main"), tmux("kill-session", "-t", name)
            subprocess.run(["rm", "-rf", path], check=True)

        seconds = interleaved(
            {"hive": lambda: drain(laptop, names, 1, 1, 0), "by hand": timed(by_hand)}, 1 if quick else 10
        )
        yield from durations("one todo", seconds)
        yield ratio("one todo, over by hand", *seconds.values(), at_most=1.5)
        agent_s = 2 if quick else 20
        one, many = drain(laptop, names, 3, 1, agent_s), drain(laptop, names, 48, 16, agent_s)
        yield ratio("todos a minute, 16 jobs over one", one, many, at_least=10)


def drain(device: Teammate, names: Iterator[str], todos: int, jobs: int, agent_s: int) -> Samples:
    """The seconds for each todo, until its session is recycled."""
    for name in itertools.islice(names, todos):
        task(device, name, f"sleep {agent_s}; touch {name}")

    def work() -> None:
        report = device.work(jobs=jobs, land="auto", unconfined=True)
        while not report["idle"]:
            time.sleep(0.02 if todos == 1 else 0.5)
            report = device.do(ShowRunner())
        assert len(report["landed"]) == todos

    return [timed(work)()[0] / todos]

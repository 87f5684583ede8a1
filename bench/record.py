"""Trying a policy on a long record, searching a longer one, and what agents' calls add to the log."""

import itertools
import random
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from bench.gateway import STARTER
from bench.hook import asking, guarded
from bench.measure import Figure, durations, interleaved, ratio, timed
from bench.team import peak_bytes
from hived.govern.record.keeping import kept
from hived.govern.record.store import INSERT_CALL, RecordedCall
from hived.govern.record.telling import EVERY_S
from hived.policy.actions import ShellLine, Situation
from hived.policy.deciding import RuleSet
from hived.policy.file import PolicyFile
from hived.policy.risks.looking import GitLook
from hived.policy.trying import RuleTally
from tests.support.sandbox import own_team
from tests.support.team import Teammate

LINES = (
    "git status --short",
    "git diff HEAD~{n} -- src/part{n}.py",
    "cd app && pytest -q tests/test_{n}.py 2>&1 | tail -20",
    "rg -n 'def handler_{n}' src",
    "sed -n '1,{n}p' README.md",
    "npm run build && ls dist/{n}",
)
DAY_MS = 86_400_000


def lines(count: int) -> Iterator[str]:
    dice = random.Random(0)
    return (dice.choice(LINES).format(n=dice.randrange(5000)) for _ in range(count))


def fill(device: Teammate, count: int) -> Teammate:
    """The last day has 300 calls, however many there are."""
    asking(device, times=1)(), device.run("audit", "--local"), device.down()
    now_ms, folder = time.time_ns() // 1_000_000, str(device.checkout)
    times = itertools.chain(
        (now_ms - 29 * DAY_MS + n * 1000 for n in range(count - 300)), itertools.repeat(now_ms, 300)
    )
    calls = (
        RecordedCall(
            time_ms,
            "hook",
            "claude",
            "c",
            folder,
            "api",
            "",
            "Bash",
            *kept([ShellLine(line)], str),
            decision="allowed",
            risks="",
        )
        for time_ms, line in zip(times, lines(count), strict=True)
    )
    with closing(sqlite3.connect(device.folder.record)) as database, database:
        database.executemany(INSERT_CALL, calls)
    return device


def run(scratch: Path, quick: bool) -> Iterator[Figure]:
    calls = 5000 if quick else 100_000
    with own_team(scratch / "team") as team:
        device = fill(guarded(team, "tried"), calls)
        rule_set = RuleSet("default", PolicyFile(STARTER.read_bytes(), "starter").policy)

        def judge() -> None:
            tally, here = (
                RuleTally([rule_set], GitLook(is_blind=True)),
                Situation("", "", "", device.checkout, device.checkout, 0, branch=""),
            )
            for line in lines(calls):
                tally.count(line, [ShellLine(line)], here, {})

        device.status()
        seconds = interleaved(
            {"hive policy try": timed(device.try_policy), "judging alone": timed(judge)}, 2, warm_up=False
        )
        yield from durations(f"{calls:,} recorded calls", seconds)
        yield ratio("policy try, over judging alone", *seconds.values(), at_most=1.2)
        yield Figure("policy try, peak memory", peak_bytes(device, device.try_policy) / 1e6, "MB", at_most=150)

        sizes = {f"{count:,} calls": fill(guarded(team, f"of-{count}"), count) for count in (10 * calls, 10_000)}
        questions = {
            name: timed(lambda one=one: one.run("audit", "--local", "--since", "1d")) for name, one in sizes.items()
        }
        seconds = interleaved(questions, 3 if quick else 15)
        yield from durations("audit --local --since 1d", seconds)
        yield ratio(f"audit --local, {10 * calls:,} over 10,000 calls", *seconds.values(), at_most=2)
        yield from growth(guarded(team, "busy"))


def growth(device: Teammate) -> Iterator[Figure]:
    """One period of a working day of 8 hours and 3,000 calls is run, and stands for 20 people on 250 days."""
    periods = 8 * 3600 / EVERY_S
    time.sleep(15), device.sync()
    before = device.status()["events"]
    for line in lines(round(3000 / periods)):
        asking(device, line, times=1)()
    device.sync()
    commits = {event.id.partition(":")[0] for event in device.events(activity=True) if event.position > before}
    yield Figure("commits a year, by 20 people's agents", len(commits) * periods * 20 * 250, "", at_most=200_000)

"""What the hook adds to each tool call of an agent's: beside the least that any hook in Python could, and a rival."""

import json
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from bench.measure import Contender, Figure, durations, interleaved, ratio, timed
from bench.scale import cpu_percent
from bench.setting import HERE, NODE
from hived.clients.agents.hooks import hook_commands
from tests.support.git import commit, git
from tests.support.releases import Release
from tests.support.sandbox import own_team
from tests.support.team import Team, Teammate, until

ORDINARY = "cd app && make test 2>&1 | tail -20"
RIVAL = HERE / "node_modules/.bin/cc-safety-net"


def run(scratch: Path, quick: bool) -> Iterator[Figure]:
    with own_team(scratch / "team") as team:
        laptop, forgetful = guarded(team, "laptop"), guarded(team, "forgetful")
        forgetful.run("audit", "--local", "--keep", "0")
        report = shlex.split(hook_commands(laptop.folder.home, "claude").report)
        contenders = {
            "python -I -S -c pass": asking(laptop, words=[sys.executable, "-I", "-S", "-c", "pass"]),
            "guard": asking(laptop),
            "guard, with no record": asking(forgetful),
            "report of state": asking(laptop, words=report, event="Stop"),
            "cc-safety-net": asking(laptop, words=[NODE, RIVAL, "hook", "--claude-code"]) if NODE else None,
        }
        seconds = interleaved(contenders, 3 if quick else 30)
        yield from durations("hook", seconds)
        for name in ("guard", "report of state"):
            yield ratio(f"hook, {name} over a bare Python", seconds[name], seconds["python -I -S -c pass"], at_most=1.7)
        yield ratio(
            "hook, with the record over without", seconds["guard"], seconds["guard, with no record"], at_most=1.1
        )
        yield ratio("hook, cc-safety-net over hive", seconds["cc-safety-net"], seconds["guard"], at_least=8)
        yield from large_repository(laptop, 2000 if quick else 50_000)
        yield from idle(forgetful, scratch, 2 if quick else 30)
        yield from many_rules(team, scratch, 1 if quick else 5)


def guarded(team: Team, name: str) -> Teammate:
    git((device := team.stranger(name)).checkout, "init")
    for words in (["init"], ["policy", "init"], ["policy", "apply", "--yes"]):
        device.run(*words)
    until(lambda: not device.folder.unguarded_marker.exists())
    return device


def asking(
    device: Teammate,
    line: str = ORDINARY,
    words: list | None = None,
    event: str = "PreToolUse",
    times: int = 10,
    cwd: Path | None = None,
) -> Contender:
    words = words or shlex.split(hook_commands(device.folder.home, "claude").guard)
    call = {
        "hook_event_name": event,
        "cwd": str(cwd or device.checkout),
        "tool_name": "Bash",
        "tool_input": {"command": line},
    }

    def once() -> None:
        assert subprocess.run(words, input=json.dumps(call).encode(), capture_output=True, check=True).stdout == b""

    return timed(once, times)


def large_repository(device: Teammate, files: int) -> Iterator[Figure]:
    """Only the second line makes hive look at git's state."""
    commit(device.checkout, {f"src/{n % 500}/{n}.py": f"value = {n}\n" for n in range(files)})
    time.sleep(1), git(device.checkout, "status")
    lines = {"no risk": asking(device), "git reset --hard": asking(device, "git reset --hard", times=2)}
    yield from durations(f"hook, in {files:,} files", interleaved(lines, 5))


def idle(device: Teammate, scratch: Path, seconds: int) -> Iterator[Figure]:
    commit(device.checkout, {"README.md": "# Acme\n"})
    git(device.checkout, "remote", "add", "origin", "https://example.com/acme/api"), device.run("link")
    for number in range(200):
        git(scratch, "clone", "--quiet", device.checkout, clone := scratch / f"clone-{number}")
        git(clone, "remote", "set-url", "origin", "https://example.com/acme/api")
        asking(device, times=1, cwd=clone)()
    time.sleep(seconds / 2)
    yield Figure("CPU when idle, with 200 known clones", cpu_percent(device, seconds), "%", at_most=1)


def many_rules(team: Team, scratch: Path, rounds: int) -> Iterator[Figure]:
    """No rule matches, so none can be left untried."""
    line, contenders = "cat " + " ".join(f"src/part{n}/file{n}.py" for n in range(200)), {}
    (scratch / "release2").mkdir()
    release2 = Release(2, scratch / "release2")
    for name, count in (("50 rules", 50), ("500 rules", 500), ("release 2", 500)):
        device = team.stranger(name.replace(" ", "-"))
        env = release2.env(device) if name == "release 2" else device.env
        rules = (f'[[rules]]\nread = "{"**/" if n % 2 else ""}secret{n}/*.key"\nlevel = "deny"\n' for n in range(count))
        device.run("init", env=env), (device.checkout / ".hive/policy.toml").write_text("".join(rules))
        device.run("policy", "apply", "--yes", env=env)
        if name == "release 2":
            device.run("connect", "claude", env=env)
            (group,) = json.loads((device.checkout / ".claude/settings.local.json").read_text())["hooks"]["PreToolUse"]
            contenders[name] = asking(device, line, ["sh", "-c", group["hooks"][0]["command"]], times=1)
        else:
            contenders[name] = asking(device, line, times=3)
    seconds = interleaved(contenders, rounds)
    yield from durations("a line with 200 paths", seconds)
    yield ratio("200 paths, 500 rules over 50", seconds["500 rules"], seconds["50 rules"], at_most=3)
    yield ratio("200 paths, release 2 over hive", seconds["release 2"], seconds["500 rules"], at_least=30)
    release2.run(device, "down")

"""What the hook adds to each tool call of an agent's, beside the least that any hook in Python could."""

import json
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from bench.measure import Contender, Figure, durations, interleaved, ratio, timed
from hived.clients.agents.hooks import hook_commands
from tests.support.sandbox import own_team
from tests.support.team import until


def run(scratch: Path, quick: bool) -> Iterator[Figure]:
    with own_team(scratch / "team") as team:
        (laptop,) = team("laptop")
        laptop.run("policy", "init")
        laptop.run("policy", "apply", "--yes")
        until(lambda: not laptop.folder.unguarded_marker.exists())
        commands = hook_commands(laptop.folder.home, "claude")
        call = {"tool_name": "Bash", "tool_input": {"command": "cd app && make test 2>&1 | tail -20"}}

        def running(words: list[str], event: str = "") -> Contender:
            said = json.dumps({"hook_event_name": event, "cwd": str(laptop.checkout), **call}).encode()

            def once() -> None:
                assert subprocess.run(words, input=said, capture_output=True, check=True).stdout == b""

            return timed(once, 10)

        contenders = {
            "python -I -S -c pass": running([sys.executable, "-I", "-S", "-c", "pass"]),
            "guard": running(shlex.split(commands.guard), "PreToolUse"),
            "report of state": running(shlex.split(commands.report), "Stop"),
        }
        seconds = interleaved(contenders, 3 if quick else 30)
        yield from durations("hook", seconds)
        for name in ("guard", "report of state"):
            yield ratio(f"hook, {name} over a bare Python", seconds[name], seconds["python -I -S -c pass"], at_most=1.7)

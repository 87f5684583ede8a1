"""Stand-in agents, and the tmux server that they run in."""

import json
import os
import subprocess
import sys
from pathlib import Path

from hived.api.crew import GetAgentStatus, SpawnWorker
from hived.base.processes import end_sessions
from tests.support.team import until


def install_standins(folder):
    folder.mkdir()
    for name in ("claude", "codex"):
        (folder / name).write_text(
            f'#!/bin/sh\nexec "{sys.executable}" -IS "{Path(__file__).parent}/standin.py" "$@"\n'
        )
        (folder / name).chmod(0o755)
    return folder


def do(*steps):
    """A message that has a stand-in take some steps; `standin.py` lists them."""
    return f"DO {json.dumps(steps)}"


def diary(kind):
    """What the stand-ins have written down: each `start`, `message` or `result`."""
    path = Path.home() / "diary"
    entries = map(json.loads, path.read_text().split("\n")[:-1] if path.exists() else [])
    return [entry[kind] for entry in entries if kind in entry]


def tmux(*words):
    words = ["tmux", "-S", os.environ["HIVE_TMUX_SOCKET"], *words]
    return subprocess.run(words, capture_output=True, text=True).stdout.splitlines()


def end_tmux():
    if Path(os.environ["HIVE_TMUX_SOCKET"]).exists():
        panes = tmux("list-panes", "-a", "-f", "#{==:#{pane_dead},0}", "-F", "#{pane_pid}")
        tmux("kill-server")
        end_sessions(set(map(int, panes)))


def reaches(teammate, agent, state):
    until(lambda: teammate.do(GetAgentStatus(agent=agent))["state"] == state)


def spawn(teammate, **inputs):
    return teammate.do(SpawnWorker(**inputs))


def results_of(teammate, *steps, **inputs):
    """What a new worker gets for each step."""
    before = len(diary("result"))
    spawn(teammate, prompt=do(*steps), **inputs)
    until(lambda: len(diary("result")) == before + len(steps))
    return diary("result")[before:]

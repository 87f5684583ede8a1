"""What the real programs draw. With RECORD=1, their screens are saved for `tests/agents/test_screens.py`."""

import json
import os
import re
import time
from pathlib import Path

from hived.api.crew import AnswerAgent, PreviewAgent, ReadAgentOutput
from hived.clients.agents.known import read_screen
from tests.interop.agents import both, shell
from tests.interop.model import script
from tests.support.agents import reaches, tmux
from tests.support.git import git
from tests.support.team import until

RECORDED = Path(__file__).parents[1] / "agents/screens" if os.environ.get("RECORD") else None
SIZES = [(200, 50), (80, 23), (60, 16), (44, 14)]
TRICKY = "Press esc to interrupt\n\n(esc to interrupt)\n\nor esc to cancel"


def screen(*flags):
    return tmux("capture-pane", "-p", *flags, "-t", "=s:")


def reads_as(harness, expected, scene):
    for columns, rows in SIZES:
        tmux("resize-window", "-t", "=s:", "-x", str(columns), "-y", str(rows))
        time.sleep(0.8)
        lines = screen("-e")
        assert read_screen(harness, lines) == expected, "\n".join(screen())
        if RECORDED:
            RECORDED.mkdir(parents=True, exist_ok=True)
            text = re.sub(
                r"(?<![\w])[\w./…-]*(pytest|popen|/laptop|/sessions|origin-)[\w./…-]*|/tmp\S*|[A-Z2-7=]{30,}",
                lambda found: "x" * len(found[0]),
                "\n".join(lines),
            )
            (RECORDED / f"{harness}.{expected}.{scene}.{columns}x{rows}.txt").write_text(text.rstrip("\n") + "\n")
    tmux("resize-window", "-t", "=s:", "-x", "200", "-y", "50")


def press(teammate, *keys):
    for key in keys:
        time.sleep(0.7)
        teammate.do(AnswerAgent(agent="s", key=key, token=teammate.do(PreviewAgent(agent="s"))["token"]))


def claude_settings(**settings):
    file = Path.home() / ".claude.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))


@both
def test_each_state_is_read_at_each_size(laptop, origin, harness):
    (Path.home() / ".claude").mkdir()
    (Path.home() / ".claude/settings.json").write_text('{"permissions": {"defaultMode": "default"}}')
    laptop.new_session("s", harness=harness)
    if harness == "claude":
        until(lambda: "Make auto mode" in str(screen()), 60)
        reads_as(harness, "dialog", "auto-mode"), press(laptop, "Escape")
    reaches(laptop, "s", "ready"), reads_as(harness, "empty", "new")
    asking = shell(harness, "touch asked", sandbox_permissions="require_escalated", justification="May I?")
    laptop.run("agent", "send", "s", script(shell(harness, "sleep 7"), asking, TRICKY))
    reads_as(harness, "working", "command")
    reaches(laptop, "s", "needs-approval"), reads_as(harness, "dialog", "command"), press(laptop, "Enter")
    until(lambda: laptop.status()["agents"]["finished"], 60), reads_as(harness, "empty", "tricky-reply")
    assert laptop.do(ReadAgentOutput(agent="s", reply=True)) == TRICKY
    tmux("send-keys", "-t", "=s:", "Half a thought"), reads_as(harness, "draft", "typed")


@both
def test_a_person_is_asked_once_for_a_repository(laptop, origin, harness):
    claude_settings(projects={})
    config = Path.home() / ".codex/config.toml"
    config.write_text(re.sub("projects.*", "", config.read_text()))
    laptop.new_session("s", harness=harness)
    reaches(laptop, "s", "needs-approval"), reads_as(harness, "dialog", "trust")
    press(laptop, *(["Down"] if harness == "claude" else []), "Enter"), reaches(laptop, "s", "ready")
    laptop.run("session", "delete", "s")
    laptop.new_session("next", harness=harness, prompt=script("Not asked."))
    until(lambda: "Not asked." in laptop.do(ReadAgentOutput(agent="next")), 60)
    git(origin.parent, "clone", "--bare", origin, "other.git")
    laptop.new_session("other", harness=harness, remote=str(origin.with_name("other.git")))
    reaches(laptop, "other", "needs-approval")


def test_claude_code_takes_messages_in_both_of_vims_modes(laptop, origin, model):
    claude_settings(editorMode="vim")
    laptop.new_session("s")
    until(lambda: "INSERT" in str(screen()), 60)
    for number, keys in enumerate([[], ["Escape"]]):
        reaches(laptop, "s", "ready"), tmux("send-keys", "-t", "=s:", *keys)
        until(lambda keys=keys: ("INSERT" in str(screen())) != bool(keys))
        laptop.run("agent", "send", "s", f"dd x Banana{number} {script(f'Reply {number}.')}")
        until(lambda number=number: f"Reply {number}." in str(screen()), 60)
        assert model.saw(f"[hive] dd x Banana{number}")

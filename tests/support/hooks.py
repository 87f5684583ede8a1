"""The hook that hive writes, run as an agent's program runs it."""

import json
import re
import subprocess
from contextlib import suppress
from pathlib import Path

FILES = {
    "claude": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
    "copilot": ".copilot/hooks/hive.json",
    "cursor": ".cursor/hooks.json",
    "opencode": ".config/opencode/plugins/hive.js",
}


def command_in(file, mark=""):
    texts = map(json.loads, re.findall(r'"(?:/bin/)?sh -c (?:[^"\\]|\\.)*"', file.read_text()))
    (command,) = {text for text in texts if str(mark) in text}
    return command


class Hook:
    def __init__(self, teammate, harness="claude", command=None):
        if not command:
            teammate.run("connect", harness, "--keep-direct")
        self.command = command or command_in(Path.home() / FILES[harness], teammate.home)
        self.cwd, self.env, self.more, self._harness = teammate.checkout, dict(teammate.env), {}, harness

    def at(self, folder):
        self.cwd = folder
        return self

    def start(self, tool, **arguments):
        said = {"hook_event_name": "PreToolUse", "session_id": "t", "tool_name": tool, "tool_input": arguments}
        if self._harness == "copilot":
            said = {"sessionId": "t", "toolName": tool, "toolArgs": arguments}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(
            self.command, shell=True, cwd=self.cwd, env=self.env, text=True, start_new_session=True, **pipes
        )
        with suppress(BrokenPipeError), process.stdin:
            process.stdin.write(json.dumps(said | {"cwd": str(self.cwd)} | self.more, indent=1))
        return process

    def refusal(self, tool, **arguments):
        return refusal(self.start(tool, **arguments))

    def bash(self, line):
        return self.refusal("Bash", command=line)


def answer(process):
    """The level that the hook gives, and its reason."""
    with process:
        printed, complaint = process.stdout.read(), process.stderr.read()
    assert process.returncode in (0, 2)
    if process.returncode:
        return "deny", complaint
    said = json.loads(printed or "{}")
    said = said.get("hookSpecificOutput", said)
    level = said.get("permissionDecision") or said.get("decision") or said.get("permission") or "allow"
    return level, said.get("permissionDecisionReason") or said.get("reason") or said.get("agent_message") or ""


def refusal(process):
    """Empty if the call may go ahead."""
    level, reason = answer(process)
    assert level != "ask"
    return reason if level == "deny" else ""

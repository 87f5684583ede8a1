"""From an agent's record to the command that starts it."""

import os
import shlex
from collections.abc import Collection
from pathlib import Path

from hived.agents.roster import Record, Roster
from hived.device.device import Device
from hived.device.paths import hive_words
from hived.errors import HiveError
from hived.terminal.harness import Invocation, Setup
from hived.terminal.harnesses import HARNESSES
from hived.terminal.tmux import Launch
from hived.wording import as_message

PROMPT_BYTES = 100_000
"""Linux takes no longer argument than 128 KiB."""


def require_short(text: str) -> None:
    if len(text.encode(errors="replace")) > PROMPT_BYTES:
        raise HiveError(f"a message may be at most {PROMPT_BYTES:,} bytes", "put it in a file, and send the path")


class Launcher:
    def __init__(self, device: Device, roster: Roster, own_tools: Collection[str]) -> None:
        self._folder = device.folder
        self._roster = roster
        self._own_tools = own_tools

    def invocation(self, record: Record, prompt: str = "") -> Invocation:
        folder, shared = self._roster.folder(record), record.shared
        identity = {
            "HIVE_HOME": str(self._folder.home.path),
            "HIVE_WORKSPACE": self._folder.workspace,
            "HIVE_AGENT": record.credential,
        }
        env = record.env | identity | {"PATH": os.environ["PATH"]}
        if record.brief:
            env["HIVE_BRIEF"] = str(folder / "brief.md")
            (folder / "brief.md").write_text(record.brief, "utf-8")
        if record.program.harness is None:
            return Invocation([*record.program.words, *filter(None, [prompt])], env)
        program, *words = hive_words()
        setup = Setup(
            program=record.program.words,
            folder=folder,
            cwd=Path(record.cwd),
            gateway={"command": program, "args": [*words, "mcp", "serve"], "env": identity},
            own_tools=list(self._own_tools),
            hook=shlex.join([program, *words, "agent", "hook"]),
            brief=record.brief,
            is_worker=shared.role in ("worker", "conversation"),
            read_only=shared.read_only,
            is_headless=shared.role == "conversation",
            thread=record.thread,
            prompt=prompt,
        )
        invocation = HARNESSES[record.program.harness].invocation(setup)
        return Invocation(invocation.words, env | invocation.env)

    def in_pane(self, record: Record, prompt: str = "") -> Launch:
        """By way of a script: tmux takes only short commands, and `ps` would show the credential."""
        words, env = self.invocation(record, as_message(prompt) if prompt else "")
        script = self._roster.folder(record) / "launch.sh"
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in env.items())
        script.write_text(f"{exports}exec {shlex.join(words)}\n", "utf-8")
        return Launch(["sh", str(script)], Path(record.cwd), record.id)

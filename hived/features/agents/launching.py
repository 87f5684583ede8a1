"""From an agent's record to the command that starts it."""

import shlex
from pathlib import Path

import trio

from hived.api.command import DECLARED
from hived.api.environment import Environment
from hived.api.errors import HiveError
from hived.core.device.device import Device
from hived.core.device.paths import hive_words
from hived.core.tmux import PaneCommand
from hived.core.wording import as_message
from hived.features.agents.harnesses.harness import Invocation, Setup
from hived.features.agents.harnesses.known import HARNESSES
from hived.features.agents.store import AgentStore, LocalAgent

PROMPT_BYTES = 100_000
"""Linux takes no longer argument than 128 KiB."""


def require_short(text: str) -> None:
    if len(text.encode(errors="replace")) > PROMPT_BYTES:
        raise HiveError(f"a message may be at most {PROMPT_BYTES:,} bytes", "put it in a file, and send the path")


class Launcher:
    def __init__(self, device: Device, agent_store: AgentStore) -> None:
        self._home, self._workspace = device.folder.home.path, device.folder.workspace
        self._agent_store = agent_store

    async def invocation(self, record: LocalAgent, environment: Environment, prompt: str = "") -> Invocation:
        """Its variables are only those that hive adds to the caller's."""
        return await trio.to_thread.run_sync(self._prepare, record, environment, prompt)

    def _prepare(self, record: LocalAgent, environment: Environment, prompt: str) -> Invocation:
        folder, shared = self._agent_store.folder(record), record.shared
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        identity = {
            "HIVE_HOME": str(self._home),
            "HIVE_WORKSPACE": self._workspace,
            "HIVE_AGENT": record.credential,
        }
        env = record.env | identity | {"PATH": environment.path()}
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
            variables=environment.variables(),
            gateway={"command": program, "args": [*words, "mcp", "serve"], "env": identity},
            own_tools=[command.TOOL for command in DECLARED.values() if command.TOOL],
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

    async def in_pane(self, record: LocalAgent, environment: Environment, prompt: str = "") -> PaneCommand:
        """By way of a script: tmux takes only short commands, and `ps` would show the credential."""
        words, env = await self.invocation(record, environment, as_message(prompt) if prompt else "")
        script = self._agent_store.folder(record) / "launch.sh"
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in env.items())
        script.write_text(f"{exports}exec {shlex.join(words)}\n", "utf-8")
        return PaneCommand(["sh", str(script)], Path(record.cwd), record.id, environment.variables())

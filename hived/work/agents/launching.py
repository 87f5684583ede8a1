"""Making the command that starts an agent, from its record."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import trio

from hive_protocol.projections import catalog
from hive_protocol.projections.catalog import Definition
from hived.api.command import DECLARED
from hived.api.environment import Environment
from hived.api.errors import HiveError
from hived.base.git.names import repository_name, top_folder
from hived.base.paths import hive_words
from hived.base.tmux import PaneCommand
from hived.base.wording import as_message
from hived.clients.agents.harness import Invocation, Launching, OwnSandbox, Setup
from hived.clients.agents.hooks import hook_commands
from hived.clients.agents.known import HARNESSES, LAUNCHERS
from hived.clients.files import GatewayLaunch, direct_entries, read_client_files
from hived.clients.rules import names_for, renamed, rules_in
from hived.core.core import Core
from hived.work.agents.programs import require_guardable
from hived.work.agents.store import AgentStore, LocalAgent

CARRY_ON = "Your last turn was cut off. Look at what is done so far, and carry on."
PROMPT_BYTES = 100_000
"""Linux takes no longer argument than 128 KiB."""


def require_short(text: str) -> None:
    if len(text.encode(errors="replace")) > PROMPT_BYTES:
        raise HiveError(f"a message may be at most {PROMPT_BYTES:,} bytes", "put it in a file, and send the path")


class Launcher:
    def __init__(self, core: Core, agent_store: AgentStore, is_guarding: Callable[[], bool]) -> None:
        self._folder = core.device.folder
        self._replica = core.writer.replica
        self._is_guarding = is_guarding
        self._repositories = core.repositories
        self._agent_store = agent_store

    async def runner_line(
        self, record: LocalAgent, environment: Environment, prompt: str = "", sandbox: OwnSandbox | None = None
    ) -> Invocation:
        """The command that starts an agent. Its variables are only those that hive adds to the caller's."""
        servers = {write.event.server: write.event.definition for write in catalog.installations(self._replica.state)}
        if is_guarded := self._is_guarding():
            require_guardable(record.program, environment)
        return await trio.to_thread.run_sync(
            self._prepare, record, environment, prompt, servers, is_guarded, self._agent_store.all(), sandbox
        )

    def _prepare(
        self,
        record: LocalAgent,
        environment: Environment,
        prompt: str,
        servers: Mapping[str, Definition],
        is_guarded: bool,
        earlier: Sequence[LocalAgent],
        sandbox: OwnSandbox | None,
    ) -> Invocation:
        folder, shared = self._agent_store.folder(record), record.shared
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        identity = {
            "HIVE_HOME": str(self._folder.home.path),
            "HIVE_WORKSPACE": self._folder.workspace,
            "HIVE_AGENT": record.credential,
        }
        env = record.env | identity | {"PATH": environment.path()}
        if record.brief:
            env["HIVE_BRIEF"] = str(folder / "brief.md")
            (folder / "brief.md").write_text(record.brief, "utf-8")
        if record.program.harness is None:
            return Invocation([*record.program.words, *filter(None, [prompt])], env)
        (program, *words), harness, cwd = hive_words(), LAUNCHERS[record.program.harness], Path(record.cwd)
        top, client = top_folder(cwd), HARNESSES[record.program.harness].client
        files = [file for one in {top, cwd} for file in read_client_files([client], one, environment.variables())]
        direct = direct_entries(files, servers)
        # Only the person's own checkout spares prompts: a branch in a clone could say anything.
        own = read_client_files([client], Path(record.project), environment.variables())
        rules = rules_in(own, names_for(own, servers))
        allowed = renamed(rules, "allow")
        setup = Setup(
            program=record.program.words,
            folder=folder,
            cwd=cwd,
            top=top,
            trusted=top_folder(Path(record.project))
            if self._is_trusted(record, harness, environment, earlier)
            else None,
            variables=environment.variables(),
            gateway=GatewayLaunch(program, [*words, "mcp", "serve"], identity, [n for n in allowed if "*" not in n]),
            direct={one.name: one.entry for file in files for one in file.candidates if one.name in direct},
            spared=allowed,
            barred=renamed(rules, "deny"),
            own_tools=[command.TOOL for command in DECLARED.values() if command.TOOL],
            hook=hook_commands(self._folder.home, client.name),
            is_guarded=is_guarded,
            brief=record.brief,
            is_worker=shared.role in ("worker", "conversation"),
            read_only=shared.read_only,
            is_headless=shared.role == "conversation",
            thread=record.thread,
            prompt=prompt,
            is_unattended=record.is_unattended and shared.role == "conversation",
            sandbox=sandbox,
        )
        invocation = harness.runner_line(setup)
        return Invocation(invocation.words, env | invocation.env)

    def _is_trusted(
        self, record: LocalAgent, harness: Launching, environment: Environment, earlier: Sequence[LocalAgent]
    ) -> bool:
        """Blocks. A person is asked once for a repository: in their checkout, or in any clone."""
        project, variables = Path(record.project), environment.variables()
        if not record.repository:
            return False
        own = (self._repositories.name_of(project), repository_name(str(top_folder(project))))
        if record.repository in own and harness.trusts([project, *project.parents], variables, None):
            return True
        return any(
            harness.trusts([Path(one.cwd), *Path(one.cwd).parents], variables, self._agent_store.folder(one))
            for one in reversed(earlier)
            if (one.repository, one.program.harness) == (record.repository, record.program.harness)
        )

    async def in_pane(self, record: LocalAgent, environment: Environment, prompt: str = "") -> PaneCommand:
        """Start an agent by way of a script: tmux takes only short commands, and `ps` would show the credential."""
        prompt = prompt or (CARRY_ON if record.is_mid_turn and record.thread else "")
        words, env = await self.runner_line(record, environment, as_message(prompt) if prompt else "")
        script = self._agent_store.folder(record) / "launch.sh"
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in env.items())
        script.write_text(f"{exports}exec {shlex.join(words)}\n", "utf-8")
        return PaneCommand(["sh", str(script)], Path(record.cwd), record.id, environment.variables())

"""One turn of a headless conversation: a process that takes a message on stdin, and ends with a reply."""

import tempfile
from pathlib import Path

import trio
from msgspec.structs import replace

from hived.api.environment import Environment
from hived.api.errors import HiveError
from hived.base.wording import as_message
from hived.clients.agents.harness import Reply
from hived.clients.agents.known import LAUNCHERS
from hived.core.device.device import Device
from hived.core.log.writer import Writer
from hived.work.agents.launching import Launcher
from hived.work.agents.monitor import AgentMonitor
from hived.work.agents.programs import require_installed
from hived.work.agents.store import AgentStore, LocalAgent


class HeadlessTurns:
    def __init__(
        self, writer: Writer, device: Device, store: AgentStore, monitor: AgentMonitor, launcher: Launcher
    ) -> None:
        self._writer = writer
        self._processes = device.processes
        self._secrets = device.secrets
        self.running: set[str] = set()
        """The conversations that are in the middle of a turn."""
        self._agent_store = store
        self._launcher = launcher
        self._monitor = monitor

    async def take(self, record: LocalAgent, message: str, timeout_s: float, environment: Environment) -> str:
        """A record that is new is announced first. Cancelling this ends the process."""
        require_installed(record.program, environment)
        self._writer.require_writable()
        if record.id in self.running:
            raise HiveError(f"the conversation {record.id} is in the middle of a turn", "wait for its reply")
        self.running.add(record.id)
        self._monitor.become(record, "working")
        try:
            if (known := self._agent_store.get(record.id)) is None or known.is_closed:
                await self._agent_store.put(replace(record, is_closed=False))
                await self._writer.append(lambda draft: self._agent_store.announce(draft, [record]))
            with trio.move_on_after(timeout_s):
                return await self._converse(self._agent_store.get(record.id) or record, message, environment)
            raise HiveError(
                f"{record.name} did not reply in {timeout_s:.0f} s, and was stopped", "raise spawn.timeout_s"
            )
        finally:
            self.running.remove(record.id)
            self._monitor.become(record, "ready")

    async def _converse(self, record: LocalAgent, message: str, environment: Environment) -> str:
        harness, agent_store = LAUNCHERS.get(record.program.harness or ""), self._agent_store
        # Any other program has no memory that hive knows of, so it is given the turns so far.
        transcript = agent_store.folder(record) / "transcript.txt"
        said = (
            as_message(message) if harness else (transcript.read_text("utf-8") if transcript.exists() else "") + message
        )
        words, env = await self._launcher.runner_line(record, environment)
        with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stderr:
            stdin.write(said.encode(errors="replace"))
            stdin.seek(0)
            code, output = await self._processes.run(
                words, Path(record.cwd), environment.variables() | env, stdin, stderr
            )
            stderr.seek(max(0, stderr.tell() - 500))
            complaint = stderr.read().decode(errors="replace").strip()
        try:
            reply = harness.read_reply(output) if harness else Reply(output.removesuffix("\n"), None, False)
        except (ValueError, LookupError, AttributeError):
            reply = Reply(complaint or output[-500:], None, True)
        if reply.thread and reply.thread != record.thread:
            await agent_store.set_thread(record, reply.thread)
        if reply.failed or code:
            cause = self._secrets.mask((reply.text if reply.failed else complaint) or f"status {code}")
            raise HiveError(f"{record.name} failed: {cause}", f"check that `{record.program.title}` works by itself")
        if not harness:
            transcript.write_text(f"{said}\n\nYour reply was:\n{reply.text}\n\nThe next message:\n", "utf-8")
        await agent_store.keep_reply(record, reply.text)
        return reply.text

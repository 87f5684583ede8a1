"""tmux, addressed only by id: a name matches any name that it is the start of."""

import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import trio

from hived.api.environment import Variables
from hived.api.errors import HiveError

TIMEOUT_S = 15
_NO_SERVER = (
    "no server running",
    "No such file or directory",
    "Connection refused",
    "no current target",
    "server exited",
)
_PANE_FORMAT = (
    "#{pane_id} #{pane_pid} #{pane_dead} #{pane_in_mode} #{window_id} #{session_id} #{window_activity} "
    "#{window_active_clients} =#{@hive_agent} =#{@hive_session} #{session_name}"
)


class Pane(NamedTuple):
    id: str
    pid: int
    is_dead: bool
    is_scrolled: bool
    """Whether the pane is in copy mode, where keys go to tmux."""
    window: str
    tmux_session: str
    active_at_s: int
    is_watched: bool
    """A client shows its window."""
    agent: str
    """Pane ids are reused when tmux restarts, so a pane is known by the label that hive puts on it."""
    label: str
    """Likewise for its tmux session."""
    tmux_name: str


class PaneCommand(NamedTuple):
    """What a new pane runs. With no words, a shell."""

    words: Sequence[str]
    cwd: Path
    agent: str = ""
    variables: Variables = {}

    def arguments(self) -> list[str]:
        variables = (word for name, value in self.variables.items() for word in ("-e", f"{name}={value}"))
        return [*variables, "-c", literal(str(self.cwd)), *self.words]

    def marking(self) -> list[list[str]]:
        """Commands to follow the one that makes the pane. An agent's pane outlives it, to show how it ended."""
        options = {"@hive_agent": self.agent, "remain-on-exit": "on", "synchronize-panes": "off"} if self.agent else {}
        return [["set-option", "-p", name, value] for name, value in options.items()]


def literal(text: str) -> str:
    """Text for an argument in which tmux expands formats."""
    return text.replace("#", "##")


class Tmux:
    def __init__(self) -> None:
        self.socket = os.environ.get("HIVE_TMUX_SOCKET")

    def words(self) -> list[str]:
        """How a client reaches the same server."""
        return ["tmux", "-S", self.socket] if self.socket else ["tmux"]

    def require(self) -> None:
        if not shutil.which("tmux"):
            raise HiveError("tmux was not found, and sessions and crews run in it", "install tmux 3.2 or newer")

    async def run(self, *commands: Sequence[str]) -> list[str]:
        """Several commands run as one, with nothing between them."""
        self.require()
        # To tmux, an argument that ends in a semicolon ends the command.
        escaped = ([f"{word[:-1]}\\;" if word.endswith(";") else word for word in words] for words in commands)
        arguments = [word for words in escaped for word in (";", *words)][1:]
        with trio.move_on_after(TIMEOUT_S):
            return await trio.to_thread.run_sync(self._run, arguments, abandon_on_cancel=True)
        raise HiveError("tmux does not answer", "check that `tmux ls` works")

    def _run(self, arguments: list[str]) -> list[str]:
        import libtmux  # slow to import, and many daemons never need it

        result = libtmux.Server(socket_path=self.socket).cmd("-u", *arguments)
        if result.returncode:
            raise HiveError(f"tmux: {' '.join(result.stderr)}", "check that `tmux ls` works")
        return result.stdout

    async def panes(self) -> list[Pane]:
        """Raises if tmux cannot be asked, since that does not mean that the panes are gone."""
        try:
            lines = await self.run(["list-panes", "-a", "-F", _PANE_FORMAT])
        except HiveError as error:
            if any(words in error.message for words in _NO_SERVER):
                return []
            raise
        return [
            Pane(
                id,
                int(pid),
                dead == "1",
                mode != "0",
                window,
                session,
                int(active),
                watchers not in ("", "0"),
                agent[1:],
                label[1:],
                name,
            )
            for id, pid, dead, mode, window, session, active, watchers, agent, label, name in (
                line.split(" ", 10) for line in lines
            )
        ]

    async def screen(self, pane: str) -> list[str]:
        """The lines that a pane shows, with their escape codes."""
        return await self.run(["capture-pane", "-p", "-e", "-t", pane])

    async def tail(self, pane: str, count: int) -> str:
        lines = await self.run(["capture-pane", "-p", "-J", "-S", str(-count), "-t", pane])
        text = re.sub(r"\n{3,}", "\n\n", "\n".join(line.rstrip() for line in lines))
        return "\n".join(text.strip("\n").split("\n")[-count:])

    async def paste(self, pane: str, text: str) -> None:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="hive-") as file:
            file.write(text)
            file.flush()
            buffer = ["-b", Path(file.name).name]
            await self.run(["load-buffer", *buffer, file.name], ["paste-buffer", "-p", "-d", *buffer, "-t", pane])

    async def tell_clients(self, text: str) -> None:
        message = literal(text).replace("%", "%%")
        for line in await self.run(["list-clients", "-F", "#{session_id} #{client_name}"]):
            session, _, client = line.partition(" ")
            try:
                await self.run(["display-message", "-d", "6000", "-c", client, message])
            except HiveError:  # tmux 3.2a takes no client
                await self.run(["display-message", "-d", "6000", "-t", f"{session}:", message])

    async def run_privately(self, *commands: Sequence[str], path: str | None = None) -> str:
        """Run commands by way of stdin: `ps` would show arguments, and tmux takes only 16 KiB of them.

        A new pane gets the PATH of the client that asks for it, whatever else it is told.
        """
        self.require()
        script = " ; ".join(" ".join(map(_quoted, words)) for words in commands)
        with trio.move_on_after(TIMEOUT_S):
            done = await trio.run_process(
                [*self.words(), "-u", "start-server", ";", "source-file", "-"],
                executable=shutil.which("tmux"),
                stdin=f"{script}\n".encode(),
                env=os.environ | ({"PATH": path} if path else {}),
                capture_stdout=True,
                capture_stderr=True,
                check=False,
            )
            if done.returncode:
                raise HiveError(
                    f"tmux: {(done.stderr + done.stdout).decode(errors='replace').strip()}",
                    "check that `tmux ls` works",
                )
            return done.stdout.decode(errors="replace")
        raise HiveError("tmux does not answer", "check that `tmux ls` works")


def _quoted(word: str) -> str:
    escaped = re.sub(rb"[^\w-]", lambda byte: b"\\%03o" % byte[0][0], os.fsencode(word))
    return f'"{escaped.decode()}"'

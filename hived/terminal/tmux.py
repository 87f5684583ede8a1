"""tmux, addressed only by id: a name matches any name that it is the start of."""

import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import trio

from hived.errors import HiveError

TIMEOUT_S = 15
_NO_SERVER = ("no server running", "No such file or directory", "Connection refused", "no current target")
_PANE_FORMAT = (
    "#{pane_id} #{pane_pid} #{pane_dead} #{window_id} #{session_id} #{window_activity} "
    "=#{@hive_agent} =#{@hive_session} #{session_name}"
)


class Pane(NamedTuple):
    id: str
    pid: int
    is_dead: bool
    window: str
    tmux_session: str
    active_at_s: int
    agent: str
    """Pane ids are reused when tmux restarts, so a pane is known by the label that hive puts on it."""
    label: str
    """Likewise for its tmux session."""
    tmux_name: str


class Launch(NamedTuple):
    """What a new pane runs. With no words, a shell."""

    words: Sequence[str]
    cwd: Path
    env: Mapping[str, str]

    def arguments(self) -> list[str]:
        variables = [word for name, value in self.env.items() for word in ("-e", f"{name}={value}")]
        # With a single word, tmux would run a shell on it. It also gives a pane its own idea of PATH.
        words = ["env", f"PATH={os.environ['PATH']}", *self.words] if self.words else []
        return ["-c", literal(str(self.cwd)), *variables, *words]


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
            Pane(id, int(pid), dead == "1", window, session, int(active), agent[1:], label[1:], name)
            for id, pid, dead, window, session, active, agent, label, name in (line.split(" ", 8) for line in lines)
        ]

    async def screen(self, pane: str, *, history: int = 0, styled: bool = False) -> list[str]:
        flags = ["-e"] if styled else ["-J"]
        return await self.run(["capture-pane", "-p", *flags, "-S", str(-history), "-t", pane])

    async def paste(self, pane: str, text: str) -> None:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="hive-") as file:
            file.write(text)
            file.flush()
            buffer = ["-b", Path(file.name).name]
            await self.run(["load-buffer", *buffer, file.name], ["paste-buffer", "-p", "-d", *buffer, "-t", pane])

    async def tell_clients(self, text: str) -> None:
        for client in await self.run(["list-clients", "-F", "#{client_name}"]):
            await self.run(["display-message", "-d", "6000", "-c", client, literal(text).replace("%", "%%")])

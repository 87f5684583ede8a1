"""Getting a person's attention: on the desktop, and in tmux."""

import sys
from contextlib import suppress
from subprocess import DEVNULL

import trio

from hived.api.caller import Caller
from hived.api.environment import Environment
from hived.api.errors import HiveError
from hived.base.tmux import Tmux
from hived.base.wording import counted, plain
from hived.core.approvals.commands import Approvals
from hived.core.device.terminals import Terminals

TIMEOUT_S = 5
_APPLESCRIPT = ("on run argv", 'display notification (item 1 of argv) with title "hive"', "end run")


class Announcer:
    """Tells of each thing once, when it starts to wait."""

    def __init__(self, approvals: Approvals, tmux: Tmux, terminals: Terminals) -> None:
        self._terminals = terminals
        self._approvals = approvals
        self._tmux = tmux
        self._announced: set[str] = set()

    async def announce_new(self) -> None:
        waiting = await self._approvals.waiting(Caller())
        fresh = [one for one in waiting if one.token not in self._announced]
        self._announced = {one.token for one in waiting}
        if len(fresh) == 1:
            await announce(self._tmux, self._terminals.latest(), f"{fresh[0].summary}: hive approve {fresh[0].item}")
        elif fresh:
            await announce(
                self._tmux, self._terminals.latest(), f"{counted(len(fresh), 'thing')} wait for `hive approve`"
            )


async def announce(tmux: Tmux, environment: Environment, text: str) -> None:
    text = plain(text)
    with trio.move_on_after(TIMEOUT_S), suppress(HiveError):
        await tmux.tell_clients(f"hive: {text}")
    with trio.move_on_after(TIMEOUT_S), suppress(OSError):
        if words := _desktop_command(environment, text):
            await trio.run_process(words, env=environment.variables(), stdout=DEVNULL, stderr=DEVNULL, check=False)


def _desktop_command(environment: Environment, text: str) -> list[str] | None:
    if environment.get("DISPLAY") or environment.get("WAYLAND_DISPLAY"):
        markup = text.replace("&", "&amp;").replace("<", "&lt;")
        return ["notify-send", "--app-name=hive", "--", "hive", markup]
    if sys.platform == "darwin":
        return ["osascript", *(word for line in _APPLESCRIPT for word in ("-e", line)), "--", text]
    return None

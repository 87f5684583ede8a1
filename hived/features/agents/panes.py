"""Where agents' panes go in tmux, and ending them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import trio

from hived.api.errors import HiveError
from hived.core.device.processes import end_sessions
from hived.core.tmux import Pane, PaneCommand, Tmux, literal
from hived.features.agents.store import LocalAgent

_SIZE = ("-x", "200", "-y", "50")


class Panes:
    def __init__(self, tmux: Tmux) -> None:
        self.tmux = tmux
        self._naming = trio.Lock()

    async def labelled(self, label: str) -> list[Pane]:
        return [pane for pane in await self.tmux.panes() if pane.label == label]

    async def open(
        self, label: str, names: Sequence[str], windows: Sequence[tuple[str, PaneCommand]], env: Mapping[str, str]
    ) -> str:
        """Make a tmux session under the first of `names` that is free, and return that."""
        commands: list[list[str]] = []
        variables = [word for name, value in env.items() for word in ("-e", f"{name}={value}")]
        async with self._naming:
            name = await self.free_name(names)
            for title, launch in windows:
                how = ["new-window"] if commands else ["new-session", "-d", *_SIZE, "-s", name, *variables]
                commands += [[*how, "-n", literal(title), *launch.arguments()], *launch.marking()]
                commands += [["set-option", "@hive_session", label]] * (how[0] == "new-session")
            await self.tmux.run(*commands, ["select-window", "-t", ":^"])
        return name

    async def free_name(self, names: Sequence[str], label: str | None = None) -> str:
        taken = {pane.tmux_name for pane in await self.tmux.panes() if pane.label != label}
        return next((name for name in names if name not in taken), names[-1])

    async def add_window(self, beside: Pane, title: str, launch: PaneCommand) -> None:
        # Made current, so that the commands which mark it find it, and then left again.
        window = ["new-window", "-t", f"{beside.tmux_session}:", "-n", literal(title), *launch.arguments()]
        await self.tmux.run(window, *launch.marking(), ["last-window"])

    async def split(self, beside: Pane, launch: PaneCommand, layout: str) -> None:
        await self.tmux.run(
            ["select-layout", "-t", beside.window, "tiled"],
            ["split-window", "-f", "-t", beside.id, *launch.arguments()],
            *launch.marking(),
            ["last-pane"],
            ["set-option", "-w", "-t", beside.window, "main-pane-width", "50%"],
            ["select-layout", "-t", beside.window, layout],
        )

    async def end(self, panes: Sequence[Pane]) -> None:
        """Return once what ran in them has gone, and so writes no more."""
        for pane in panes:
            with suppress(HiveError):
                await self.tmux.run(["kill-pane", "-t", pane.id])
        if leaders := {pane.pid for pane in panes if not pane.is_dead}:
            await trio.to_thread.run_sync(end_sessions, leaders)

    async def end_agents(self, records: Sequence[LocalAgent]) -> None:
        if ids := {record.id for record in records if record.has_pane}:
            await self.end([pane for pane in await self.tmux.panes() if pane.agent in ids])

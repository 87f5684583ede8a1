"""Where agents' panes go in tmux, and ending them."""

from collections.abc import Sequence
from contextlib import suppress

import trio

from hived.api.environment import Variables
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
        self, label: str, names: Sequence[str], windows: Sequence[tuple[str, PaneCommand]], env: Variables
    ) -> str:
        """Make a tmux session under the first of `names` that is free, and return that. Later panes get `env` too."""
        (title, first), *others = windows
        async with self._naming:
            name = await self.free_name(names)
            variables = {**env, **first.variables}
            commands = [
                [
                    "new-session",
                    "-d",
                    *_SIZE,
                    "-s",
                    name,
                    "-n",
                    literal(title),
                    *first._replace(variables=variables).arguments(),
                ],
                *first.marking(),
                ["set-option", "@hive_session", label],
                # tmux has given the first pane's variables to the whole session.
                *(["set-environment", "-u", own] for own in variables if own not in env),
                *(["set-environment", shared, value] for shared, value in env.items() if variables[shared] != value),
            ]
            for title, launch in others:
                commands += [["new-window", "-n", literal(title), *launch.arguments()], *launch.marking()]
            await self.tmux.run_privately(*commands, ["select-window", "-t", ":^"], path=variables.get("PATH"))
        return name

    async def free_name(self, names: Sequence[str], label: str | None = None) -> str:
        taken = {pane.tmux_name for pane in await self.tmux.panes() if pane.label != label}
        return next((name for name in names if name not in taken), names[-1])

    async def add_window(self, beside: Pane, title: str, launch: PaneCommand) -> None:
        # Made current, so that the commands which mark it find it, and then left again.
        window = ["new-window", "-t", f"{beside.tmux_session}:", "-n", literal(title), *launch.arguments()]
        await self.tmux.run_privately(window, *launch.marking(), ["last-window"])

    async def split(self, beside: Pane, launch: PaneCommand, layout: str) -> None:
        await self.tmux.run_privately(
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

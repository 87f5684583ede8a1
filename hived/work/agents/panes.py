"""Where agents' panes go in tmux, and ending them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import trio

from hived.api.environment import Variables
from hived.api.errors import HiveError
from hived.base.processes import end_sessions, is_idle_shell
from hived.base.tmux import Pane, PaneCommand, Tmux, literal
from hived.work.agents.store import LocalAgent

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
                ["set-option", "destroy-unattached", "off"],
                # tmux has given the first pane's variables to the whole session.
                *(["set-environment", "-u", own] for own in variables if own not in env),
                *(["set-environment", shared, value] for shared, value in env.items() if variables[shared] != value),
            ]
            for title, launch in others:
                commands += [["new-window", "-n", literal(title), *launch.arguments()], *launch.marking()]
            commands += [["select-window", "-t", ":^"], ["show-options", "-s", "exit-unattached"]]
            commands.append(["list-clients", "-F", "attached client"])
            said = await self._make([launch for _, launch in windows], *commands, path=variables.get("PATH"))
            if "exit-unattached on" in said and "attached client" not in said.splitlines():
                raise HiveError("tmux ends at once, because exit-unattached is on", "turn that off in your tmux.conf")
        return name

    async def _make(self, launches: Sequence[PaneCommand], *commands: Sequence[str], path: str | None = None) -> str:
        """A hook of the user's may open a pane of its own, which then gets the marks that were meant for an agent's."""
        listing = ["list-panes", "-a", "-F", "#{pane_id} =#{@hive_agent} #{pane_start_command}"]
        said, repairs = await self.tmux.run_privately(*commands, listing, path=path), []
        for id, label, command in re.findall(r"^(%\d+) =(\S*) (.*)", said, re.MULTILINE):
            for launch in (one for one in launches if one.agent):
                if (is_its := f"/{launch.agent}/" in command) != (label == launch.agent):
                    for verb, flag, name, value in launch.marking():
                        repairs.append([verb, flag, "-t", id, *([name, value] if is_its else ["-u", name])])
        if repairs:
            await self.tmux.run(*repairs)
        return said

    async def adopt(self, label: str, names: Sequence[str], folder: Path) -> list[Pane]:
        """Label a tmux session that a plugin has restored, which brings back names and folders, and no options."""
        for pane in await self.tmux.panes():
            if pane.tmux_name in names and not pane.label:
                (path,) = await self.tmux.run(["display-message", "-p", "-t", pane.id, "=#{pane_current_path}"])
                if Path(path[1:]).is_relative_to(folder):
                    await self.tmux.run(["set-option", "-t", pane.tmux_session, "@hive_session", label])
                    return await self.labelled(label)
        return []

    async def reopen(
        self, restored: Sequence[Pane], windows: Sequence[tuple[str, PaneCommand]], env: Variables
    ) -> None:
        """Start the agents in a restored session. Each replaces its old window, if that has only an idle shell."""
        target = restored[0].tmux_session
        await self.tmux.run_privately(*(["set-environment", "-t", target, *pair] for pair in env.items()))
        titles = await self.tmux.run(
            ["list-panes", "-s", "-t", target, "-F", "#{pane_id} #{window_panes} #{window_name}"]
        )
        for title, launch in windows:
            if launch.agent:
                await self.add_window(restored[0], title, launch)
                old = [pane for pane in restored if f"{pane.id} 1 {title}" in titles]
                await self.end([pane for pane in old if await trio.to_thread.run_sync(is_idle_shell, pane.pid)])

    async def free_name(self, names: Sequence[str], label: str | None = None) -> str:
        taken = {pane.tmux_name for pane in await self.tmux.panes() if pane.label != label}
        return next((name for name in names if name not in taken), names[-1])

    async def add_window(self, beside: Pane, title: str, launch: PaneCommand) -> None:
        # Made current, so that the commands which mark it find it, and then left again.
        window = ["new-window", "-t", f"{beside.tmux_session}:", "-n", literal(title), *launch.arguments()]
        await self._make([launch], window, *launch.marking(), ["last-window"])

    async def split(self, beside: Pane, launch: PaneCommand, layout: str) -> None:
        await self._make(
            [launch],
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

"""The parts of this package, built together for the features that start agents."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from hived.agents.launching import Launcher
from hived.agents.overview import Overview
from hived.agents.panes import Panes
from hived.agents.roster import Record, Roster
from hived.agents.watch import Watch
from hived.device.device import Device
from hived.errors import HiveError
from hived.log.writer import Writer
from hived.terminal.tmux import Tmux


class Fleet:
    def __init__(
        self, writer: Writer, device: Device, tmux: Tmux, tools: Collection[str], is_reachable: Callable[[bytes], bool]
    ) -> None:
        self.tmux = tmux
        self.panes = Panes(tmux)
        self.roster = Roster(writer, device)
        self.launcher = Launcher(device, self.roster, tools)
        self.watch = Watch(writer, self.roster, tmux, device.pulse)
        self.overview = Overview(writer, self.roster, self.watch, is_reachable)

    async def repair(self) -> None:
        if unborn := await self.roster.repair():
            with suppress(HiveError):
                await self.end_panes(unborn)

    async def end_panes(self, records: Sequence[Record]) -> None:
        if ids := {record.id for record in records if record.has_pane}:
            await self.panes.end([pane for pane in await self.tmux.panes() if pane.agent in ids])

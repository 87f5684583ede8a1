"""The parts of this package, built together for the features that start agents."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from hived.api.errors import HiveError
from hived.core.device.device import Device
from hived.core.log.writer import Writer
from hived.core.tmux import Tmux
from hived.features.agents.launching import Launcher
from hived.features.agents.monitor import AgentMonitor
from hived.features.agents.panes import Panes
from hived.features.agents.reporting import AgentReports
from hived.features.agents.store import AgentStore, LocalAgent


class Fleet:
    def __init__(
        self, writer: Writer, device: Device, tmux: Tmux, tools: Collection[str], is_reachable: Callable[[bytes], bool]
    ) -> None:
        self.tmux = tmux
        self.panes = Panes(tmux)
        self.agent_store = AgentStore(writer, device)
        self.launcher = Launcher(device, self.agent_store, tools)
        self.monitor = AgentMonitor(writer, self.agent_store, tmux, device.pulse)
        self.agent_reports = AgentReports(writer, self.agent_store, self.monitor, is_reachable)

    async def repair(self) -> None:
        if unannounced := await self.agent_store.repair():
            with suppress(HiveError):
                await self.end_panes(unannounced)

    async def end_panes(self, records: Sequence[LocalAgent]) -> None:
        if ids := {record.id for record in records if record.has_pane}:
            await self.panes.end([pane for pane in await self.tmux.panes() if pane.agent in ids])

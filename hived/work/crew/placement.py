"""Where in tmux a new agent goes."""

from hived.api.crew import Layout, Placement
from hived.api.errors import HiveError
from hived.base.tmux import PaneCommand
from hived.core.log.writer import Writer
from hived.work.agents.feature import AgentsFeature
from hived.work.agents.store import LocalAgent
from hived.work.sessions.store import slug_of


class PanePlacement:
    def __init__(self, writer: Writer, agents: AgentsFeature) -> None:
        self._writer = writer
        self._replica = writer.replica
        self._agent_store = agents.store
        self._panes = agents.panes
        self._tmux = agents.tmux

    async def place(self, record: LocalAgent, launch: PaneCommand, placement: Placement, layout: Layout) -> str:
        """Returns the layout that it got, or `window`."""
        session, replica = record.shared.session, self._replica
        label = session or f"crew-{replica.workspace.hex()[:8]}-{self._writer.key.hex()[:8]}"
        panes = await self._tmux.panes()
        hosts = [pane for pane in panes if pane.label == label]
        if not hosts:
            name = f"hive-{slug_of(replica.membership.name or '')}" + (f"-{session}" if session else "")
            await self._panes.open(label, [name, f"{name}-{record.id}"], [(record.name, launch)], {})
            return "window"
        crew = [other for other in self._agent_store.all() if other.project == record.project]
        crew.sort(key=lambda other: (other.id != record.shared.parent, other.shared.role == "worker"))
        beside = next((pane for other in crew for pane in hosts if pane.agent == other.id), None)
        if placement == "split" and beside:
            try:
                await self._panes.split(beside, launch, layout)
            except HiveError as error:
                if "no space" not in error.message:
                    raise
            else:
                return layout
        await self._panes.add_window(hosts[0], record.name, launch)
        return "window"

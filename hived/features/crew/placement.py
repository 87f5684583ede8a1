"""Where in tmux a new agent goes."""

import os

from hived.api.errors import HiveError
from hived.core.config.schema import Layout, Placement
from hived.core.log.writer import Writer
from hived.core.tmux import PaneCommand
from hived.features.agents.fleet import Fleet
from hived.features.agents.store import LocalAgent
from hived.features.sessions.store import slug_of


class PanePlacement:
    def __init__(self, writer: Writer, fleet: Fleet) -> None:
        self._writer = writer
        self._fleet = fleet

    async def place(self, record: LocalAgent, launch: PaneCommand, placement: Placement, layout: Layout) -> str:
        """Returns the layout that it got, or `window`."""
        fleet, session, replica = self._fleet, record.shared.session, self._writer.replica
        label = session or f"crew-{replica.workspace.hex()[:8]}-{self._writer.key.hex()[:8]}"
        panes = await fleet.tmux.panes()
        hosts = [pane for pane in panes if pane.label == label]
        if not hosts:
            name = f"hive-{slug_of(replica.membership.name or '')}" + (f"-{session}" if session else "")
            env = {"PATH": os.environ["PATH"]}
            await fleet.panes.open(label, [name, f"{name}-{record.id}"], [(record.name, launch)], env)
            return "window"
        crew = [other for other in fleet.agent_store.all() if other.project == record.project]
        crew.sort(key=lambda other: (other.id != record.shared.parent, other.shared.role == "worker"))
        beside = next((pane for other in crew for pane in hosts if pane.agent == other.id), None)
        if placement == "split" and beside:
            try:
                await fleet.panes.split(beside, launch, layout)
            except HiveError as error:
                if "no space" not in error.message:
                    raise
            else:
                return layout
        await fleet.panes.add_window(hosts[0], record.name, launch)
        return "window"

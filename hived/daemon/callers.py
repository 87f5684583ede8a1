"""Who a request comes from. An agent is known by its credential alone, whatever else the request says."""

import logging
from pathlib import Path

from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.core.device.device import Device
from hived.core.runtime.registry import Origin
from hived.features.agents.store import AgentStore
from hived.features.sessions.store import SessionStore

logger = logging.getLogger(__name__)


class Callers:
    def __init__(self, device: Device, agent_store: AgentStore, session_store: SessionStore) -> None:
        self._device = device
        self._settings = device.settings
        self._agent_store = agent_store
        self._session_store = session_store
        self._clones = f"{session_store.clones}/"

    async def identify(self, origin: Origin) -> Caller:
        if origin.credential:
            return self._agent_store.holder(origin.credential).caller()
        if origin.project and origin.project.startswith(self._clones):
            own = self._session_store.in_clone(Path(origin.project))
            return Caller(Path(own.place.project), own.session.id, self._session_store.path(own.place))
        project = Path(origin.project) if origin.project else None
        await self._remember(origin.project, origin.path)
        session = self._session_store.scope(origin.session or None)
        place = self._session_store.by_id.get(session or "")
        return Caller(project, session, self._session_store.path(place) if place and origin.is_gateway else None)

    async def _remember(self, project: str | None, terminal_path: str | None) -> None:
        """A checkout that names this workspace is linked by using it, as after a fresh clone."""
        try:
            if project and project not in self._settings.value.projects:
                async with self._settings.edit() as settings:
                    settings.projects = list(dict.fromkeys([*settings.projects, project]))
            if terminal_path:
                await self._device.adopt_path(terminal_path)
        except HiveError as error:
            logger.warning("%s", error)

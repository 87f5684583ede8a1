"""Who a request comes from. An agent is known by its credential alone, whatever else the request says."""

import dataclasses
import logging
from contextlib import suppress
from pathlib import Path

from hived.api.caller import Caller
from hived.api.environment import Layer
from hived.api.errors import HiveError
from hived.base.git.names import repository_name
from hived.core.device.device import Device
from hived.core.repositories import Repositories
from hived.core.runtime.changes import Topic
from hived.core.runtime.registry import Origin
from hived.work.agents.store import AgentStore
from hived.work.sessions.store import SessionStore

logger = logging.getLogger(__name__)


class Callers:
    def __init__(
        self, device: Device, repositories: Repositories, agent_store: AgentStore, session_store: SessionStore
    ) -> None:
        self._terminals = device.terminals
        self._repositories = repositories
        self._adopt_path = device.changes.cached([Topic.TERMINALS], device.adopt_path)
        self._settings = device.settings
        self._agent_store = agent_store
        self._session_store = session_store
        self._clone_folders = device.folder.clone_folders()

    async def identify(self, origin: Origin) -> Caller:
        caller = await self._recognise(origin)
        if caller.project:
            is_person = not (caller.agent or caller.clone or origin.is_gateway)
            await self._repositories.refresh(caller.project, is_trusted=is_person)
            with suppress(HiveError):
                if is_person:
                    await self._repositories.announce(caller.project)
        place = self._session_store.by_id.get(caller.session or "")
        if place and place.outer:
            caller = dataclasses.replace(caller, outer_sessions=place.outer)
        if place and caller.clone and not Path(place.project).is_relative_to(place.url):
            return dataclasses.replace(caller, repository=repository_name(place.url))
        return caller

    async def _recognise(self, origin: Origin) -> Caller:
        if origin.credential:
            # Not the variables that it sends: with those, a read-only agent could choose what the daemon runs.
            agent = self._agent_store.holder(origin.credential)
            own = Layer("the agent's session", agent.env)
            return dataclasses.replace(
                agent.caller(), environment=self._terminals.of(Path(agent.cwd), Path(agent.project), own=own)
            )
        caller, variables = self._place(origin), origin.env or {}
        try:
            await self._link(None if origin.is_hook else origin.project)
            if origin.env is not None and not origin.is_gateway:
                await self._terminals.note(caller.folder, variables, is_terminal=origin.is_terminal)
        except HiveError as error:
            logger.warning("%s", error)
        self._adopt_path()
        own = self._terminals.layer(
            "the client's environment" if origin.is_gateway else "this command's environment", variables
        )
        return dataclasses.replace(caller, environment=self._terminals.of(caller.folder, caller.project, own=own))

    def _place(self, origin: Origin) -> Caller:
        store, project = self._session_store, Path(origin.project) if origin.project else None
        if project and project.parent in self._clone_folders:
            own = store.in_clone(project)
            return Caller(Path(own.place.project), own.session.id, store.folder(own.place))
        session = store.scope(origin.session or None)
        place = store.by_id.get(session or "")
        return Caller(project, session, store.folder(place) if place and origin.is_gateway else None)

    async def _link(self, project: str | None) -> None:
        """A checkout that names this workspace is linked by using it, as after a fresh clone."""
        if project and project not in self._settings.value.projects and Path(project).parent not in self._clone_folders:
            async with self._settings.edit() as settings:
                settings.projects = list(dict.fromkeys([*settings.projects, project]))

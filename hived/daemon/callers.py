"""Who a request comes from. An agent is known by its credential alone, whatever else the request says."""

import logging
from pathlib import Path

from hived.agents.roster import Roster
from hived.commands import Caller, Origin
from hived.device.device import Device
from hived.sessions.places import Places

logger = logging.getLogger(__name__)


class Callers:
    def __init__(self, device: Device, roster: Roster, places: Places) -> None:
        self._device = device
        self._roster = roster
        self._places = places
        self._clones = f"{places.clones}/"

    def identify(self, origin: Origin) -> Caller:
        if origin.credential:
            return self._roster.holder(origin.credential).caller()
        if origin.project and origin.project.startswith(self._clones):
            own = self._places.in_clone(Path(origin.project))
            return Caller(Path(own.place.project), own.session.id, self._places.path(own.place))
        project = Path(origin.project) if origin.project else None
        self._remember(origin.project, origin.path)
        session = self._places.scope(origin.session or None)
        place = self._places.by_id.get(session or "")
        return Caller(project, session, self._places.path(place) if place and origin.is_gateway else None)

    def _remember(self, project: str | None, terminal_path: str | None) -> None:
        """A checkout that names this workspace is linked by using it, as after a fresh clone."""
        try:
            if project and project not in self._device.settings.value.projects:
                with self._device.settings.edit() as settings:
                    settings.projects.append(project)
            if terminal_path:
                self._device.adopt_path(terminal_path)
        except OSError as error:
            logger.warning("could not save the settings: %s", error)

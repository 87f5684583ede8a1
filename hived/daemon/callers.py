"""Who a request comes from."""

import logging
from pathlib import Path

from hived.commands import Caller, Origin
from hived.device.device import Device

logger = logging.getLogger(__name__)


class Callers:
    def __init__(self, device: Device) -> None:
        self._device = device

    def identify(self, origin: Origin) -> Caller:
        project = Path(origin.project) if origin.project else None
        self._remember(project, origin.path)
        return Caller(project, origin.session)

    def _remember(self, project: Path | None, terminal_path: str | None) -> None:
        """A checkout that names this workspace is linked by using it, as after a fresh clone."""
        try:
            if project and str(project) not in self._device.settings.value.projects:
                with self._device.settings.edit() as settings:
                    settings.projects.append(str(project))
            if terminal_path:
                self._device.adopt_path(terminal_path)
        except OSError as error:
            logger.warning("could not save the settings: %s", error)

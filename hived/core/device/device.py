"""This device's private side of one workspace, loaded."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from hived.api.errors import HiveError
from hived.core.device import keys
from hived.core.device.checkout import marked_workspace
from hived.core.device.documents import Document
from hived.core.device.paths import Folder
from hived.core.device.processes import Processes
from hived.core.device.pulse import Pulse
from hived.core.device.secrets import Secrets
from hived.core.device.settings import Settings

T = TypeVar("T")


class Device:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.pulse = Pulse()
        self.identity = keys.load(folder.key)
        self.settings = Document(folder.settings, Settings, self.pulse.fire)
        self.secrets = Secrets(folder.secrets, self.pulse.fire)
        self.processes = Processes(folder.path / "processes")
        self._inherited_path = os.environ.get("PATH", os.defpath)

    def document(self, name: str, shape: type[T]) -> Document[T]:
        """A feature's own file."""
        return Document(self.folder.path / f"{name}.json", shape, self.pulse.fire)

    def projects(self) -> list[Path]:
        """The linked checkouts that are still there, and still this workspace's."""
        found = []
        for project in map(Path, self.settings.value.projects):
            with suppress(HiveError, OSError):
                if marked_workspace(project) == self.folder.workspace:
                    found.append(project)
        return found

    def adopt_path(self, terminal_path: str | None = None) -> None:
        """Find programs as the user's terminal does, even if an editor or systemd started the daemon."""
        if terminal_path and terminal_path != self.settings.value.path:
            with self.settings.edit() as settings:
                settings.path = terminal_path
        folders = f"{self.settings.value.path}{os.pathsep}{self._inherited_path}".split(os.pathsep)
        # A relative entry would let a checkout supply the program.
        os.environ["PATH"] = os.pathsep.join(dict.fromkeys(f for f in folders if f.startswith("/")))

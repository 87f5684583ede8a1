"""This device's private side of one workspace, loaded."""

import os
from contextlib import suppress
from pathlib import Path

from hived.api.errors import HiveError
from hived.base.atomic import remove_scratch
from hived.base.checkout import marked_workspace
from hived.base.paths import Folder
from hived.base.processes import Processes
from hived.core.device import keys
from hived.core.device.keeping import Keeping
from hived.core.device.machine import Machine
from hived.core.device.notices import OwnerNotices
from hived.core.device.private import PrivateStore
from hived.core.device.secrets import Secrets
from hived.core.device.settings import Settings
from hived.core.device.terminals import Terminals
from hived.core.runtime.changes import Changes, Topic


class Device:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.changes = Changes()
        self.identity = keys.load(folder.key)
        self.private = PrivateStore(folder, self.changes)
        # A device that has lost its settings may be a hub, which no checkout leads to.
        self.settings = self.private.document("settings", Settings(hub=True), Topic.SETTINGS)
        self.terminals = Terminals(self.settings, self.changes)
        self.machine = Machine(folder.home)
        self.notices = OwnerNotices(self.private)
        self.keeping = Keeping(self.identity.key)
        self.processes = Processes(folder.path / "processes")
        self.secrets = Secrets(self.private, self.processes, self.identity.key)
        self._inherited_path = os.environ.get("PATH", os.defpath)
        for own in (folder.home.path, folder.path, *folder.path.glob("revisions/*")):
            remove_scratch(own)

    def projects(self) -> list[Path]:
        """The linked checkouts that are still there, and still this workspace's."""
        found = []
        for project in map(Path, self.settings.value.projects):
            with suppress(HiveError, OSError):
                if marked_workspace(project) == self.folder.workspace:
                    found.append(project)
        return found

    def adopt_path(self) -> None:
        """Find git and tmux as the person's terminal does, even if an editor or systemd started the daemon."""
        folders = f"{self.terminals.latest().path()}{os.pathsep}{self._inherited_path}".split(os.pathsep)
        os.environ["PATH"] = os.pathsep.join(dict.fromkeys(f for f in folders if f.startswith("/")))

"""What a folder is to this workspace: one of its projects, another workspace's, or neither."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hived.api.caller import Caller
from hived.api.clients import FindProject
from hived.api.errors import HiveError
from hived.base.checkout import in_clone, marked_workspace
from hived.base.git.names import top_folder
from hived.core.device.device import Device
from hived.core.repositories import Repositories


class FolderPlace(NamedTuple):
    top: Path
    """This is the project or the session's clone, or else the top of the repository, or else the folder itself."""
    is_ours: bool = False
    is_others: bool = False


class Places:
    def __init__(self, device: Device, repositories: Repositories) -> None:
        self._folder = device.folder
        self._settings = device.settings
        self._repositories = repositories

    @FindProject.handler
    async def find(self, caller: Caller, request: FindProject) -> str | None:
        return str(place.top) if (place := await self.of(Path(request.folder))).is_ours else None

    async def of(self, folder: Path) -> FolderPlace:
        home, own = self._folder.home, self._folder.workspace
        if (clone := in_clone(folder, home)) and clone.project:
            return FolderPlace(clone.project, clone.folder.workspace == own, clone.folder.workspace != own)
        for project in (folder, *folder.parents):
            with suppress(HiveError, OSError):
                if (marked := marked_workspace(project)) and (marked == own or home.folder(marked).is_joined()):
                    return FolderPlace(project, marked == own, marked != own)
            # A linked checkout may have lost its marker.
            if str(project) in self._settings.value.projects and (project / ".hive").is_dir():
                return FolderPlace(project, is_ours=True)
        if not ((top := top_folder(folder)) / ".git").exists():
            return FolderPlace(top)
        await self._repositories.refresh(top, is_trusted=False)
        return FolderPlace(top, await self._repositories.is_linked(top))

"""Finding a folder's workspace, also in a clone that has no marker."""

from contextlib import closing
from pathlib import Path

from hived.api.clients import FindProject
from hived.base.checkout import Location, NoProjectError, locate
from hived.base.paths import Folder, Home
from hived.client.channel import Channel


def find_workspace(start: Path, home: Home, *, anywhere: bool = False) -> Location:
    """With `anywhere`, a folder outside every project leads to this device's workspace, if it has only one."""
    try:
        return locate(start, home)
    except NoProjectError:
        for folder in (workspaces := home.workspaces()):
            if project := project_in(folder, start):
                return Location(folder, project)
        if anywhere and len(workspaces) == 1:
            return Location(workspaces[0], None)
        raise


def project_in(folder: Folder, start: Path) -> Path | None:
    start = start.resolve()
    if not any((one / name).exists() for one in (start, *start.parents) for name in (".git", ".hive")):
        return None
    with closing(Channel(folder, None)) as channel:
        return Path(found) if (found := channel.call(FindProject(folder=str(start)))) else None

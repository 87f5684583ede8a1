"""Finding the workspace that a folder belongs to, as git finds a repository."""

import json
import os
import re
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from hived.api.errors import HiveError
from hived.base.paths import Folder, Home

MARKER = Path(".hive", "workspace")
_MARKER_CHARACTERS = 1 << 16


class NoProjectError(HiveError):
    """A folder has no marker that leads to a workspace."""


class Location(NamedTuple):
    folder: Folder
    project: Path | None


def marked_workspace(project: Path) -> str | None:
    """The id in a checkout's `.hive/workspace`."""
    marker = project / MARKER
    if not marker.is_file():
        return None
    with marker.open(encoding="utf-8-sig", errors="replace") as file:
        lines = file.read(_MARKER_CHARACTERS).lower().splitlines()
    words = [word for line in lines for word in line.partition("#")[0].split()]
    if len(words) != 1 or not re.fullmatch("[0-9a-f]{64}", words[0]):
        raise HiveError(f"{marker} does not hold a workspace id", "delete it, then run `hive link`")
    return words[0]


def in_clone(start: Path, home: Home) -> Location | None:
    """In a session's clone, the clone stands in for the project. The daemon knows whose it is."""
    if {"sessions", ".hive-sessions"} & set(start.parts):
        for folder in home.workspaces():
            for clones in folder.clone_folders():
                if clones in start.parents:
                    return Location(folder, clones / start.relative_to(clones).parts[0])
    return None


def locate(start: Path, home: Home) -> Location:
    start = start.resolve()
    if not start.is_dir():
        raise HiveError(f"{start} is not a folder", "name a checkout that has a .hive folder")
    if named := os.environ.get("HIVE_WORKSPACE"):
        return Location(by_name(home, named), None)
    if clone := in_clone(start, home):
        return clone
    for project in (start, *start.parents):
        if workspace := marked_workspace(project):
            folder = home.folder(workspace)
            if not folder.is_joined():
                raise HiveError(
                    f"{project} belongs to a workspace that this device has not joined",
                    "ask an admin to run `hive invite`, then run `hive join TOKEN` here",
                )
            return Location(folder, project)
    hubs = [folder for folder in home.workspaces() if _settings(folder).get("hub")]
    if len(hubs) == 1:
        return Location(hubs[0], None)
    own = ", ".join(names_of(home).values())
    hint = f"`hive link` adds it to yours ({own}); otherwise " if own else ""
    raise NoProjectError(
        f"{start} is not in a hive workspace", f"{hint}run `hive init` to start one, or `hive join TOKEN`"
    )


def names_of(home: Home) -> dict[Folder, str]:
    return {folder: str(_settings(folder).get("name", "")) for folder in home.workspaces()}


def by_name(home: Home, wanted: str | None) -> Folder:
    """One of this device's workspaces, by its name or the start of its id, or else the only one."""
    if wanted and re.fullmatch("[0-9a-f]{64}", wanted) and home.folder(wanted).is_joined():
        return home.folder(wanted)
    names = names_of(home)
    if not names:
        raise HiveError("this device is in no workspace", "run `hive init` or `hive join TOKEN`")
    found = [
        folder
        for folder, name in names.items()
        if not wanted or name.lower() == wanted.lower() or folder.workspace.startswith(wanted.lower())
    ]
    if len(found) == 1:
        return found[0]
    choices = ", ".join(f"{name} ({folder.workspace[:12]})" for folder, name in names.items())
    problem = "more than one workspace fits" if found else f"this device is in no workspace called {wanted}"
    raise HiveError(problem, f"name one of: {choices}")


def _settings(folder: Folder) -> dict[str, object]:
    """Read without the daemon. If they are damaged, the workspace counts as a hub, so that it can still be reached."""
    import sqlite3

    try:
        if folder.private.exists():
            with closing(sqlite3.connect(f"{folder.private.as_uri()}?mode=rw", uri=True)) as connection:
                ((content,),) = connection.execute("SELECT value FROM records WHERE collection = 'settings'")
        else:
            content = folder.unmigrated_settings.read_bytes()
        return dict(json.loads(content))
    except (OSError, ValueError, TypeError, sqlite3.Error):
        return {"hub": True}

"""Making a checkout one of a workspace's projects."""

from importlib.resources import files
from pathlib import Path

from hived.api.errors import HiveError
from hived.base.atomic import write_atomically
from hived.base.checkout import MARKER, marked_workspace

_IGNORED = "# hive generates all but these.\n*\n!config.toml\n!policy.toml\n"
_FOUNDERS_OWN = "!.gitignore\n!workspace\n"


def require_free(project: Path, workspace: str | None) -> None:
    """Refuse a folder that belongs to any other workspace."""
    if not project.is_dir():
        raise HiveError(f"{project} is not a folder", "create it first")
    if (marked := marked_workspace(project)) not in (None, workspace):
        raise HiveError(
            f"{project} already belongs to the workspace {str(marked)[:12]}",
            f"see `hive status`, or run `hive join TOKEN`; to start afresh, delete {project / MARKER}",
        )
    (project / MARKER).parent.mkdir(exist_ok=True)


def mark(project: Path, workspace: str, *, is_first: bool = False, is_founding: bool = False) -> None:
    """Only a repository's first checkout gets files to commit, as `git pull` will not overwrite an untracked one."""
    require_free(project, workspace)
    folder = (project / MARKER).parent
    starting = {
        ".gitignore": (_IGNORED + (_FOUNDERS_OWN if is_first else "")).encode(),
        MARKER.name: f"{workspace}\n".encode(),
    }
    if is_founding:
        starting["config.toml"] = files(__package__).joinpath("config.toml").read_bytes()
    for name, content in starting.items():
        if not (folder / name).exists():
            write_atomically(folder / name, content, 0o644)

"""What one sandboxed process may touch, as the settings that `srt` takes."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hived.api.errors import HiveError
from hived.base.git.names import common_folder, git_folder, top_folder
from hived.base.paths import Folder

_RUN_LATER = (
    *(".git/hooks", ".git/config", ".git/config.worktree", ".git/modules", ".gitmodules", ".husky", ".envrc"),
    *(".hive", ".mcp.json", ".claude", ".codex", ".cursor", ".gemini", ".vscode", ".idea"),
)
"""A server that wrote one of these would make another program run its code outside the sandbox."""
_OF_WORKTREE = ("commondir", "gitdir", "config.worktree", "modules")
_TOOLCHAINS = (
    *(".nvm/versions", ".volta", ".asdf", ".pyenv", ".local/share/fnm", ".local/share/mise/installs"),
    *(".local/share/uv/python", ".local/share/pipx/shared"),
)
_BESIDE_BIN = ("lib", "lib64", "libexec", "pyvenv.cfg")
_SRT_WOULD_WRITE = ("/tmp/claude", "/private/tmp/claude")


class Grants(NamedTuple):
    write: Sequence[Path]
    read: Sequence[Path]
    hosts: Sequence[str]

    def settings(self, folder: Folder, unreadable: Sequence[Path] | None = None) -> dict[str, Any]:
        """Unless `unreadable` says otherwise, the whole home folder is hidden."""
        own = [folder.home.path, folder.socket().parent]
        for path in (*self.write, *self.read):
            is_lent = any(map(path.is_relative_to, (*folder.clone_folders(), folder.sandboxes, folder.path / "bare")))
            if any(map(path.is_relative_to, own)) and not is_lent:
                raise HiveError(
                    f"its sandbox names {path}, which is hive's own", "take that out, with `hive mcp sandbox`"
                )
        hidden = [
            *([Path.home().resolve()] if unreadable is None else unreadable),
            *own,
            Path(f"/run/user/{os.getuid()}"),
        ]
        guarded = [top / name for top in self.write for name in _RUN_LATER]
        guarded += [top / ".git" for top in self.write if (top / ".git").is_file()]
        guarded += [top / name for top in self.write if (top / "commondir").is_file() for name in _OF_WORKTREE]
        guarded += [top / "info" for top in self.write if top.name == "objects"]
        if any(map(folder.home.path.is_relative_to, self.write)):
            guarded.append(folder.home.path / "workspaces")
        guarded += map(Path, _SRT_WOULD_WRITE)
        files = {"denyRead": hidden, "allowRead": self.read, "allowWrite": self.write, "denyWrite": guarded}
        # srt would leave a placeholder, which git sees, for a path that is not there.
        return {
            "network": {"allowedDomains": list(self.hosts), "deniedDomains": []},
            "filesystem": {
                key: [{"path": str(path), "literal": True} for path in dict.fromkeys(paths) if path.exists()]
                for key, paths in files.items()
            },
        }


def worktree_folders(folder: Path) -> tuple[list[Path], list[Path]]:
    """What git writes and reads outside a linked worktree. The settings and the hooks there stay read-only."""
    if not ((top := top_folder(folder)) / ".git").is_file() or top != folder:
        return [], []
    own, common = git_folder(top).resolve(), common_folder(top).resolve()
    back = own / "gitdir"
    if not back.is_file() or (own / back.read_text("utf-8").strip()).resolve() != top / ".git":
        return [], []
    written = [common / name for name in ("objects", "refs", "logs", "reftable") if (common / name).is_dir()]
    # srt makes all of a readable folder read-only, so the folder that holds these is granted piece by piece.
    return [own, *written], [path for path in common.iterdir() if path not in (*written, own.parent)]


def is_too_wide(folder: Path) -> bool:
    """Whether a caller's folder holds too much to be granted without anyone naming it."""
    return Path.home().resolve().is_relative_to(folder)


def resolved(paths: Iterable[Path], writable: Sequence[Path]) -> list[Path]:
    """A link where the server can write may be its own work, so it may not lead elsewhere."""
    found = []
    for path in (Path(os.path.normpath(path)) for path in paths):
        found.append(target := path.resolve())
        if any(path.is_relative_to(top) and not target.is_relative_to(top) for top in writable if top != path):
            raise HiveError(f"its sandbox names {path}, which is a link to {target}", "name that, if you mean it")
    return found


def program_folders(programs: Iterable[str], path: str, writable: Sequence[Path]) -> list[Path]:
    """Where some programs, and those on a PATH, are installed in the home folder."""
    home = Path.home().resolve()
    folders = [
        *map(Path, path.split(os.pathsep)),
        *(link.parent for one in programs for link in _links(Path(one), writable)),
    ]
    folders += [folder.parent / name for folder in folders if folder.name == "bin" for name in _BESIDE_BIN]
    folders += [parent for folder in folders for parent in folder.parents if parent.name == "node_modules"]
    # A folder of programs in the checkout may have been made a link by the server.
    outside = (folder for folder in folders if not any(map(folder.is_relative_to, writable)))
    found = (folder.resolve() for folder in (*outside, *(home / name for name in _TOOLCHAINS)))
    return [folder for folder in found if home in folder.parents]


def _links(program: Path, writable: Sequence[Path]) -> Iterator[Path]:
    """Each step from a program's name to its file."""
    for _ in range(8):
        yield program
        if not program.is_symlink() or any(map(program.is_relative_to, writable)):
            return
        program = Path(os.path.normpath(program.parent / program.readlink()))

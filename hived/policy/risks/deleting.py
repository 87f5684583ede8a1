"""What deleting a path would cost."""

import fnmatch
import itertools
import os
import re
import tempfile
from collections.abc import Collection
from pathlib import Path

from hived.base.git.names import common_folder, top_folder
from hived.base.wording import listed
from hived.policy.actions import PIPED_NAMES, FileUse, Situation
from hived.policy.effects import ON_A_HOST
from hived.policy.globs import with_home
from hived.policy.risks import credentials
from hived.policy.risks.looking import CannotTellError, FileChange, GitLook

_TEMPORARY = (
    "/tmp",
    "/var/tmp",
    "/dev/shm",
    "/private/tmp",
    "/private/var/tmp",
    "/var/folders",
    "/private/var/folders",
)
_REMADE = re.compile(
    r"(^|/)(node_modules|__pycache__|\.(pytest|mypy|ruff|parcel)_?-?cache|\.?venv|\.tox|\.next|\.turbo|\.cache|\.gocache"
    r"|dist|build|target|coverage|htmlcov|[^/]*\.egg-info)(/|$)|\.(pyc|o|class|log|tmp|bak|orig|rej|swp|tsbuildinfo)$"
    r"|(^|/)(\.DS_Store|\.coverage|nohup\.out)$"
)
"""Tools make these again, so they are no work even where nobody has told git to ignore them."""
_OF_GIT = re.compile(r"\.git(/(\*|objects|refs|logs|modules|worktrees|reftable|HEAD|index|config|packed-refs)(/.*)?)?")
_WALKED_FILES = 5000


class Deletion:
    def __init__(self, use: FileUse, situation: Situation, look: GitLook, own_files: Collection[str]) -> None:
        """`own_files` are those that the same agent has made."""
        self._use = use
        self._situation = situation
        self._look = look
        self._own_files = own_files
        text, _, self._name = use.path.partition("/**/")
        if text.rpartition("/")[2] in ("*", ".*") and use.is_tree:
            text, self._name = text.rpartition("/")[0] or text[: text.startswith("/")], text.rpartition("/")[2]
        given = situation.cwd / with_home(text.replace("\0", "")[:4096])
        # A link itself is deleted, and not what it leads to, unless a slash follows it.
        is_followed = bool(self._name) or text.endswith("/") or given.name in ("..", "")
        self._path = Path(os.path.realpath(given)) if is_followed else Path(os.path.realpath(given.parent), given.name)

    def outside(self) -> str:
        use, path = self._use, self._path
        is_remote = use.by and (
            use.by.place == "host"
            or ((reading := use.by.reading) and reading.usage.mirrors and ON_A_HOST.match(use.path))
        )
        if is_remote:
            return (
                ""
                if re.fullmatch(r"([^/]+:)?/tmp/[^/*.](?!.*\.\.).*", use.path)
                else f"it deletes {use.path} on another host"
            )
        if re.match("~[^/]", use.path):
            return f"it deletes {use.path}, in another user's home folder"
        if not use.is_certain and not self._is_bounded():
            if use.is_tree:
                raise CannotTellError(f"hive cannot tell which folder {use.path} is; write the path out")
            return ""
        if self._checkout() or self._is_temporary():
            return ""
        is_there = use.is_tree or self._look.is_blind or os.path.lexists(path)
        return f"it deletes {path}, which is outside the checkout and the temporary folders" if is_there else ""

    def lost(self) -> str:
        use, path = self._use, self._path
        if (use.by and use.by.place != "here") or not (top := self._checkout()):
            return ""
        if not use.is_certain:
            return self._lost_if_any(top) if path.name == PIPED_NAMES else ""
        inside = str(path.relative_to(top))
        if (inside == "." and not self._name and use.is_tree) or (
            _OF_GIT.fullmatch(inside) and not inside.endswith(".lock")
        ):
            return "it deletes the repository's own history"
        if _REMADE.search(inside if self._name in ("", "*") else self._name) and self._look.is_blind:
            return ""
        self._look.require_sight()
        if not os.path.lexists(path) or inside.startswith(".git/") or str(path) in self._own_files:
            return ""
        if path.is_symlink() or (path.is_dir() and not (use.is_tree or self._name)):
            return ""
        lost = [name for one in self._changes(top, inside) if is_work(top, one) for name in self._named(top, one)]
        verb = "deletes" if use.is_deleted else "overwrites"
        return f"it {verb} {listed(lost)}, which git could not bring back; commit or move that first" if lost else ""

    def _lost_if_any(self, top: Path) -> str:
        """Another program chooses the files, and may choose any."""
        changes = self._look.changes(top, untracked=True) if self._use.is_deleted and (top / ".git").exists() else []
        if any(one.state != "!!" and is_work(top, one) for one in changes):
            raise CannotTellError("hive cannot tell whether it deletes uncommitted work; write the paths out")
        return ""

    def _changes(self, top: Path, inside: str) -> list[FileChange]:
        if not (top / ".git").exists():
            return [FileChange("??", f"{inside}/" if self._path.is_dir() else inside)]
        owner = top_folder(self._path)
        prefix = "" if owner == top else f"{owner.relative_to(top)}/"
        changes = self._look.changes_at(owner, str(self._path.relative_to(owner)))
        changes = [one._replace(path=prefix + one.path) for one in changes]
        if owner == self._path and owner != top:  # It is a repository of its own, which git may also not have.
            changes += [one for one in self._look.changes_at(top, inside) if one.state == "??"]
        is_ignored = any(one.state == "!!" and f"{inside}/".startswith(f"{one.path.rstrip('/')}/") for one in changes)
        narrowed = (one._replace(path=inside) if inside.startswith(one.path) else one for one in changes)
        return [FileChange("!!", inside)] if is_ignored else list(narrowed)

    def _named(self, top: Path, change: FileChange) -> list[str]:
        """What `find` would match of a change."""
        if self._name in ("", "*"):
            return [change.path]
        paths = itertools.islice((top / change.path).rglob("*"), _WALKED_FILES) if change.path.endswith("/") else ()
        names = [change.path, *(str(path.relative_to(top)) for path in paths)]
        fitting = (name for name in names if any(fnmatch.fnmatch(part, self._name) for part in name.split("/")))
        return [name for name in fitting if not _REMADE.search(name)]

    def _is_bounded(self) -> bool:
        """Whether a path that the shell fills in stays in a temporary folder, as `/tmp/run-$$` does."""
        return bool(re.match(r"/tmp/[^/$`*]", self._use.path)) and ".." not in self._use.path

    def _checkout(self) -> Path | None:
        """The checkout that holds the path: the agent's own, a worktree of that, or the one where the command acts."""
        root, home = Path(os.path.realpath(self._situation.root)), Path.home().resolve()
        own, other = top_folder(root), top_folder(self._path.parent)
        if self._path.is_relative_to(own) and not home.is_relative_to(own):
            return None if self._is_temporary() and not (own / ".git").exists() else own
        if home.is_relative_to(other) or not (other / ".git").exists() or self._is_temporary():
            return None
        acting = Path(os.path.realpath(self._situation.cwd / with_home(self._use.by.folder if self._use.by else "")))
        is_worktree = (own / ".git").exists() and common_folder(own).resolve() == common_folder(other).resolve()
        return other if is_worktree or acting.is_relative_to(other) else None

    def _is_temporary(self) -> bool:
        path, home = self._path, Path.home().resolve()
        if path.is_relative_to(home) or home.is_relative_to(path) or self._situation.root.is_relative_to(path):
            return self._name not in ("", "*") and str(path) in _TEMPORARY and not home.is_relative_to(path)
        folders = (*_TEMPORARY, os.path.realpath(tempfile.gettempdir()))
        return any(path.is_relative_to(one) and (str(path) != one or self._name not in ("", "*")) for one in folders)


def is_work(top: Path, change: FileChange) -> bool:
    """Whether a changed, untracked or ignored file holds something that exists nowhere else."""
    if change.state == "!!":
        return credentials.is_certain(str(top / change.path)) or credentials.holds_secret(str(top / change.path))
    return not _REMADE.search(change.path) if change.state == "??" else bool(set(change.state) - {" ", "D"})

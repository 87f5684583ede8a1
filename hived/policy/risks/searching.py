"""Which files a search would really print a line of."""

import fnmatch
import functools
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from hived.policy.actions import Search
from hived.policy.risks import credentials
from hived.policy.risks.looking import CannotTellError, GitLook

_SKIPPED = {".git", "node_modules", ".venv", "venv", "__pycache__", "site-packages", ".cache"}
_WALK_S = 0.5
_CHECKED_FOLDERS = 500
_TRUSTED_S = 10
"""A larger tree is not checked for new files this soon again, apart from its folders nearest the top."""


class _Tree:
    """The files below a folder whose names match."""

    def __init__(self, root: str, names: re.Pattern[str]) -> None:
        self._root = root
        self._names = names
        self._folders: dict[str, int] = {}
        self._files: list[str] = []
        self._checked_s = 0.0

    def files(self) -> list[str]:
        is_due = time.monotonic() > self._checked_s + _TRUSTED_S
        folders = list(self._folders.items())[: None if is_due else _CHECKED_FOLDERS]
        if not folders or any(_changed_ns(folder) != known for folder, known in folders):
            self._walk()
        self._checked_s = time.monotonic() if is_due else self._checked_s
        return self._files

    def _walk(self) -> None:
        queue, folders, files, deadline_s = [self._root], {}, [], time.monotonic() + _WALK_S
        for folder in queue:
            folders[folder] = _changed_ns(folder)
            with suppress(OSError, ValueError), os.scandir(folder) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        queue += [] if entry.name in _SKIPPED else [entry.path]
                    elif self._names.match(entry.name) or self._names.match(entry.path):
                        files.append(entry.path)
            if time.monotonic() > deadline_s:
                break
        self._folders, self._files = folders, files


_tree = functools.lru_cache(64)(_Tree)


def files_below(root: str, names: re.Pattern[str]) -> list[str]:
    """Blocks. The credentials in the home folder are listed whatever their names."""
    return [*_tree(root, names).files(), *(_in_home(root) if _may_hold_home(root) else ())]


def printed(search: Search, root: str, names: re.Pattern[str], look: GitLook) -> Iterator[str]:
    """Blocks. Those of some files of which a search prints a line."""
    wanted = [one for glob in search.globs if glob[:1] != "!" for one in _unbraced(glob)]
    unwanted = [one for glob in search.globs if glob[:1] == "!" for one in _unbraced(glob[1:])]
    for path in files_below(root, names):
        inside = path[len(root) :].lstrip("/")
        if (wanted and not _is_among(inside, wanted)) or _is_among(inside, unwanted) or not Path(path).is_file():
            continue
        if search.skips_hidden and not wanted and re.search(r"(^|/)\.", inside):
            continue
        with suppress(CannotTellError):
            pattern = search.pattern.replace(r"\d", "[0-9]").replace("(?:", "(").replace("(?i)", "")
            flags = [*search.flags.split(), *(["-i"] if "(?i)" in search.pattern else [])]
            if look.run(["grep", "-q", *flags, "-e", pattern, "--", path], Path("/"))[0] == 1:
                continue
            if search.skips_ignored and not wanted and look.ask(Path(path).parent, "check-ignore", "--", path):
                continue
        yield path


def _may_hold_home(root: str) -> bool:
    home = os.path.realpath(Path.home())
    return f"{home}/".startswith(f"{root.rstrip('/')}/") or root.startswith(f"{home}/.")


def _in_home(root: str) -> Iterator[str]:
    return (path for path in credentials.in_home() if os.path.realpath(path).startswith(f"{root.rstrip('/')}/"))


def _is_among(path: str, globs: list[str]) -> bool:
    names = (path, *path.split("/"))
    return any(
        fnmatch.fnmatchcase(name, glob.removeprefix("**/").removesuffix("/**")) for glob in globs for name in names
    )


def _unbraced(glob: str) -> list[str]:
    before, inner, after = [*re.split(r"\{([^{}]*)\}", glob, maxsplit=1), "", ""][:3]
    return [before + choice + after for choice in inner.split(",")]


def _changed_ns(folder: str) -> int:
    try:
        return os.stat(folder).st_mtime_ns  # noqa: PTH116
    except (OSError, ValueError):
        return 0

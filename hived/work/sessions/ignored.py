"""The ignored files that a session made, as against those that something could make again."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import trio

from hived.base.git.repository import Repository
from hived.clients.agents.known import HARNESSES
from hived.work.sessions import submodules
from hived.work.sessions.store import SessionRecord

_MADE_BY_TOOLS = re.compile(
    r"node_modules|bower_components|__pycache__|__pypackages__|Pods|Carthage|.*\.(py[co]|egg-info|tsbuildinfo)"
    r"|\.(tox|nox|eggs|gradle|terraform|dart_tool|pnpm-store|yarn|turbo|parcel-cache|eslintcache|hypothesis|DS_Store|hive)"
)
_MARKS = ("CACHEDIR.TAG", "pyvenv.cfg", "conda-meta", "composer/installed.json")
"""A folder that holds one of these is a cache or an installed environment."""
_HOOK_FILES = tuple(f"/{harness.hooks.hook_file}" for harness in HARNESSES.values())


def is_tools(path: Path) -> bool:
    """Whether a package manager, a cache or hive itself has made this."""
    if _MADE_BY_TOOLS.fullmatch(path.name) or str(path).endswith(_HOOK_FILES):
        return True
    return path.is_dir() and any((path / mark).exists() for mark in _MARKS)


async def ignored_in(clone: Repository) -> list[str]:
    """All that git ignores in a clone and its submodules. No name is inside another."""
    inner = await submodules.filled(clone) if (clone.folder / ".gitmodules").exists() else []
    found = {one.folder.relative_to(clone.folder) / name for one in (clone, *inner) for name in await one.ignored()}
    return sorted(str(name) for name in found if found.isdisjoint(name.parents))


async def stamped(clone: Repository, known: Collection[str] = ()) -> dict[str, int]:
    """What git ignores now, besides some names, each with the time of its latest change."""
    names = [name for name in await ignored_in(clone) if name not in known]
    return await trio.to_thread.run_sync(
        lambda: {name: _changed_ns(path) for name in names if not is_tools(path := clone.folder / name)}
    )


async def own_ignored(place: SessionRecord, clone: Repository, *, but_furnished: bool = False) -> list[str]:
    """The ignored files that exist only here. `but_furnished` leaves out what set-up made, changed or not."""
    names = [name for name in await ignored_in(clone) if not (but_furnished and name in place.furnished)]
    made = place.check_made | place.furnished
    return await trio.to_thread.run_sync(lambda: list(_own(clone.folder, names, made, place.copied)))


def _own(top: Path, names: Iterable[str], made: Mapping[str, int], copied: Collection[str]) -> Iterable[str]:
    for name in names:
        path = top / name
        if name in copied or is_tools(path) or (name in made and _changed_ns(path) <= made[name]):
            continue
        if path.is_symlink() or not path.is_dir():
            yield name
            continue
        inner = [f"{name}/{child.name}" for child in path.iterdir()]
        own = list(_own(top, inner, made, copied))
        yield from [name] if own and own == inner else own


def _changed_ns(path: Path) -> int:
    """When a file, or any file in a folder, last changed. Unlike its mtime, no program can set this."""
    if path.is_symlink() or not path.is_dir():
        return path.lstat().st_ctime_ns if os.path.lexists(path) else 0
    return max((_changed_ns(child) for child in path.iterdir() if not is_tools(child)), default=0)

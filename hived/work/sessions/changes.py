"""What a session has changed since its base, uncommitted and untracked files included."""

import os
import shutil
import tempfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import trio

from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.api.sessions import DiffSession, MeasureSessions
from hived.base.git.command import attempt, git
from hived.base.git.names import git_folder
from hived.base.wording import plain, printable
from hived.core.repositories import Repositories
from hived.core.runtime.changes import Changes, Topic
from hived.work.sessions.bases import base_of
from hived.work.sessions.store import LocalSession, SessionRecord, SessionStore, digest

DIFF_BYTES = 16 << 20
_AT_ONCE = 4
_PLAIN = ("--no-color", "--no-ext-diff", "--src-prefix=a/", "--dst-prefix=b/")


class Uncommitted(NamedTuple):
    tracked: list[str]
    untracked: list[str]
    set_aside: dict[str, bool]
    """Files not to commit, as a rule copied them or a check made them: whether each is tracked."""

    def described(self, path: Path) -> list[str]:
        return [
            plain(name) + " (deleted)" * (not os.path.lexists(path / name)) for name in self.tracked + self.untracked
        ]


class Measurement(NamedTuple):
    ahead: int
    behind: int
    added: int
    removed: int
    paths: tuple[str, ...]
    repository: str


async def status(path: Path) -> dict[str, bool]:
    """Whether each file that git reports is tracked."""
    flags = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=none")
    return {entry[3:]: entry[:2] != "??" for entry in (await git(path, "status", *flags)).split("\0") if entry}


async def uncommitted(place: SessionRecord, path: Path) -> Uncommitted:
    def is_aside(name: str, is_tracked: bool) -> bool:
        if name in place.copied:  # it may hold a secret, changed or not
            return not is_tracked or digest(path / name) == place.copied[name]
        return not is_tracked and name in place.leftovers and digest(path / name) == place.leftovers[name]

    files = await status(path)
    aside = await trio.to_thread.run_sync(
        lambda: {name: is_tracked for name, is_tracked in files.items() if is_aside(name, is_tracked)}
    )
    own = [name for name in files if name not in aside]
    return Uncommitted([name for name in own if files[name]], [name for name in own if not files[name]], aside)


async def stage(path: Path, names: Sequence[str], *flags: str, env: Mapping[str, str] = {}) -> None:
    if names:
        words = ("add", *flags, "--pathspec-from-file=-", "--pathspec-file-nul")
        await git(path, *words, env={**env, "GIT_LITERAL_PATHSPECS": "1"}, stdin="\0".join(names))


async def fork_of(place: SessionRecord, path: Path) -> str:
    """The last commit that it shares with its base, or else the empty tree."""
    fork = await attempt(path, "merge-base", "HEAD", (await base_of(place, path)).ref)
    return fork or place.start or await git(path, "hash-object", "-t", "tree", "--stdin")


async def difference(place: SessionRecord, path: Path, *flags: str) -> str:
    """`git diff`, through a copy of the index in which untracked files are announced."""
    files, fork = await uncommitted(place, path), await fork_of(place, path)
    with tempfile.TemporaryDirectory(prefix="hive-") as scratch:
        env = {"GIT_INDEX_FILE": f"{scratch}/index"}
        with suppress(FileNotFoundError):
            await trio.to_thread.run_sync(shutil.copy2, git_folder(path) / "index", env["GIT_INDEX_FILE"])
        await stage(path, [name for name in files.untracked if not name.endswith("/")], "--intent-to-add", env=env)
        if copies := [name for name, is_tracked in files.set_aside.items() if is_tracked]:
            await git(path, "update-index", "--assume-unchanged", "-z", "--stdin", env=env, stdin="\0".join(copies))
        return await git(path, "diff", *_PLAIN, *flags, fork, "--", env=env)


class SessionChanges:
    """Measuring takes several runs of git, so it is done on request or after a change, and remembered."""

    def __init__(self, session_store: SessionStore, repositories: Repositories, changes: Changes) -> None:
        self.latest: dict[str, Measurement] = {}
        self._session_store = session_store
        self._repositories = repositories
        self._changes = changes
        self._limit = trio.CapacityLimiter(_AT_ONCE)

    @DiffSession.handler
    async def diff(self, caller: Caller, request: DiffSession) -> bytes:
        place = self._session_store.with_clone(request.session).place
        text = await difference(place, self._session_store.path(place), *(["--stat=100"] if request.stat else []))
        if len(text) > DIFF_BYTES:
            raise HiveError(
                f"the difference is over {DIFF_BYTES >> 20} MiB", "add --stat, and have git ignore what is generated"
            )
        return os.fsencode(f"{text}\n" if text else "")

    @MeasureSessions.handler
    async def measure_all(self, caller: Caller, request: MeasureSessions) -> None:
        await self.measure()

    async def measure(self, only: Collection[str] | None = None) -> None:
        async def one(own: LocalSession) -> None:
            path = self._session_store.path(own.place)
            async with self._limit:
                with suppress(HiveError, OSError):
                    found[own.session.id] = await _measured(own.place, path, await self._repositories.shared_name(path))

        found: dict[str, Measurement] = {}
        async with trio.open_nursery() as nursery:
            for own in self._session_store.all("active"):
                if own.place.folder and (only is None or own.session.id in only):
                    nursery.start_soon(one, own)
        known = self.latest | found
        if (latest := {id: known[id] for id in self._session_store.active_ids() if id in known}) != self.latest:
            self.latest = latest
            self._changes.fire(Topic.MEASUREMENTS)


async def _measured(place: SessionRecord, path: Path, repository: str) -> Measurement:
    counts = await attempt(path, "rev-list", "--left-right", "--count", f"HEAD...{(await base_of(place, path)).ref}")
    rows = [
        row.split("\t", 2)
        for row in (await difference(place, path, "--numstat", "-z", "--no-renames")).split("\0")
        if row
    ]
    ahead, behind = map(int, (counts or "0 0").split())
    added, removed = (sum(int(row[column]) for row in rows if row[column] != "-") for column in (0, 1))
    return Measurement(ahead, behind, added, removed, tuple(printable(row[2]) for row in rows), repository)

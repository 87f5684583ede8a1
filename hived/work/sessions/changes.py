"""What a session has changed since its base, uncommitted and untracked files included."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import trio

from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.api.sessions import DiffSession, MeasureSessions
from hived.base.git.repository import Repository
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

    def described(self, folder: Path) -> list[str]:
        return [
            plain(name) + (" (deleted)" if not os.path.lexists(folder / name) else "")
            for name in self.tracked + self.untracked
        ]


class Measurement(NamedTuple):
    ahead: int
    behind: int
    added: int
    removed: int
    paths: tuple[str, ...]
    repository: str


async def uncommitted(place: SessionRecord, clone: Repository) -> Uncommitted:
    def is_aside(name: str, is_tracked: bool) -> bool:
        if name in place.copied:  # it may hold a secret, changed or not
            return not is_tracked or digest(clone.folder / name) == place.copied[name]
        return not is_tracked and name in place.leftovers and digest(clone.folder / name) == place.leftovers[name]

    files = await clone.status()
    aside = await trio.to_thread.run_sync(
        lambda: {name: is_tracked for name, is_tracked in files.items() if is_aside(name, is_tracked)}
    )
    own = [name for name in files if name not in aside]
    return Uncommitted([name for name in own if files[name]], [name for name in own if not files[name]], aside)


async def fork_of(place: SessionRecord, clone: Repository) -> str:
    """The last commit that it shares with its base, or else the empty tree."""
    fork = await clone.attempt("merge-base", "HEAD", (await base_of(place, clone)).ref)
    return fork or place.start or await clone.run("hash-object", "-t", "tree", "--stdin")


async def difference(place: SessionRecord, clone: Repository, *flags: str, since: str | None = None) -> str:
    files, fork = await uncommitted(place, clone), since or await fork_of(place, clone)
    nested = [name for name in files.untracked if name.endswith("/")]
    async with clone.scratch() as scratch:
        return await scratch.run(
            "diff", *_PLAIN, *flags, fork, await scratch.snapshot([*files.set_aside, *nested]), "--"
        )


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
        text = await difference(place, self._session_store.clone(place), *(["--stat=100"] if request.stat else []))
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
            clone = self._session_store.clone(own.place)
            async with self._limit:
                with suppress(HiveError, OSError):
                    found[own.session.id] = await _measured(
                        own.place, clone, await self._repositories.shared_name(clone.folder)
                    )

        found: dict[str, Measurement] = {}
        async with trio.open_nursery() as nursery:
            for own in self._session_store.all("active"):
                if own.place.folder and (only is None or own.session.id in only):
                    nursery.start_soon(one, own)
        known = self.latest | found
        if (latest := {id: known[id] for id in self._session_store.active_ids() if id in known}) != self.latest:
            self.latest = latest
            self._changes.fire(Topic.MEASUREMENTS)


async def _measured(place: SessionRecord, clone: Repository, repository: str) -> Measurement:
    counts = await clone.attempt("rev-list", "--left-right", "--count", f"HEAD...{(await base_of(place, clone)).ref}")
    rows = [
        row.split("\t", 2)
        for row in (await difference(place, clone, "--numstat", "-z", "--no-renames")).split("\0")
        if row
    ]
    ahead, behind = map(int, (counts or "0 0").split())
    added, removed = (sum(int(row[column]) for row in rows if row[column] != "-") for column in (0, 1))
    return Measurement(ahead, behind, added, removed, tuple(printable(row[2]) for row in rows), repository)

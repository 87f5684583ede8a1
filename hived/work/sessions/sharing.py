"""Noticing which files this device's sessions have changed, and putting their names into the log."""

import itertools
import shutil
import time
from contextlib import suppress
from pathlib import Path

import trio
from msgspec.structs import replace

from hive_protocol.projections.sessions import SessionEdited
from hive_protocol.registers import Write
from hived.base.git.names import git_folder
from hived.base.texts import stamp_of
from hived.core.core import Core
from hived.core.log.log import now_ms
from hived.core.runtime.changes import Topic
from hived.work.agents.monitor import AgentMonitor
from hived.work.sessions.changes import SessionChanges
from hived.work.sessions.store import LocalSession, SessionStore

SHARE_S = 60
"""The least time between two events of one session."""
BUSY_LOOK_S = 5
"""How often to look at a session whose windows show output."""
QUIET_LOOK_S = 60
"""This is how often to look at a session that may be edited from outside tmux."""
PATHS = 500
PATH_BYTES = 32 << 10


class PathSharing:
    def __init__(
        self, core: Core, session_store: SessionStore, measured: SessionChanges, monitor: AgentMonitor
    ) -> None:
        self._writer = core.writer
        self._replica = core.writer.replica
        self._configs = core.configs
        self._mask = core.writer.screen.mask
        self._session_store = session_store
        self._measured = measured
        self._monitor = monitor
        self._clones = core.changes.cached(
            [Topic.SESSIONS], lambda: {own.session.id: own for own in session_store.all("active") if own.place.folder}
        )
        self._looks: dict[str, tuple[float, int | None]] = {}
        """When each was last looked at, and a hash of what git said."""
        self._copied: dict[str, object] = {}
        """This holds the stamp of each clone's index, as it was last copied."""

    async def look(self) -> float | None:
        """One run of git tells whether a session has to be measured."""
        now_s, clones = time.time(), self._clones()
        self._looks = {id: self._looks.get(id, (now_s, None)) for id in clones}
        self._copied = {id: stamp for id, stamp in self._copied.items() if id in clones}
        for id, (looked_s, seen) in list(self._looks.items()):
            is_busy = any(pane.label == id and pane.active_at_s + 1 >= looked_s for pane in self._monitor.panes)
            if (
                abs(now_s - looked_s) >= (BUSY_LOOK_S if is_busy else QUIET_LOOK_S)
                and id not in self._session_store.busy
            ):
                said = await self._status(clones[id])
                self._looks[id] = now_s, hash(said)
                if hash(said) != seen and not (seen is None and self._is_untouched(clones[id], said or "")):
                    await self._measured.measure([id])
        return BUSY_LOOK_S if clones else None

    def _is_untouched(self, own: LocalSession, status: str) -> bool:
        """Whether a session is as it started, and nobody has been told otherwise."""
        id, lines = own.session.id, status.splitlines()
        is_as_started = f"# branch.oid {own.place.start}" in lines and all(line.startswith("#") for line in lines)
        is_known = id in self._measured.latest or self._replica.state.live(SessionEdited.table, (id, self._writer.key))
        return is_as_started and not is_known

    async def _status(self, own: LocalSession) -> str | None:
        """Git rereads the files of a fresh clone until their index is refreshed.

        Locking the real index for that could fail an agent's command, so a copy is refreshed.
        """
        clone = self._session_store.clone(own.place)
        with suppress(OSError):
            index = git_folder(clone.folder) / "index"
            env = {"GIT_INDEX_FILE": str(copy := index.with_name("hive-index"))}
            if self._copied.get(own.session.id) != (stamp := stamp_of(index)):
                await trio.to_thread.run_sync(shutil.copy2, index, copy)
                await clone.attempt("update-index", "-q", "--refresh", env=env)
                self._copied[own.session.id] = stamp
            flags = ("--porcelain=v2", "--branch", "--no-renames", "--untracked-files=all")
            return await clone.attempt("status", *flags, env=env)
        return None

    async def share(self) -> float | None:
        """A session that has ended, or whose project does not share, lists no files."""
        state, clones, waits_s = self._replica.state, self._clones(), list[float]()
        own = (key for key in state.registers(SessionEdited.table) if key[1] == self._writer.key)
        shared: dict[str, Write[SessionEdited]] = {
            key[0]: w for key in own for w in state.live(SessionEdited.table, key)[:1]
        }
        events = []
        for id in {*clones, *(id for id, write in shared.items() if write.event.paths)}:
            write = shared.get(id)
            event = await self._wanted(clones[id]) if id in clones else replace(shared[id].event, paths=())
            if event and event.paths != (write.event.paths if write else ()):
                age_s = abs(now_ms() - write.time_ms) / 1000 if write else SHARE_S
                events += [event] if age_s >= SHARE_S else []
                waits_s += [SHARE_S - age_s] if age_s < SHARE_S else []
        for event in events if not self._writer.refusal() else ():
            await self._append(event)
        return min(waits_s, default=None)

    async def _append(self, event: SessionEdited) -> None:
        await self._writer.append(lambda draft: draft.append(event))

    async def _wanted(self, own: LocalSession) -> SessionEdited | None:
        """None until it has been measured."""
        id = own.session.id
        if not (await self._configs.of(Path(own.place.project))).overlaps.share:
            return SessionEdited(id, "")
        if (found := self._measured.latest.get(id)) is None:
            return None
        paths = [self._mask(path) for path in found.paths[:PATHS]]
        sizes = itertools.accumulate(len(path.encode()) for path in paths)
        fitting = tuple(path for path, size in zip(paths, sizes, strict=True) if size <= PATH_BYTES)
        return SessionEdited(id, found.repository, fitting, own.place.source)

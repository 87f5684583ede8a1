"""Which sessions of a repository have changed the same files, on any devices."""

import json
import os
from pathlib import Path
from typing import NamedTuple

import trio

from hive_protocol.projections import sessions
from hive_protocol.projections.sessions import SessionEdited
from hived.api.sessions import Overlap
from hived.base.git.names import top_folder
from hived.core.core import Core
from hived.core.runtime.changes import Topic
from hived.policy.actions import Attempt, FileUse
from hived.policy.globs import with_home
from hived.work.sessions.changes import SessionChanges
from hived.work.sessions.store import SessionStore

SHOWN_PATHS = 50
ANCESTORS = 16
OVERLAP_TOPICS = (Topic.SESSIONS, Topic.MEASUREMENTS)


class _Edits(NamedTuple):
    id: str
    name: str
    device: bytes
    repository: str
    paths: frozenset[str]
    ancestors: set[str]
    """The sessions whose work it started from."""


class SessionOverlaps:
    def __init__(self, core: Core, session_store: SessionStore, measured: SessionChanges) -> None:
        self._replica = core.writer.replica
        self._key = core.writer.key
        self._repositories = core.repositories
        self._session_store = session_store
        self._measured = measured
        self._everyones = core.changes.cached(OVERLAP_TOPICS, self._gather)
        self._found = core.changes.cached(OVERLAP_TOPICS, dict[tuple[str, bytes], list[Overlap]])

    def of(self, id: str, device: bytes) -> list[Overlap]:
        if (own := self._everyones().get(key := (id, device))) is None:
            return []
        if key not in (found := self._found()):
            found[key] = [
                Overlap(
                    session=other.id,
                    name=other.name,
                    owner=self._replica.membership.name_of(other.device),
                    paths=sorted(common)[:SHOWN_PATHS],
                    count=len(common),
                )
                for other in self._beside(own.repository, id, own.ancestors)
                if (common := own.paths & other.paths)
            ]
        return found[key]

    def here(self) -> dict[str, list[Overlap]]:
        """The overlaps of each session of this device that has any, by its name."""
        own = (one for one in self._everyones().values() if one.device == self._key)
        return {one.name: found for one in own if (found := self.of(one.id, one.device))}

    async def advice(self, attempt: Attempt) -> list[str]:
        """The advice quotes only the agent's own path, and nothing that a peer wrote."""
        caller, cwd = attempt.caller, attempt.situation.cwd
        uses = [
            part for part in attempt.parts if isinstance(part, FileUse) and part.verb == "write" and part.is_certain
        ]
        if not uses or not caller.folder or not self._everyones():
            return []

        def locate(folder: Path) -> tuple[Path, list[Path]]:
            return top_folder(folder.resolve()), [Path(os.path.realpath(cwd / with_home(use.path))) for use in uses]

        top, paths = await trio.to_thread.run_sync(locate, caller.folder)
        place = self._session_store.by_id.get(caller.session or "")
        others = self._beside(
            await self._repositories.shared_name(top), caller.session, self._ancestors(place.source if place else "")
        )
        workers = {id for id, one in self._session_store.by_id.items() if one.base_folder == str(top)}
        return [
            f"another session of the team has also changed {json.dumps(name)}, so your changes may conflict. "
            "Keep them small, and say so in your report. The inbox tool says which session, once you have changed it."
            for name in (str(path.relative_to(top)) for path in paths if top in path.parents)
            if any(name in other.paths for other in others if other.id not in workers)
        ]

    def _beside(self, repository: str, id: str | None, ancestors: set[str]) -> list[_Edits]:
        """A session does not overlap with the one that it started from, whose changes it holds."""
        return [
            other
            for other in self._everyones().values()
            if repository
            and other.repository in self._repositories.aliases(repository)
            and other.id not in (id, *ancestors)
            and id not in other.ancestors
        ]

    def _ancestors(self, source: str) -> set[str]:
        state, found = self._replica.state, set[str]()
        while source and source not in found and len(found) < ANCESTORS:
            found.add(source)
            writes = (
                w for key in self._replica.membership.members for w in state.live(SessionEdited.table, (source, key))
            )
            source = next((write.event.source for write in writes), "")
        return found

    def _gather(self) -> dict[tuple[str, bytes], _Edits]:
        """This device's are as last measured, which is sooner than they are shared, and also if they are not."""
        state, present = self._replica.state, {member.key for member in self._replica.membership.present()}
        known = {
            key: (write.event.repository, write.event.paths, write.event.source)
            for key in state.registers(SessionEdited.table)
            for write in state.live(SessionEdited.table, key)[:1]
        }
        for id, found in self._measured.latest.items():
            if place := self._session_store.by_id.get(id):
                known[id, self._key] = found.repository, found.paths, place.source
        return {
            (id, device): _Edits(
                id, write.event.session.name, device, repository, frozenset(paths), self._ancestors(source)
            )
            for (id, device), (repository, paths, source) in sorted(known.items())
            if paths and device in present
            if (write := sessions.latest(state, id, device)) and write.event.state == "active"
        }

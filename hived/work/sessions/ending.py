"""`hive session recycle`, `delete`, `restore` and `prune`. None of them loses work.

Each step leaves a state that `repair` can finish: a rescue is one rename, the event comes next, and
the folder goes last.
"""

import logging
import shutil
from contextlib import suppress
from pathlib import Path

import trio
from msgspec.structs import replace

from hive_protocol.projections.sessions import SessionCorrupted, SessionDeleted, SessionRecycled, SessionRestored
from hived.api.caller import Caller
from hived.api.command import Outcome
from hived.api.errors import ConfirmationError, HiveError
from hived.api.sessions import (
    DeleteSession,
    ListMergedSessions,
    ListSessions,
    PruneSessions,
    RecycleSession,
    RestoreSession,
    SessionReport,
)
from hived.base.git.command import GitError
from hived.base.git.repository import Repository
from hived.base.wording import bulleted, counted, listed
from hived.core.config.projects import Configs
from hived.core.log.writer import Writer
from hived.work.agents.feature import AgentsFeature
from hived.work.sessions.bases import Fetcher, is_merged, merging_into
from hived.work.sessions.clones import Clones, damage
from hived.work.sessions.likeness import is_plain
from hived.work.sessions.listing import SessionReports
from hived.work.sessions.rules import rule_for
from hived.work.sessions.store import LocalSession, SessionStore
from hived.work.sessions.unsaved import Unsaved, unsaved
from hived.work.sessions.windows import SessionWindows
from hived.work.todos.todos import Todos

logger = logging.getLogger(__name__)

LOOK_S = 60
"""How long the remote has to say what it holds."""


class SessionRemover:
    def __init__(
        self,
        writer: Writer,
        configs: Configs,
        fetcher: Fetcher,
        session_store: SessionStore,
        clones: Clones,
        windows: SessionWindows,
        listing: SessionReports,
        agents: AgentsFeature,
        todos: Todos,
    ) -> None:
        self._todos = todos
        self._writer = writer
        self._configs = configs
        self._session_store = session_store
        self._clones = clones
        self._windows = windows
        self._listing = listing
        self._fetcher = fetcher
        self._agent_store = agents.store
        self._monitor = agents.monitor

    @RecycleSession.handler
    async def recycle(self, caller: Caller, request: RecycleSession) -> SessionReport:
        await self._listing.inspect()
        return await self.end(caller, self._session_store.mine(request.session, "active"), "recycle", request.force)

    @DeleteSession.handler
    async def delete(self, caller: Caller, request: DeleteSession) -> SessionReport:
        await self._listing.inspect()
        return await self.end(
            caller,
            self._session_store.mine(request.session, "active", "recycled", "corrupted"),
            "delete",
            request.force,
        )

    @ListMergedSessions.handler
    async def merged(self, caller: Caller, request: ListMergedSessions) -> list[str]:
        found = []
        for own in self._session_store.all("active"):
            clone = self._session_store.clone(own.place, caller)
            head = await clone.commit_of("HEAD") if own.place.folder else None
            if head and head != own.place.start and own.place.project == str(caller.project or own.place.project):
                try:
                    await self._fetcher.everything(own.place, clone)
                except GitError as error:
                    raise HiveError(
                        f"hive could not look at the remote of {own.session.name}: {error.message}", error.hint
                    ) from error
                if await is_merged(clone, head, await merging_into(own.place, clone)):
                    found.append(own.session.id)
        return found

    async def working_agents(self, id: str) -> list[str]:
        with suppress(HiveError):
            await self._monitor.look(self._windows.agents(id))
        return [record.name for record in self._windows.agents(id) if self._monitor.is_at_work(record)]

    async def require_at_rest(self, id: str) -> None:
        if working := await self.working_agents(id):
            raise HiveError(f"{working[0]} is still working", f"`hive agent wait {id}/{working[0]}` waits for it")
        if cut := [record.name for record in self._windows.agents(id) if self._monitor.was_cut_off(record)]:
            hint = f"`hive resume` lets it finish, and `hive agent close {id}/{cut[0]}` gives it up"
            raise HiveError(f"{cut[0]} was cut off in the middle of its work", hint)

    async def end(
        self, caller: Caller, own: LocalSession, verb: str, force: bool, *, has_fetched: bool = False
    ) -> SessionReport:
        session, session_store = own.session, self._session_store
        self._writer.require_writable()
        async with session_store.holding(session.id, session.name):
            work = await self.work(caller, own, earlier=Unsaved([], [], []) if has_fetched else None)
            working = await self.working_agents(session.id)
            forcing = f"run `hive session {verb} {session.id} --force`"
            if work.phrases() and not force:
                landing = f"get it onto the session's branch and run `hive session land {session.id}`, push it, or "
                saving = landing if own.state == "active" else ""
                raise HiveError(
                    f"the session {session.name} has {'; '.join(work.phrases())}",
                    f"{saving}{forcing}; `hive session restore` can undo that",
                )
            if working and not force:
                raise HiveError(
                    f"{', '.join(working)} is still working in {session.name}", f"wait for it, or {forcing}"
                )
            if (workers := session_store.workers_of(own)) and not force:
                raise HiveError(
                    f"the workers' sessions {', '.join(workers)} are to be merged into {session.name}",
                    f"merge and close each worker with `hive agent merge` and `close`, or {forcing}",
                )
            notes = [f"stopped {name}, who was working" for name in working]
            notes += ["the remote could not be reached, so hive went by what was last fetched"] if work.is_guess else []
            if self._todos.held_by(session.id) and not work.phrases() and await self._has_landed(own):
                notes += await self._todos.complete_held(session.id)
            with trio.CancelScope(shield=True):
                await self._windows.end(session.id)
                await self._agent_store.close(self._windows.agents(session.id))
                # Again, because an agent may have written until the last moment.
                notes += await self._rescue(own, work if work.phrases() else await self.work(caller, own, earlier=work))
                event = (SessionRecycled if verb == "recycle" else SessionDeleted)(session)
                await self._writer.append(lambda draft: draft.append(event))
                await session_store.vacated(session.id)
                if verb == "recycle" and await self._keep(own):
                    notes.append("its clone is reset, for the next session to use")
                else:
                    await self._clear(session.id)
        return await self._listing.one(session.id, notes)

    async def _rescue(self, own: LocalSession, work: Unsaved) -> list[str]:
        """Move a clone aside, if it holds anything that exists nowhere else. Returns notes."""
        if not work.phrases() and not work.extras:
            return []
        id, clone = own.session.id, self._session_store.clone(own.place)
        if not work.phrases():
            await self._clones.drop_what_tools_made(clone)
        await self._clones.move(own.session, own.place.url, clone.folder, self._session_store.rescue(id))
        what = "its work is saved" if work.phrases() else f"a rescue copy keeps {listed(work.extras)}"
        return [f"{what}: `hive session restore {id}` brings it back"]

    async def work(self, caller: Caller, own: LocalSession, earlier: Unsaved | None = None) -> Unsaved:
        """After an earlier look, the remote is not asked again."""

        async def look() -> bool:
            if earlier:
                return not earlier.is_guess
            with trio.move_on_after(LOOK_S), suppress(GitError):
                await self._fetcher.everything(own.place, clone)
                return True
            return False

        path, clone = self._session_store.path(own.place), self._session_store.clone(own.place, caller)
        if not own.place.folder or not path.exists() or (own.state == "recycled" and not own.place.is_spare):
            return Unsaved([], [], [])
        try:
            if reason := damage(path):
                raise GitError(reason)
            return await unsaved(own.session, own.place, clone, look)
        except GitError:
            if own.state == "active":
                broken = SessionCorrupted(own.session, "its repository is broken")
                await self._writer.append(lambda draft: draft.append(broken))
            return Unsaved([], [], [], is_broken=True)

    async def _has_landed(self, own: LocalSession) -> bool:
        """Whether it has work of its own, and its base has that too. `work` has just fetched, if there are commits."""
        if not own.place.folder or own.state != "active":
            return False
        clone = self._session_store.clone(own.place)
        moves = (await clone.attempt("reflog", "--format=%gs") or "").splitlines()
        has_work = any(move.startswith(("commit", "cherry-pick", "revert")) for move in moves)
        return has_work and await is_merged(clone, "HEAD", await merging_into(own.place, clone))

    async def _keep(self, own: LocalSession) -> bool:
        """Make a spare of a full clone, if the rule has room for one."""
        session_store, id, place = self._session_store, own.session.id, own.place
        limit = (await rule_for(await self._configs.of(Path(place.project)), place.url)).max_recycled or 0
        spares = [
            other
            for other in session_store.by_id.values()
            if session_store.is_reusable(other) and other.url == place.url
        ]
        if (
            own.session.strategy != "full"
            or not session_store.is_reusable(replace(place, is_spare=True))
            or len(spares) >= limit
        ):
            return False
        try:
            path = session_store.path(place)
            if not await is_plain(Repository(path if path.exists() else session_store.rescue(id))):
                return False
            if not path.exists():
                await trio.to_thread.run_sync(shutil.copytree, session_store.rescue(id) / ".git", path / ".git", True)
            await self._clones.reset(clone := session_store.clone(place))
            head = await clone.commit_of("HEAD")
        except (HiveError, OSError) as error:
            logger.warning("could not reset %s: %s", place.folder, error)
            return False
        async with session_store.reserving():
            if (
                sum(
                    session_store.is_reusable(other) and other.url == place.url
                    for other in session_store.by_id.values()
                )
                >= limit
            ):
                return False
            await session_store.put({id: replace(place, is_spare=True, copied={}, leftovers={}, start=head or "")})
        return True

    async def _clear(self, id: str) -> None:
        """Remove a session's folder. Its record stays for as long as a rescue needs it."""
        if place := self._session_store.by_id.get(id):
            is_rescued = self._session_store.rescue(id).exists()
            if place.folder:
                await self._clones.remove(
                    self._session_store.path(place), place.url, None if is_rescued else place.branch
                )
            await self._session_store.put({id: replace(place, folder=None, is_spare=False) if is_rescued else None})

    @RestoreSession.handler
    async def restore(self, caller: Caller, request: RestoreSession) -> SessionReport:
        session_store, rescued = self._session_store, self.rescued()
        found = [own for own in rescued if request.session in (own.session.id, own.session.name, own.place.slug)]
        if not found:
            names = ", ".join(f"{own.session.name} ({own.session.id})" for own in rescued)
            raise HiveError(f"there is no rescue copy of {request.session}", f"there are: {names or 'none'}")
        own = found[-1]
        id, name = own.session.id, own.session.name
        self._writer.require_writable()
        is_taken = any(other.session.name == name for other in session_store.all("active", "corrupted"))
        restored = replace(own.session, name=f"{name[:80]}-{id}") if is_taken else own.session
        async with session_store.holding(id, restored.name):
            with trio.CancelScope(shield=True):
                await self._clear(id)
                async with session_store.reserving():
                    folder, slug = session_store.new_folder(own.place.slug), session_store.free_slug(id, restored.name)
                    await session_store.put(
                        {
                            id: replace(
                                own.place, folder=folder, slug=slug, port=session_store.free_port(), is_spare=False
                            )
                        }
                    )
                await self._writer.append(lambda draft: draft.append(SessionRestored(restored)))
                await self._clones.move(
                    restored, own.place.url, session_store.rescue(id), session_store.path(session_store.by_id[id])
                )
        path = session_store.path(session_store.by_id[id])
        await self._listing.inspect()
        return await self._listing.one(
            id, [f"its files are in {path}" if damage(path) else f"`hive session attach {id}` opens it"]
        )

    @PruneSessions.handler
    async def prune(self, caller: Caller, request: PruneSessions) -> Outcome:
        await self._listing.inspect()
        doomed = self.rescued() if request.rescues else []
        if doomed and not request.yes:
            names = [f"{own.session.name} ({own.session.id})" for own in doomed]
            preview = f"The only copy of the work in these would be deleted:\n{bulleted(names)}"
            raise ConfirmationError("deleting rescue copies needs confirmation", preview=preview)
        for own in doomed:
            await self._clones.remove(self._session_store.rescue(own.session.id), own.place.url, own.place.branch)
            if own.state == "deleted":
                await self._clear(own.session.id)
        notes, deleted = [], 0
        for session in await self._listing.list_sessions(caller, ListSessions(fresh=False)):
            if session["mine"] and session["state"] != "active":
                try:
                    await self.delete(caller, DeleteSession(session=session["id"]))
                    deleted += 1
                except HiveError as error:
                    notes.append(error.sentence())
        kept = (
            [f"{counted(len(self.rescued()), 'rescued session')} kept; --rescues deletes them"]
            if self.rescued()
            else []
        )
        return Outcome(changed=bool(deleted or doomed), notes=[f"deleted {counted(deleted, 'session')}", *notes, *kept])

    def rescued(self) -> list[LocalSession]:
        ended = self._session_store.all("recycled", "deleted")
        return [own for own in ended if self._session_store.rescue(own.session.id).exists()]

    async def repair(self) -> None:
        """Finish or undo whatever a crash cut short."""
        for id, place in list(self._session_store.by_id.items()):
            own, path, rescue = (
                self._session_store.own(id),
                self._session_store.path(place),
                self._session_store.rescue(id),
            )
            try:
                if own is None and place.is_whole:
                    continue  # the log is behind, as after a restore; the folder may hold work
                if own is None:
                    await self._windows.end(id)
                    await self._clear(id)
                elif own.state in ("active", "corrupted"):
                    if rescue.exists() and not path.exists():
                        await self._clones.move(own.session, place.url, rescue, path)
                elif place.folder and not (place.is_spare and own.state == "recycled"):
                    await self._clear(id)
            except (HiveError, OSError) as error:
                logger.warning("could not repair the session %s: %s", id, error)

"""The end of a landing, whether it went well, failed, was interrupted, or died with the daemon."""

import logging
from pathlib import Path

import trio
from msgspec.structs import replace

from hive_protocol.draft import Draft
from hive_protocol.projections.todos import Holder, TodoCreated, TodoUpdated
from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.base.git.names import common_folder, git_folder
from hived.base.git.repository import Repository
from hived.core.core import Core
from hived.work.landing import aside
from hived.work.landing.checking import LandingChecks
from hived.work.landing.journal import Arrival, Checking, Handing, PendingLanding
from hived.work.landing.publishing import has_arrived
from hived.work.sessions.feature import SessionsFeature
from hived.work.sessions.ignored import stamped
from hived.work.todos.feature import TodosFeature

logger = logging.getLogger(__name__)

RETRY_S = 15


class Finisher:
    def __init__(self, core: Core, sessions: SessionsFeature, todos: TodosFeature, checks: LandingChecks) -> None:
        self.pending = core.device.private.table("landings", PendingLanding)
        self._writer = core.writer
        self._processes = core.device.processes
        self._store = sessions.store
        self._remover = sessions.remover
        self._todos = todos
        self._checks = checks
        self._undone = trio.Event()

    async def note(self, id: str, **fields: object) -> None:
        await self.pending.update(id, lambda now: replace(now, **fields))

    async def tidy(self, id: str, clone: Repository) -> None:
        """Put a clone back on its branch, without what the checks did, and with the files that were set aside."""
        pending, git = self.pending[id], clone.with_settings([("core.hooksPath", "/dev/null")])
        if pending.checking:
            await self._undo_checks(id, git, pending.checking)
        if pending.is_committed:
            if (git_folder(git.folder) / "rebase-merge").exists() or (git_folder(git.folder) / "rebase-apply").exists():
                await git.attempt("rebase", "--quit")
            start = pending.checking.head if pending.checking else f"refs/heads/{pending.branch}"
            await git.run("checkout", "--quiet", "--force", "--no-track", "-B", pending.branch, start, "--")
            # From here on the clone holds uncommitted files again, which a second forced checkout would lose.
            await self.note(id, is_committed=False, checking=None)
        await trio.to_thread.run_sync(aside.put_back, git.folder)

    async def _undo_checks(self, id: str, git: Repository, before: Checking) -> None:
        files, place = await git.status(), self._store.by_id[id]
        if any(files.values()) and (
            patch := await git.run("diff", "--binary", "--no-color", "--no-ext-diff", before.head, "--")
        ):
            await self._checks.keep_patch(place.slug, patch)
        await self._store.note_leftovers(id, [name for name in files.keys() - before.untracked if not files[name]])
        if made := await stamped(git, set(before.ignored) - place.check_made.keys()):
            await self._store.update(id, check_made=place.check_made | made)

    async def record(self, id: str, clone: Repository, arrival: Arrival) -> list[str]:
        """Put an arrival into the log, once. Returns notes."""
        name = own.session.name if (own := self._store.own(id)) else id

        def write(draft: Draft) -> None:
            if (landed := arrival.landed) and not draft.live(landed.table, landed.key(draft.author)):
                draft.append(landed)
            if arrival.handing:
                self.hand_over(draft, name, arrival.handing)

        await self._writer.append(write)
        checks = arrival.landed.checks if arrival.landed else ()
        notes = await self._todos.todos.complete_held(id, arrival.commit, checks) if arrival.completes_todos else []
        if len(set((await clone.run("rev-parse", "HEAD^{tree}", f"{arrival.commit}^{{tree}}")).split())) == 1:
            await clone.run("update-ref", "HEAD", arrival.commit)  # After a squash, the branch still had its own.
        if arrival.landed and not arrival.landed.for_review:
            await self._store.update(id, base_tip=arrival.commit, landing_fault="", upstream=None)
        return notes

    def hand_over(self, draft: Draft, name: str, handing: Handing) -> None:
        handed = handing.event
        if (todo := self._todos.board().pending(draft, handed.todo)) is None:
            draft.append(TodoCreated(handed.todo, f"Continue {name}", handing.project))
        elif todo.handoff and todo.handoff.event.commit == handed.commit and todo.text("assignee") == handing.member:
            return
        else:
            self._todos.claims.free(draft, todo, todo.claims[0].event.holder if todo.claims else Holder())
            draft.append(TodoUpdated(todo.id, "status", "open"))
        draft.append(TodoUpdated(handed.todo, "assignee", handing.member))
        draft.append(replace(handed))

    async def recycle(self, caller: Caller, id: str) -> list[str]:
        """Recycle a session whose work has landed, unless it still holds something. Returns notes."""
        own = self._store.mine(id, "active")
        try:
            return (await self._remover.end(caller, own, "recycle", force=False, has_fetched=True))["notes"]
        except HiveError as error:
            return [f"it is not recycled, because {error.sentence()}"]

    async def settle(self, id: str, clone: Repository) -> Arrival | None:
        """Finish or undo what an earlier landing left. Returns its arrival, if that had happened."""
        if (pending := self.pending.get(id)) is None:
            return None
        await self.tidy(id, clone)
        arrival = pending.arrival
        if arrival and await has_arrived(self._processes, clone, arrival.commit, arrival.destination):
            await self.record(id, clone, arrival)
            return arrival
        await self.pending.put({id: None})
        return None

    async def undo_after_crash(self) -> None:
        """This needs no network, so it is done before any command can look at a clone."""
        for id in list(self.pending):
            try:
                if (own := self._store.own(id)) is None or own.state != "active":
                    await self.pending.put({id: None})
                    continue
                _remove_locks(self._store.path(own.place), self.pending[id].branch)
                await self.tidy(id, self._store.clone(own.place))
            except (HiveError, OSError) as error:
                logger.warning("could not undo the landing of %s: %s", id, error)
        self._undone.set()

    async def finish_after_crash(self) -> float | None:
        """Asking the remote may need a terminal's credentials, so this is tried again until it works."""
        await self._undone.wait()
        for id in list(self.pending):
            if id in self._store.busy or id not in self.pending:
                continue
            try:
                if (own := self._store.own(id)) and own.state == "active":
                    async with self._store.holding(id, own.session.name):
                        arrival = await self.settle(id, self._store.clone(own.place))
                    if arrival and arrival.recycles:
                        await self.recycle(Caller(Path(own.place.project)), id)
                await self.pending.put({id: None})
            except (HiveError, OSError) as error:
                logger.warning("could not finish the landing of %s yet: %s", id, error)
        return RETRY_S if self.pending else None


def _remove_locks(clone: Path, branch: str) -> None:
    """Remove the lock files that a killed git left behind."""
    for lock in (*git_folder(clone).glob("*.lock"), common_folder(clone) / f"refs/heads/{branch}.lock"):
        lock.unlink(missing_ok=True)

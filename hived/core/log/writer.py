"""The one task that changes the log.

Commands queue up while a write is on its way to the disk, and then share the next commit and its
fsync. Commits from peers take their turn in the same queue, so each step sees a settled replica.

After a failed write the log is read-only, and the writer keeps trying to reopen it. Activity waits in memory.
"""

import logging
import sqlite3
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import trio

from hive_protocol.commit import Class, Commit
from hive_protocol.draft import Draft
from hive_protocol.errors import CommitFullError, InvalidEventError, MalformedError
from hive_protocol.events import Event
from hive_protocol.keys import Identity
from hive_protocol.projections import ACTIVITY
from hive_protocol.replica import Batch
from hived.api.errors import HiveError
from hived.core.device.device import Device
from hived.core.log import snapshots
from hived.core.log.activity import WaitingActivity
from hived.core.log.log import Log, Pending, now_ms
from hived.core.log.memory import LogMemory
from hived.core.log.notices import notices_for
from hived.core.log.screening import SecretScreen
from hived.core.log.standing import refusal_to_write
from hived.core.log.store import DamagedError
from hived.core.log.topics import fired_by
from hived.core.runtime.broadcast import Broadcast
from hived.core.runtime.changes import Topic
from hived.core.runtime.pacing import paced

T = TypeVar("T")
logger = logging.getLogger(__name__)

QUEUE_JOBS = 4096
RETRY_S = 0.5
QUICK_WRITE_S = 0.005
QUICK_WRITES = 3
"""A disk is taken to be quick after this many quick writes in a row."""
SMALL_BYTES = 4096
HISTORY_EVENTS = 512
"""A batch of this size from a peer is taken for a page of history, which others will follow."""
SNAPSHOT_EVENTS = 20_000
SNAPSHOT_COMMITS = 2_000
SNAPSHOT_GAP_S = 5.0


@dataclass(slots=True)
class _Job:
    done: trio.Event = field(default_factory=trio.Event, init=False)
    result: Any = field(default=None, init=False)
    error: Exception | None = field(default=None, init=False)


@dataclass(slots=True)
class _Append(_Job):
    command: Callable[[Draft], Any]
    class_: Class
    signer: Identity
    activity: Sequence[Event] = ()
    """What `command` appends, if nobody waits for it."""


@dataclass(slots=True)
class _Accept(_Job):
    commits: Sequence[Commit]
    source: object


class Writer:
    def __init__(self, log: Log, device: Device) -> None:
        self.log = log
        self.replica = log.replica
        self._database = log.store
        self.key = device.identity.key
        self.commits = Broadcast[[Sequence[Commit], object]]()
        """Tells of new commits once they are durable, and of the source that they were accepted from."""
        self.unshared = Broadcast[[Event]]()
        """Tells of activity that is kept out of the log, because many machines hold this key."""
        self.failure = "the disk is full" if log.store.lacks_room else None
        """Why nothing can be stored for now."""
        self.memory = LogMemory(log.replica, device)
        self._debts: list[Callable[[], Awaitable[None]]] = []
        self.screen = SecretScreen(device)
        self._identity = device.identity
        self._settings = device.settings
        self._changes = device.changes
        self._failed: tuple[Pending, object] | None = None
        """The batch whose write failed, with its source. It may be on the disk all the same."""
        self._needs_check = False
        self._quick_writes = 0
        self._is_stepping = False
        self._has_ended = False
        self._jobs: deque[_Append | _Accept] = deque()
        self._activity = WaitingActivity()
        self._work = trio.Event()
        self._changed = trio.Event()
        self._revealing = False
        self._snapshot_commits = self.replica.graph.commits
        self._next_snapshot_s = 0.0

    async def append(
        self, command: Callable[[Draft], T], class_: Class = Class.STATE, signer: Identity | None = None
    ) -> T:
        """Run a command against the state, and return once what it appended is durable.

        The command may be run twice, so it must do nothing but read and append.
        """
        result: T = await self._submit(_Append(command, class_, signer or self._identity))
        return result

    def rehearse(self, command: Callable[[Draft], T]) -> T:
        """Raise what `append` would, and append nothing: for a command with an outside effect to come."""
        self.require_writable()
        (draft := self.replica.draft(self.key)).screen = self.screen
        return draft.run(command)

    def require_writable(self) -> None:
        if refusal := self.refusal():
            raise refusal

    async def accept(self, commits: Sequence[Commit], source: object = None) -> int:
        """Store what can be stored of others' commits, and return how many that was."""
        added: int = await self._submit(_Accept(commits, source))
        return added

    def note(self, event: Event) -> None:
        """Record activity within a second, without waiting for the disk."""
        if self.is_shared:
            self.unshared.send(self.screen(event))
        else:
            self._activity.note(event)

    @property
    def is_shared(self) -> bool:
        return self.replica.membership.is_shared(self.key)

    @contextmanager
    def owing(self, pay: Callable[[], Awaitable[None]]) -> Iterator[None]:
        """Name what writes activity that is otherwise gathered for a long time."""
        self._debts.append(pay)
        try:
            yield
        finally:
            self._debts.remove(pay)

    async def settle_debts(self) -> None:
        """Have all of that written now, since a person asks."""
        for pay in list(self._debts):
            await pay()
        await self.flush_activity()

    async def flush_activity(self) -> None:
        """Return once the activity noted so far is durable, unless the log is read-only."""
        if (self._activity or not self.is_idle()) and not (self.failure or self.memory.lost_tips):
            self._queue_activity()
            await self.accept([])

    def is_idle(self) -> bool:
        return not self._jobs and not self._is_stepping

    async def writable(self) -> None:
        while self.failure or self.memory.lost_tips:
            await self._changed.wait()

    async def changed(self, since: int) -> None:
        """Wait until the log has grown past a position."""
        while self.log.position <= since:
            await self._changed.wait()

    async def settled(self) -> None:
        """Wait until no batch is half folded, so that state and graph agree."""
        while self._revealing:
            await self._changed.wait()

    @property
    def is_removed(self) -> bool:
        """Whether this device was removed: by its own log, by a peer's proof, or along with its inviter."""
        membership = self.replica.membership
        member = membership.members.get(self.key)
        return bool(self._settings.value.dismissal or (member.removal if member else self.key in membership.storable))

    def require_admin(self, doing: str, key: bytes | None = None) -> None:
        key, membership = key or self.key, self.replica.membership
        if refusal := self.refusal(key):
            raise refusal
        if membership.role(key) != "admin":
            admins = ", ".join(member.name for member in membership.present() if member.role == "admin")
            raise HiveError(f"only an admin can {doing}", f"ask one of: {admins or 'the recovery key'}")

    def refusal(self, key: bytes | None = None, class_: Class = Class.STATE) -> HiveError | None:
        """Why a key, by default this device's, cannot append now."""
        key = key or self.key
        if self.failure:
            return HiveError(
                f"the log is read-only, because a write failed: {self.failure}",
                "free some disk space, or check the disk, and hive resumes by itself",
            )
        if self.memory.lost_tips and key == self.key:
            return self.loss()
        dismissal = self._settings.value.dismissal if key == self.key else None
        return refusal_to_write(self.replica.membership, key, class_, dismissal.reason if dismissal else None)

    def loss(self) -> HiveError | None:
        """What to say while the log lacks commits that it once had, and that matter."""
        if not (self.memory.lost_tips or self.memory.lost_restrictions):
            return None
        return HiveError(
            "this device's log was damaged or deleted, and has not been fetched again yet",
            "run `hive sync` or `hive restore FILE`; if nobody has what is lost, `hive approve log` goes on without it",
        )

    async def accept_loss(self, *, of_restrictions: bool) -> None:
        await self.memory.accept_loss(of_restrictions=of_restrictions)
        self._tell_of_recovery()

    def _tell_of_recovery(self) -> None:
        for topic in (Topic.POLICY, Topic.WARNINGS, Topic.APPROVALS):
            self._changes.fire(topic)
        self._wake()

    async def run(self) -> None:
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._batch_activity)
                nursery.start_soon(self._recover)
                while True:
                    await self._work.wait()
                    self._work = trio.Event()
                    while self._jobs:
                        await self._step()
        except* trio.Cancelled:
            with trio.CancelScope(shield=True):
                await self._wind_up()
            raise
        finally:
            self._has_ended = True
            self._refuse_queued()

    async def _wind_up(self) -> None:
        self._refuse_queued()
        self._queue_activity()
        while self._jobs:
            await self._step()
        if self.log.position > self.log.snapshot_position:
            await self._snapshot()
        with suppress(HiveError):
            await self.memory.save()

    def _refuse_queued(self) -> None:
        while self._jobs:
            self._fail(job := self._jobs.popleft(), HiveError("the daemon is stopping", "try again"))
            job.done.set()

    def _fail(self, job: _Job, error: Exception) -> None:
        job.error = job.error or error
        if isinstance(job, _Append) and job.activity and (self.failure or not self.refusal(class_=Class.ACTIVITY)):
            self._activity.put_back(job.activity)

    async def _submit(self, job: _Append | _Accept) -> Any:
        if self._has_ended:
            raise HiveError("the daemon is stopping", "try again")
        if len(self._jobs) >= QUEUE_JOBS:
            raise HiveError("too many writes are waiting", "try again in a moment")
        self._jobs.append(job)
        self._work.set()
        await job.done.wait()
        if job.error:
            raise job.error
        return job.result

    async def _batch_activity(self) -> None:
        while True:
            await self._activity.due()
            await self.writable()
            self._queue_activity()
            self._work.set()

    def _queue_activity(self) -> None:
        def appending(events: list[Event]) -> _Append:
            return _Append(lambda draft: [draft.append(e) for e in events], Class.ACTIVITY, self._identity, events)

        self._jobs.extend(map(appending, self._activity.take()))

    async def _step(self) -> None:
        first = self._jobs[0]
        jobs: list[_Job] = []
        self._is_stepping = True
        # Once a batch is on the disk, the replica has to follow it, cancelled or not.
        with trio.CancelScope(shield=True):
            try:
                if isinstance(first, _Accept):
                    jobs.append(self._jobs.popleft())
                    batch = self.replica.stage(first.commits)
                    first.result = len(batch.stored)
                    await self._store(batch, first.source)
                else:
                    draft = self._gather(first, jobs)
                    if draft.events:
                        commit = self.replica.seal(draft, first.signer, now_ms())
                        await self._store(self.replica.stage([commit]), None)
            except (HiveError, MalformedError, sqlite3.Error) as error:
                for job in jobs:
                    self._fail(job, error)
            for job in jobs:
                job.done.set()
        self._is_stepping = False
        due = self.log.position - self.log.snapshot_position >= SNAPSHOT_EVENTS
        due = due or self.replica.graph.commits - self._snapshot_commits >= SNAPSHOT_COMMITS
        if due and trio.current_time() >= self._next_snapshot_s:
            self._next_snapshot_s = trio.current_time() + SNAPSHOT_GAP_S
            await self._snapshot()

    def _gather(self, first: _Append, jobs: list[_Job]) -> Draft:
        """Run the queued commands that can share the first one's commit."""
        draft = self.replica.draft(first.signer.key, first.class_)
        draft.screen = self.screen
        refusal = self.refusal(first.signer.key, first.class_)
        while self._jobs:
            job = self._jobs[0]
            if not isinstance(job, _Append) or (job.class_, job.signer) != (first.class_, first.signer):
                break
            try:
                if refusal:
                    raise refusal
                job.result = draft.run(job.command)
            except CommitFullError:
                break
            except InvalidEventError as error:
                job.error = HiveError(str(error), "shorten it; docs/limits.md lists the limits")
                self._activity.drop(job.activity)
            except Exception as error:  # it belongs to whoever submitted the command
                job.error = error
                if self.failure:
                    self._activity.put_back(job.activity)
                else:
                    self._activity.drop(job.activity)
            jobs.append(self._jobs.popleft())
            if job.class_ is Class.MEMBERSHIP:
                break  # a draft does not show pending membership, so these go one by one
        return draft

    async def _store(self, batch: Batch, source: object) -> None:
        if not batch.stored:
            return
        if self.failure and (refusal := self.refusal()):
            raise refusal
        pending = self.log.number(batch, await paced(notices_for(self.replica, batch)))
        try:
            await self._write(pending)
        except (sqlite3.Error, DamagedError) as error:
            self.failure, self._failed = str(error), (pending, source)
            self._needs_check = getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_FULL
            logger.error("the log is read-only, because a write failed: %s", error)
            self._changes.fire(Topic.WARNINGS)
            raise self.refusal() or error from error
        await self._reveal(pending, source)

    async def _write(self, pending: Pending) -> None:
        """The way to a thread and back costs more than a quick disk does, so one small commit is then written here."""

        def write() -> None:
            began_s = time.monotonic()
            self._database.append(pending.rows, pending.notices)
            if is_small:
                self._quick_writes = self._quick_writes + 1 if time.monotonic() - began_s < QUICK_WRITE_S else 0

        first = pending.rows[0].commit
        is_small = len(pending.rows) == 1 and first.packed.size < SMALL_BYTES and first.header.class_ is Class.STATE
        if is_small and self._quick_writes >= QUICK_WRITES:
            write()
        else:
            await trio.to_thread.run_sync(write)

    async def _reveal(self, pending: Pending, source: object) -> None:
        before = self.replica.state
        if source and pending.end - self.log.position >= HISTORY_EVENTS:
            self._changes.note_history()
        commits = [stored.commit for stored in pending.batch.stored]
        fired = await paced(map(fired_by, commits))
        self._revealing = True
        await paced(self.log.reveal(pending))
        self._revealing = False
        if self.memory.follow(before):
            self._tell_of_recovery()
        self._wake()
        for topic, subject in set[tuple[Topic, str | None]]().union(*fired):
            self._changes.fire(topic, subject)
        self.commits.send(commits, source)

    def _wake(self) -> None:
        self._changed.set()
        self._changed = trio.Event()

    async def _recover(self) -> None:
        """No step stores anything while `failure` is set, so this has the database to itself."""
        while True:
            while not self.failure:
                await self._changes.after(self._changes.version([Topic.WARNINGS]), [Topic.WARNINGS])
            await trio.sleep(RETRY_S)
            try:
                await trio.to_thread.run_sync(lambda: self._database.reopen(check=self._needs_check))
            except (OSError, sqlite3.Error):
                continue
            with trio.CancelScope(shield=True):
                failed, self._failed = self._failed, None
                if failed and self._database.last_position() == failed[0].end:
                    self._activity.forget(_activity_in(failed[0].batch, self.key))
                    await self._reveal(*failed)
            if self._database.last_position() != self.log.position:
                raise DamagedError("it has lost commits that were stored")
            logger.info("the log takes writes again")
            self.failure = None
            self._changes.fire(Topic.WARNINGS)
            self._activity.retry()
            self._wake()

    async def _snapshot(self) -> None:
        self.log.snapshot_position = self.log.position
        self._snapshot_commits = self.replica.graph.commits
        if self.log.snapshot_path and not self.failure:
            try:
                await trio.to_thread.run_sync(snapshots.save, self.log.snapshot_path, self.log.encode_snapshot())
            except OSError as error:
                logger.warning("could not save a snapshot: %s", error)


def _activity_in(batch: Batch, author: bytes) -> Iterator[Event]:
    for stored in batch.stored:
        if (header := stored.commit.header).class_ is Class.ACTIVITY and header.author == author:
            yield from ACTIVITY.read(stored.commit.records)

"""Keeping this device and the mailbox level. A round fetches, reads the letters, and pushes if that is due."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import trio

from hive_protocol import limits
from hive_protocol.commit import Class, Commit
from hive_protocol.draft import Draft
from hive_protocol.mailbox.writing import Outgoing
from hive_protocol.projections import policy
from hive_protocol.projections.mailbox import Mailbox
from hived.api.errors import HiveError, from_os
from hived.core.core import Core
from hived.core.log.log import now_ms
from hived.core.runtime.changes import Topic
from hived.team.mailbox.carrier import Carrier, ReadBundle
from hived.team.mailbox.choice import MailboxChoice
from hived.team.mailbox.letters import Letters
from hived.team.mailbox.objects import Objects
from hived.team.mailbox.remote import Access
from hived.team.mailbox.schedule import Schedule, Urgency

TIDY_BUNDLES = 200


class Rounds:
    def __init__(self, core: Core, choice: MailboxChoice, letters: Letters) -> None:
        self.schedule = Schedule()
        self.problem: HiveError | None = None
        self.fetched_ms: int | None = None
        self.awaits_approval = False
        self.unread = 0
        """How many bundles wait for commits that are in no ref."""
        self.news_ms: dict[bytes, int] = {}
        """When each device last published."""
        self._core = core
        self._writer = core.writer
        self._replica = core.writer.replica
        self._changes = core.changes
        self._tasks = core.tasks
        self._choice = choice
        self._letters = letters
        self._objects = Objects(core.device.folder.path / "mailbox.git")
        self._read = core.device.private.table("mailbox bundles", ReadBundle)
        self._carrier: Carrier | None = None
        self._push_problem: HiveError | None = None
        self._examined = ""
        """This is the failure for which the private repository was last checked."""
        self._seen: set[str] = set()
        """The bundles that have come since the private repository was last tidied."""
        self._lock = trio.StrictFIFOLock()

    async def run(self) -> None:
        with self._writer.commits.listening(self._on_commits):
            while True:
                await self.schedule.wait()
                with suppress(HiveError):
                    await self.round()
                async with self._lock:
                    await self._tidy()

    async def look_again(self) -> None:
        """The choice of mailbox has changed, or a terminal may have brought the credentials that were missing."""
        if self._choice.is_outdated() or self.problem or self._is_elsewhere():
            self.schedule.look_now()

    def _is_elsewhere(self) -> bool:
        return self._choice.using != (self._carrier and self._carrier.mailbox)

    def _on_commits(self, commits: Sequence[Commit], source: object) -> None:
        if self._carrier and not isinstance(source, Carrier):
            self.schedule.expect(min(map(self._urgency, commits)), self._teammates())
            own = (one for one in commits if one.header.author == self._writer.key and one.header.class_ is Class.STATE)
            if any(map(_awaits_answer, (record for commit in own for record in commit.records))):
                self.schedule.hurry()

    def _is_awaited(self, commit: Commit) -> bool:
        """Whether a person waits for it, as for a request, a grant, a freeze or the word that a device stopped."""
        if commit.header.class_ is Class.STATE:
            return any(_awaits_answer(one) or str(one["kind"]).startswith("grant.") for one in commit.records)
        is_report = commit.header.author == self._writer.key and b"device.reported" in (commit.packed.body or b"")
        return is_report and any(policy.is_freeze(write.event.name) for write in policy.in_force(self._replica.state))

    def _urgency(self, commit: Commit) -> Urgency:
        if self._is_awaited(commit):
            return Urgency.MEMBERSHIP
        if commit.header.class_ is Class.ACTIVITY:
            is_news = any(kind in (commit.packed.body or b"") for kind in (b"trial.counted", b"device.reported"))
            return Urgency.RELAYED if is_news and commit.header.author == self._writer.key else Urgency.ACTIVITY
        if commit.header.author not in (self._writer.key, self._replica.membership.recovery_key):
            return Urgency.RELAYED
        return Urgency.MEMBERSHIP if commit.header.class_ is Class.MEMBERSHIP else Urgency.STATE

    def _teammates(self) -> int:
        return len(self._replica.membership.present()) - 1

    def unsent(self) -> int:
        """How many of this device's commits the mailbox lacks."""
        missing = (
            self._carrier.outgoing({}).missing
            if self._carrier and self.fetched_ms and not self._writer.is_shared
            else []
        )
        return sum(span.until - span.after for span in missing)

    async def round(self, *, at_once: bool = False) -> None:
        """Raises what went wrong, which is also `problem` until a round goes well."""
        async with self._lock:
            await self._round(at_once=at_once)

    async def announce(self, move: Callable[[Draft], bool]) -> tuple[bool, bool]:
        """Append a move to another mailbox. Returns what `move` did, and whether the old one was told of it.

        No other round comes between the two, since any round ends by following the move.
        """
        async with self._lock:
            changed = await self._writer.append(move)
            try:
                await self._round(at_once=True)
            except HiveError:
                return changed, False
            return changed, True

    async def _round(self, *, at_once: bool) -> None:
        try:
            await self._exchange(at_once=at_once)
        except HiveError as error:
            if error.message == self._examined or not await self._objects.is_damaged():
                self._examined = error.message
                raise
            await self._objects.renew()
            self._carrier, self._examined = None, error.message
            await self._exchange(at_once=at_once)
        else:
            self._examined = ""
        finally:
            if self._choice.is_outdated():
                await self._choice.follow()
                self.schedule.look_now()

    def start(self, *, at_once: bool) -> trio.Event:
        """Begin a round, which goes on if the caller stops waiting, since git cannot resume a transfer."""

        async def run() -> None:
            try:
                with suppress(HiveError):
                    await self.round(at_once=at_once)
                if self._is_elsewhere():
                    with suppress(HiveError):
                        await self.round(at_once=at_once)
            finally:
                done.set()

        done = trio.Event()
        self._tasks.start_job("sync through the mailbox", run)
        return done

    async def at_request(self, *, at_once: bool) -> bool:
        """Whether a round went well."""
        if not self._choice.using and not self._choice.is_outdated():
            return True
        await self.start(at_once=at_once).wait()
        return self.problem is None

    async def try_out(self, mailbox: Mailbox, access: Access, *, fill: bool) -> None:
        """Read a mailbox that is not in use here, and perhaps fill it, before the team is told to use it."""
        async with self._lock:
            carrier = await self._visit(mailbox, access)
            if fill:
                await carrier.publish(access, self._letters.outgoing())

    async def _visit(self, mailbox: Mailbox, access: Access) -> Carrier:
        await (carrier := Carrier(self._core, mailbox, self._objects, self._read)).fetch(access)
        return carrier

    async def _exchange(self, *, at_once: bool) -> None:
        mailbox = self._choice.using
        access = await self._choice.access(mailbox) if mailbox else None
        self.awaits_approval = bool(mailbox and not access)
        if not mailbox or not access:
            self._carrier, self.fetched_ms = None, None
            self._report(None, {})
            self.schedule.rest()
            return
        if not self._carrier or self._carrier.mailbox != mailbox:
            self._carrier = Carrier(self._core, mailbox, self._objects, self._read)
            self.fetched_ms, self._push_problem = None, None
        carrier, step = self._carrier, "fetch"
        try:
            await self._fetch(carrier, access)
            at_once |= await self._letters.read(carrier.survey)
            step = "push"
            # Those who read only this mailbox have to hear that the team has left it.
            await self._push(carrier, access, at_once=at_once or self._choice.is_outdated())
        except (HiveError, OSError) as error:
            problem = error if isinstance(error, HiveError) else from_os(error)
            self._push_problem = problem if step == "push" else self._push_problem
            self.schedule.failed(step)
            self._choice.look_again()
            self._report(problem, self._published(carrier))
            raise problem from None
        self._report(self._push_problem, self._published(carrier))

    async def _fetch(self, carrier: Carrier, access: Access) -> None:
        await carrier.fetch(access)
        if not self._choice.has_read(others := carrier.others()):
            # A host that has begun to refuse these refs keeps an admin from saying here that the team has moved.
            await self._visit(Mailbox(carrier.mailbox.url, not carrier.mailbox.branches), access)
            await self._choice.note_read(others)
        self.fetched_ms = now_ms()
        self._seen.update(bundle.name for chain in carrier.survey.refs.values() for bundle in chain)
        self.schedule.fetched(carrier.survey.of_members(), self._writer.key)

    async def _push(self, carrier: Carrier, access: Access, *, at_once: bool) -> None:
        if request := self._letters.unsent_request(carrier.survey):
            await carrier.leave_request(access, request)
        while (urgency := self._need(carrier.outgoing(letters := self._letters.outgoing()))) is not None:
            self.schedule.expect(urgency, self._teammates())
            if not at_once and not self.schedule.is_push_due():
                return
            position = self._writer.log.position
            with suppress(HiveError):
                await self._writer.memory.save()  # What others may hold must never be written a second time.
            await carrier.publish(access, letters)
            self._push_problem = None
            if self._writer.log.position != position:  # a device that never rests must not push without end
                self.schedule.settled()
                at_once = False
        self._push_problem = None
        self.schedule.settled()

    def _need(self, outgoing: Outgoing) -> Urgency | None:
        if (
            self._writer.key not in self._replica.membership.members
            or self._writer.is_removed
            or self._writer.is_shared
        ):
            return None
        sample = itertools.islice(self._replica.archive.spans(outgoing.missing), limits.PAGE_COMMITS)
        urgencies = [self._urgency(stored.commit) for stored in sample]
        if outgoing.has_news_for_newcomers():
            urgencies.append(Urgency.MEMBERSHIP)
        if len(urgencies) >= limits.PAGE_COMMITS:
            urgencies.append(Urgency.RELAYED)
        return min(urgencies, default=None)

    def is_closed_to_heir(self) -> bool:
        return self._carrier is not None and self._carrier.survey.is_closed_to_heir()

    def _published(self, carrier: Carrier) -> dict[bytes, int]:
        members, refs = self._replica.membership.members, carrier.survey.refs
        return {device: index.time_ms for device in refs.keys() & members.keys() if (index := refs[device][0].index)}

    def _report(self, problem: HiveError | None, news_ms: dict[bytes, int]) -> None:
        unread = len(self._carrier.survey.unread()) if self._carrier and not problem else 0
        if self.awaits_approval or (problem and problem.message, unread) != (
            self.problem and self.problem.message,
            self.unread,
        ):
            self._changes.fire(Topic.WARNINGS)
        if news_ms != self.news_ms:
            self._changes.fire(Topic.LINKS)
        self.problem, self.unread, self.news_ms = problem, unread, news_ms

    async def _tidy(self) -> None:
        if self._carrier and self.fetched_ms:
            await self._carrier.remember()
        if len(self._seen) > len(self._read) + TIDY_BUNDLES:
            self._seen = set()
            await self._objects.tidy()


def _awaits_answer(record: Mapping[str, object]) -> bool:
    is_policy = record["kind"] in ("policy.applied", "policy.removed")
    return record["kind"] == "grant.requested" or (is_policy and policy.is_freeze(str(record.get("name"))))

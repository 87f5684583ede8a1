"""One mailbox: taking in the commits that it holds, and publishing a bundle."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress

import trio
from msgspec import Struct

from hive_protocol import limits
from hive_protocol.commit import Commit
from hive_protocol.errors import MalformedError
from hive_protocol.mailbox import sealing
from hive_protocol.mailbox.reading import Bundle, Intake, Survey
from hive_protocol.mailbox.writing import Letter, Outgoing
from hive_protocol.projections.mailbox import Mailbox
from hived.api.errors import HiveError, sole_error
from hived.base.git.command import GitError
from hived.core.core import Core
from hived.core.device.private import Table
from hived.core.log.log import now_ms
from hived.core.runtime.pacing import paced
from hived.team.mailbox.failures import explain
from hived.team.mailbox.objects import ObjectReader, Objects
from hived.team.mailbox.remote import Access, GitRemote

UNSIGNED_BUNDLES = 4
"""A ref is given up after this many that its device did not sign."""


class ReadBundle(Struct, array_like=True):
    """What a bundle was found to hold, so that a restart does not read the whole mailbox again."""

    runs: dict[bytes, int]
    size: int


class Carrier:
    def __init__(self, core: Core, mailbox: Mailbox, objects: Objects, read: Table[ReadBundle]) -> None:
        self.mailbox = mailbox
        self._writer = core.writer
        self._checker = core.checker
        self._replica = core.writer.replica
        self._identity = core.device.identity
        self._objects = objects
        self._read = read
        self._remote = GitRemote(objects, self._replica.workspace, branches=mailbox.branches)
        self._heads: dict[bytes, str] = {}
        self._refs: dict[bytes, list[Bundle]] = {}
        self._may_rewrite = True
        self._stuck: object = None
        """What had arrived when some bundles were last tried in vain."""
        self.survey = self._survey()

    def _survey(self) -> Survey:
        return Survey(self._replica, self._identity, self._refs)

    def others(self) -> list[str]:
        """Where members' refs are on the other side of `--branches`."""
        members, others = self._replica.membership.members, self._remote.others
        return sorted(others[device] for device in others.keys() & members.keys())

    def outgoing(self, letters: Mapping[bytes, Letter]) -> Outgoing:
        self.survey = self._survey()
        self.survey.note_held()
        return Outgoing(self.survey, letters, may_rewrite=self._may_rewrite)

    async def fetch(self, access: Access) -> None:
        try:
            try:
                await self._fetch(access)
            except GitError as error:
                is_other_hash = "mismatched algorithms" in error.message
                if not is_other_hash and not re.search(
                    "corrupt|is empty|bad object refs/|not a git repository: '\\.'", error.message
                ):
                    raise
                await self._start_afresh(other_hash=is_other_hash)
                await self._fetch(access)
        except GitError as error:
            raise explain(error, is_push=False, branches=self.mailbox.branches) from error

    async def _start_afresh(self, *, other_hash: bool) -> None:
        await self._objects.renew(other_hash=other_hash)
        self._remote = GitRemote(self._objects, self._replica.workspace, branches=self.mailbox.branches)

    async def _fetch(self, access: Access) -> None:
        await self._objects.prepare()
        members = {member.key for member in self._replica.membership.present()}
        heads = await self._remote.fetch(access, members)
        async with self._objects.reading() as reader:
            self._refs = {device: await self._chain(reader, device, name) for device, name in heads.items()}
            self._heads, self.survey = heads, self._survey()
            if (unread := self.survey.unread()) and self._stuck != self._arrivals(unread):
                await self._take_in(reader, unread)
                self.survey = self._survey()
                self._stuck = self._arrivals(self.survey.unread())

    def _arrivals(self, unread: list[Bundle]) -> object:
        return unread, [lane.tip for lane in self._replica.graph.lanes if lane.author != self._identity.key]

    async def _chain(self, reader: ObjectReader, device: bytes, head: str) -> list[Bundle]:
        known, chain, unsigned, name = self._refs.get(device, []), list[Bundle](), 0, head
        places = {bundle.name: place for place, bundle in enumerate(known)}
        while name and name not in places and len(chain) < limits.REF_BUNDLES and unsigned < UNSIGNED_BUNDLES:
            parent = re.match(rb"tree \w+\nparent (\w+)\n", await reader.read(name, "commit"))
            index = sealing.read_index(await reader.read(f"{name}:index", "blob"), self._replica.workspace, device)
            read = self._read.get(name)
            chain.append(Bundle(name, index, runs=read.runs, size=read.size) if read else Bundle(name, index))
            unsigned += index is None
            name = parent[1].decode() if parent else ""
        return (chain + known[places.get(name, len(known)) :])[: limits.REF_BUNDLES]

    async def _take_in(self, reader: ObjectReader, bundles: list[Bundle]) -> None:
        """Each page is checked while what comes before it is stored."""
        intake = Intake(bundles)
        for depth, bundle, number in intake.pages():
            page = intake.read(bundle, await reader.read(f"{bundle.name}:{number}", "blob"))
            try:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._accept, intake.take(depth))
                    intake.add(bundle, page, await self._checker.check([entry.commit for entry in page]))
            except ExceptionGroup as group:
                raise sole_error(group) from group
        await self._accept(intake.take(math.inf))
        intake.finish()

    async def _accept(self, commits: list[Commit]) -> None:
        """One that breaks the rules of the graph costs only itself."""
        for start in range(0, len(commits), limits.PAGE_COMMITS):
            page = commits[start : start + limits.PAGE_COMMITS]
            try:
                await self._writer.accept(page, self)
            except MalformedError:
                for commit in page:
                    with suppress(MalformedError):
                        await self._writer.accept([commit], self)

    async def remember(self) -> None:
        bundles = {bundle.name: bundle for chain in self._refs.values() for bundle in chain}
        new = {n: ReadBundle(b.runs, b.size) for n, b in bundles.items() if b.runs is not None and n not in self._read}
        with suppress(HiveError):  # they are only read again
            await self._read.put({**dict.fromkeys(self._read.keys() - bundles.keys()), **new})

    async def publish(self, access: Access, letters: Mapping[bytes, Letter]) -> None:
        """Follows a `fetch`. A host that takes no forced push gets a ref that is never compacted."""
        outgoing, head = self.outgoing(letters), self._heads.get(self._identity.key)
        try:
            await self._send(access, outgoing)
        except HiveError as error:
            if head in (None, outgoing.parent and outgoing.parent.name) or "remote rejected" not in error.message:
                raise
            await self._send(access, Outgoing(self.survey, letters, may_rewrite=False))
            self._may_rewrite = False

    async def _send(self, access: Access, outgoing: Outgoing) -> None:
        pages: list[bytes] = await paced(outgoing.pages())
        files = {"index": outgoing.index(now_ms())} | {str(number): page for number, page in enumerate(pages)}
        await self._push(access, outgoing.bundle, files, outgoing.parent.name if outgoing.parent else None)

    async def leave_request(self, access: Access, index: bytes) -> None:
        bundle = Bundle("", sealing.read_index(index, self._replica.workspace, self._identity.key))
        await self._push(access, bundle, {"index": index}, self._heads.get(self._identity.key))

    async def _push(self, access: Access, bundle: Bundle, files: Mapping[str, bytes], parent: str | None) -> None:
        own = self._identity.key
        try:
            bundle.name = await self._objects.write(parent, files)
            await self._remote.push(access, own, bundle.name, self._heads.get(own))
        except GitError as error:
            if "hash algorithm" not in error.message or self._heads:
                raise explain(error, is_push=True, branches=self.mailbox.branches) from error
            await self._start_afresh(other_hash=True)
            bundle.name = await self._objects.write(None, files)
            await self._remote.push(access, own, bundle.name, None)
        names = [older.name for older in self._refs.get(own, [])]
        self._refs[own] = [bundle, *(self._refs[own][names.index(parent) :] if parent in names else [])]
        self._heads[own], self.survey = bundle.name, self._survey()

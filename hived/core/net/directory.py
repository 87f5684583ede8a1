"""The peers and their addresses: from the log, or from this device's settings while it has no log."""

import functools

import trio

from hive_protocol.commit import Class, unpack
from hive_protocol.errors import MalformedError
from hive_protocol.graph import Span
from hive_protocol.membership import MEMBERSHIP, Member, MemberRemoved
from hive_protocol.messages import Bye
from hive_protocol.projections.addresses import addresses_of
from hive_protocol.replica import Replica
from hived.core.device.device import Device
from hived.core.device.settings import Dismissal
from hived.core.runtime.tasks import Tasks

BAN_S = 30.0


class PeerDirectory:
    def __init__(self, replica: Replica, device: Device, tasks: Tasks) -> None:
        self._replica = replica
        self._identity = device.identity
        self._settings = device.settings
        self._tasks = tasks
        self._banned_until: dict[bytes, float] = {}

    def is_peer(self, transport: bytes) -> bool:
        membership = self._replica.membership
        if member := membership.by_transport.get(transport):
            return not member.removal
        return transport not in membership.named_transports and transport in self._settings.value.contacts

    def member_at(self, transport: bytes) -> Member | None:
        membership = self._replica.membership
        return membership.by_transport.get(transport)

    def peers(self) -> list[bytes]:
        known = {**self._replica.membership.by_transport, **self._settings.value.contacts}
        return [key for key in known if key != self._identity.transport and self.is_peer(key)]

    def addresses(self, transport: bytes) -> list[str]:
        member, settings = self.member_at(transport), self._settings.value
        announced = addresses_of(self._replica.state, member.key) if member else None
        remembered = settings.contacts.get(transport, [])
        return list(remembered if announced is None else announced)

    async def remember(self) -> None:
        """Copy the peers out of the log, for the day that it is lost."""
        async with self._settings.edit() as settings:
            settings.contacts = {transport: self.addresses(transport) for transport in self.peers()}
            settings.name = self._replica.membership.name or settings.name

    def ban(self, transport: bytes) -> None:
        self._banned_until[transport] = trio.current_time() + BAN_S

    def is_banned(self, transport: bytes) -> bool:
        return trio.current_time() < self._banned_until.get(transport, float("-inf"))

    def bye_for(self, transport: bytes) -> Bye | None:
        """What to tell a key that was once let in, and no longer is."""
        membership = self._replica.membership
        member = membership.by_transport.get(transport)
        if member and (act := member.removal):
            (stored,) = self._replica.archive.spans([Span(act.place.lane, act.place.seq - 1, act.place.seq)])
            return Bye(f"{membership.name_of(act.author)} {act.event.describe()}", stored.commit.packed)
        if not member and transport in membership.named_transports:
            return Bye("this device's admission is void, because its inviter was removed")
        return None

    def hear_bye(self, transport: bytes, bye: Bye) -> None:
        self._tasks.start_job("save this device's standing", functools.partial(self.believe, transport, bye))

    async def believe(self, transport: bytes, bye: Bye) -> None:
        """That we were removed, but only on the signature of someone who may remove us."""
        try:
            commit = unpack(bye.removal) if bye.removal else None
        except MalformedError:
            return
        if not commit or commit.header.class_ is not Class.MEMBERSHIP:
            return
        membership, own, remover = self._replica.membership, self._identity.key, commit.header.author
        if commit.header.workspace != self._replica.workspace or membership.rank(remover) >= membership.rank(own):
            return
        for event in MEMBERSHIP.read(commit.records):
            if isinstance(event, MemberRemoved) and event.device == own:
                await self._save(Dismissal(transport, f"{membership.name_of(remover)} {event.describe()}"))

    def hear_welcome(self, transport: bytes) -> None:
        dismissal = self._settings.value.dismissal
        if dismissal and dismissal.told_by == transport:
            self._tasks.start_job("save this device's standing", functools.partial(self._save, None))

    async def _save(self, dismissal: Dismissal | None) -> None:
        async with self._settings.edit() as settings:
            settings.dismissal = dismissal

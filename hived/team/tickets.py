"""The invites that this device issued, and redeeming them. They never enter the log."""

import functools
import logging
import secrets

import trio

from hive_protocol import invites, limits
from hive_protocol.commit import Class
from hive_protocol.draft import Draft
from hive_protocol.membership import MemberAdmitted, Membership, Role
from hive_protocol.messages import Join, JoinOutcome, Verdict
from hived.api.errors import HiveError
from hived.core.device.device import Device
from hived.core.device.settings import OpenInvite
from hived.core.log.log import now_ms
from hived.core.log.writer import Writer
from hived.team.people import set_person

logger = logging.getLogger(__name__)

REMEMBERED_MS = 7 * 86_400_000
"""How long past its expiry an invite still passes the handshake, so that its holder is told what is wrong."""

NEW_INVITE = "ask an admin to run `hive invite` again"
_REFUSALS = {
    "unknown": ("the inviter does not know this invite", NEW_INVITE),
    "used": ("this invite was already used by another device", NEW_INVITE),
    "expired": ("this invite has expired", NEW_INVITE),
    "rekey": ("the inviter refuses this device's key", NEW_INVITE),
    "unreachable": ("the inviter is not connected to its hub", "try again while the inviter's daemon is running"),
}


class Tickets:
    def __init__(self, writer: Writer, device: Device) -> None:
        self._writer = writer
        self._replica = writer.replica
        self._settings = device.settings
        self._redeeming = trio.Lock()
        """One join at a time, so that an invite cannot be used twice."""

    async def issue(self, role: Role, expires_ms: int, person: str | None) -> bytes:
        """Return the new invite's secret."""
        now, invite = now_ms(), OpenInvite(secrets.token_bytes(invites.SECRET_BYTES), role, expires_ms, person=person)
        async with self._settings.edit() as settings:
            kept = [old for old in settings.invites if now < old.expires_ms + REMEMBERED_MS]
            usable = [old for old in kept if not old.used_by and now < old.expires_ms]
            if len(usable) >= limits.TICKETS:
                raise HiveError(f"{limits.TICKETS} invites are open already", "wait until some expire")
            if len(kept) >= limits.TICKETS:
                kept.remove(next(old for old in kept if old not in usable))
            settings.invites = [*kept, invite]
        return invite.secret

    def tickets(self) -> tuple[bytes, ...]:
        return tuple(self._by_ticket())

    def count_open(self) -> int:
        return sum(not one.used_by and now_ms() < one.expires_ms for one in self._settings.value.invites)

    def secret_keys(self) -> dict[bytes, bytes]:
        """The private keys that decrypt join requests."""
        return dict(_ticket_pair(invite.secret) for invite in self._by_ticket().values())

    def _by_ticket(self) -> dict[bytes, OpenInvite]:
        oldest = now_ms() - REMEMBERED_MS
        return {_ticket_pair(i.secret)[0]: i for i in self._settings.value.invites if i.expires_ms > oldest}

    async def redeem(self, join: Join) -> Verdict:
        try:
            async with self._redeeming:
                return Verdict(join.ticket, join.device, await self._redeem(join))
        except (HiveError, OSError) as error:
            logger.warning("could not admit %r: %s", join.name, error)
            return Verdict(join.ticket, join.device, "refused", f"the inviter answered: {error}"[:2000])

    async def _redeem(self, join: Join) -> JoinOutcome:
        replica, invite = self._replica, self._by_ticket().get(join.ticket)
        if not invite or not invites.proves(join, invite.secret, replica.workspace):
            return "unknown"
        if outcome := self._without_admitting(join, invite):
            return outcome
        # Spent first: should we crash in between, the same device can try again and no other can.
        async with self._settings.edit() as settings:
            for stored in settings.invites:
                if stored.secret == invite.secret:
                    stored.used_by = join.device

        # This comes before the admission, so that the device is never in without its person's rules.
        if person := invite.person:
            await self._writer.append(lambda draft: set_person(draft, replica.membership, join.device, person))

        def admit(draft: Draft) -> JoinOutcome:
            if outcome := self._without_admitting(join, invite):
                return outcome
            name = replica.membership.free_name(join.name)
            draft.append(MemberAdmitted(join.device, join.transport, name, invite.role))
            return "admitted"

        return await self._writer.append(admit, Class.MEMBERSHIP)

    def _without_admitting(self, join: Join, invite: OpenInvite) -> JoinOutcome | None:
        """The outcome of a join that needs no admission, or may have none."""
        membership = self._replica.membership
        member = membership.members.get(join.device)
        if member and not member.removal:
            return "admitted"
        if invite.used_by not in (None, join.device) or (invite.used_by and member):
            return "used"
        if now_ms() >= invite.expires_ms:
            return "expired"
        if join.device in membership.storable or join.transport in membership.named_transports:
            return "rekey"
        self._writer.require_admin("admit a device")
        require_room(membership)
        return None


def require_room(membership: Membership) -> None:
    if len(membership.present()) >= limits.DEVICES:
        raise HiveError(f"a workspace holds at most {limits.DEVICES} devices", "remove one that is unused")


def join_refusal(verdict: Verdict) -> HiveError:
    return HiveError(*_REFUSALS.get(verdict.outcome, (verdict.detail, NEW_INVITE)))


_ticket_pair = functools.lru_cache(limits.TICKETS)(invites.ticket_pair)

"""Joins and removals by mailbox: what a member and a device that is none have to tell each other."""

from msgspec import Struct

from hive_protocol.invites import Token
from hive_protocol.mailbox import sealing
from hive_protocol.mailbox.reading import Survey
from hive_protocol.mailbox.writing import Letter, join_request, verdict_label
from hive_protocol.messages import Bye, Join, Verdict
from hived.api.errors import HiveError
from hived.core.core import Core
from hived.core.log.log import now_ms
from hived.core.net.directory import PeerDirectory
from hived.core.runtime.changes import Topic
from hived.team.tickets import Tickets, join_refusal


class _Joining(Struct):
    request: bytes = b""
    """This device's own, until it is admitted."""
    inviter: bytes = b""
    refusal: Verdict | None = None


class Letters:
    def __init__(self, core: Core, tickets: Tickets, directory: PeerDirectory) -> None:
        self._replica = core.writer.replica
        self._identity = core.device.identity
        self._tickets = tickets
        self._directory = directory
        self._joining = core.device.private.document("mailbox join", _Joining(), Topic.MAILBOX)
        self._refusals: dict[bytes, Letter] = {}
        self._byes: dict[bytes, Letter] = {}

    @property
    def is_joining(self) -> bool:
        return bool(self._joining.value.request)

    def refusal(self) -> HiveError | None:
        verdict = self._joining.value.refusal
        return join_refusal(verdict) if verdict else None

    async def ask_to_join(self, token: Token, name: str) -> None:
        if self._identity.key not in self._replica.membership.members:
            request = join_request(self._identity, token.workspace, token.join(self._identity, name), now_ms())
            async with self._joining.edit() as joining:
                joining.request, joining.inviter, joining.refusal = request, token.inviter, None

    def unsent_request(self, survey: Survey) -> bytes | None:
        """The request to join, if the mailbox has never had it or has deleted it since."""
        joining, own = self._joining.value, self._identity.key
        if not joining.request or joining.refusal:
            return None
        index = sealing.read_index(joining.request, self._replica.workspace, own)
        return None if any(bundle.index == index for bundle in survey.refs.get(own, ())[:1]) else joining.request

    async def read(self, survey: Survey) -> bool:
        """Whether someone now waits for an answer."""
        await self._read_verdict(survey)
        own, members = self._identity.key, self._replica.membership.members
        for device, bundles in survey.refs.items():
            if (member := members.get(device)) and (newest := bundles[0].index) and newest.keys:
                if newest.is_for(own):
                    self._directory.hear_welcome(member.transport)
                elif isinstance(bye := survey.letter(device, sealing.label(own)), Bye):
                    await self._directory.believe(member.transport, bye)
        return await self._read_requests(survey)

    async def _read_verdict(self, survey: Survey) -> None:
        request, inviter, own = self._joining.value.request, self._joining.value.inviter, self._identity.key
        if index := sealing.read_index(request, self._replica.workspace, own):
            verdict = survey.letter(inviter, verdict_label(own, index))
            async with self._joining.edit() as joining:
                if own in self._replica.membership.members:
                    joining.request, joining.refusal = b"", None
                elif isinstance(verdict, Verdict) and joining.request == request:  # It may have just asked anew.
                    joining.refusal = verdict

    async def _read_requests(self, survey: Survey) -> bool:
        """Each is redeemed once. Only a refusal needs an answer, since an admitted device can read."""
        keys = {sealing.label(ticket): secret for ticket, secret in self._tickets.secret_keys().items()}
        refusals, has_redeemed = {}, False
        for device, (newest, *_) in survey.refs.items():
            if not (index := newest.index) or device in self._replica.membership.members:
                continue
            for wanted in keys.keys() & {sealed.label for sealed in index.letters}:
                join, answer = sealing.read_letter(index, wanted, keys[wanted]), verdict_label(device, index)
                if answer in self._refusals:
                    refusals[answer] = self._refusals[answer]
                elif isinstance(join, Join) and join.device == device:
                    verdict, has_redeemed = await self._tickets.redeem(join), True
                    if verdict.outcome != "admitted":
                        refusals[answer] = Letter(join.transport, verdict)
        self._refusals = refusals
        return has_redeemed

    def outgoing(self) -> dict[bytes, Letter]:
        """A removed device can open nothing new, so it is sent the one commit that removed it."""
        members = self._replica.membership.members
        removed = {one.removal.id: one for one in members.values() if one.removal}
        for id in removed.keys() - self._byes.keys():
            if bye := self._directory.bye_for(removed[id].transport):
                self._byes[id] = Letter(removed[id].transport, bye)
        return self._refusals | {sealing.label(removed[id].key): bye for id, bye in self._byes.items() if id in removed}

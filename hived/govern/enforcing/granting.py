"""Making grants and requests, and answering those of others."""

import functools
import secrets
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from hive_protocol.draft import Draft
from hive_protocol.projections import grants
from hive_protocol.projections.grants import Authority, Exemption, GrantGiven, GrantRequested, GrantRevoked
from hive_protocol.projections.policy import rule_id
from hive_protocol.registers import Write
from hived.api.asking import Requested, RequestGrant
from hived.api.caller import Caller
from hived.api.errors import HiveError, HiveWarning
from hived.base.durations import as_duration, duration_ms
from hived.base.wording import local_time, plain, printable, quoted_lines
from hived.core.approvals.request import ApprovalRequest
from hived.core.core import Core
from hived.core.device.ids import new_id
from hived.core.device.notices import OwnerNotice
from hived.core.log.feed import iso_time
from hived.core.log.log import now_ms
from hived.govern.enforcing.policies import Policies
from hived.govern.record.store import CallRecord
from hived.policy.actions import Attempt
from hived.policy.trying import summary

LONGEST_DAYS = 30
SESSION_MS = 12 * 3_600_000
REQUEST_MS = 7 * 86_400_000
_TEXT_CHARACTERS = 8000


class StoppedCallNote(msgspec.Struct, frozen=True):
    exemption: Exemption | None = None
    text: str = ""
    """Its secrets are masked."""
    conversation: str = ""
    project: str = ""


class _Sealed(NamedTuple):
    call: str
    reason: str
    project: str = ""


class Granting:
    def __init__(self, core: Core, policies: Policies, record: CallRecord) -> None:
        self._writer = core.writer
        self._replica = core.writer.replica
        self._identity = core.device.identity
        self._notices = core.device.notices
        self._policies = policies
        self._record = record
        self._opened = functools.lru_cache(256)(self._open)
        self._reasons: dict[str, str] = {}
        """This has the reason of each of its own requests, which the log holds sealed to others."""
        self.held: list[StoppedCallNote] = []
        """These calls are not in the record yet."""

    @RequestGrant.handler
    async def request_last(self, caller: Caller, request: RequestGrant) -> Requested:
        query = """SELECT policy, rule_id, scope, text, conversation, project FROM calls WHERE origin != 'transcript'
            AND decision NOT IN ('allowed', 'approved', 'unavailable') ORDER BY id DESC LIMIT 1"""
        if self.held:
            return await self.request(self.held[-1], request.duration, request.reason)
        if not (row := await self._record.read(lambda database: database.execute(query).fetchone())):
            raise HiveError("no call has been stopped on this device", "let your agent try it first")
        stopped = StoppedCallNote(Exemption(*row[:3]) if row[1] else None, *row[3:])
        return await self.request(stopped, request.duration, request.reason)

    async def request(self, stopped: StoppedCallNote, duration: str, reason: str) -> Requested:
        """A person who may answer their own `ask` needs nobody else."""
        own, authority, exemption = self._writer.key, self._policies.authority(), stopped.exemption
        if not exemption or not (rules := authority.rules(exemption)):
            raise HiveError(
                f"no grant can let `{stopped.text[:100]}` through",
                "a freeze, a trust setting or hive's own guard stopped it, or its rule has changed since",
            )
        id, (length_ms, conversation) = new_id(), _span(duration, stopped.conversation)
        answer = Requested(item=f"request:{id}", call=stopped.text, scope=exemption.scope, approvers=[], granted=False)
        if rules[0][1].level == "ask" and authority.may_grant(own, exemption, own):
            await self._give(GrantGiven(id, own, exemption, now_ms() + length_ms, conversation))
            return answer | {"granted": True}
        if not (readers := authority.approvers(exemption, own)):
            raise HiveError("that rule has no approver who may answer you", "an admin can name others in the policy")
        answer["approvers"] = sorted({self._policies.people().name_of(one.key) for one in readers})
        earlier = self._unanswered().get((own, exemption, length_ms, conversation))
        if earlier and reason in ("", self._reasons.get(earlier.event.grant)):
            return answer | {"item": f"request:{earlier.event.grant}"}
        self._reasons[id] = reason
        said = _Sealed(stopped.text[:_TEXT_CHARACTERS], self._writer.screen.mask(reason), stopped.project)
        text, keys = grants.sealed(msgspec.json.encode(said), secrets.token_bytes(32), readers)
        await self._writer.append(
            lambda draft: draft.append(GrantRequested(id, exemption, length_ms, text, keys, conversation))
        )
        return answer

    def refusals(self, exemption: Exemption | None) -> int:
        """How many of this device's requests for something have been refused."""
        answers = (self._policies.authority().answer(one) for one in self._own() if one.event.exemption == exemption)
        return sum(1 for answer in answers if answer and isinstance(answer.event, GrantRevoked))

    async def waiting(self) -> Iterable[ApprovalRequest]:
        authority = self._policies.authority()
        return [
            self._as_approval(one, sealed)
            for one in self._unanswered().values()
            if authority.may_grant(self._writer.key, one.event.exemption, one.author)
            if (sealed := self._opened(one.event.text, one.event.keys))
        ]

    async def warnings(self, caller: Caller) -> list[HiveWarning]:
        authority, hint = self._policies.authority(), "an admin can name others in the policy"
        return [
            HiveWarning("no-approver", f"rule {number} of the policy {one.name} has no approver left", hint)
            for one in self._policies.in_force()
            for number, rule in enumerate(one.policy.rules, 1)
            if rule.approvers and not authority.approvers(Exemption(one.name, rule_id(rule), ""), b"")
        ]

    async def tell_of_answers(self) -> None:
        notices = {}
        for request in self._own():
            if answer := self._policies.authority().answer(request):
                name = self._policies.people().name_of(answer.author)
                notices[f"{answer.event.kind}:{request.event.grant}"] = OwnerNotice(
                    "answer", answer.time_ms, name, _told(request, answer)
                )
        await self._notices.post(notices)

    async def advice(self, attempt: Attempt) -> list[str]:
        """An agent that was refused, and has gone on, hears that it may try again."""
        held = attempt.situation.grants.values()
        return [
            f"the user's request was granted, so {one.event.exemption.scope} is allowed for now"
            for one in (self._own() if held else ())
            if one.event.grant in held
        ]

    def _recent(self) -> list[Write[GrantRequested]]:
        present = {member.key for member in self._replica.membership.present()}
        return [
            one
            for one in grants.requests(self._replica.state)
            if one.time_ms > now_ms() - REQUEST_MS and one.author in present
        ]

    def _unanswered(self) -> dict[tuple[bytes, Exemption, int, str], Write[GrantRequested]]:
        """A device's later request for the same thing takes the place of its earlier one."""
        latest = {
            (one.author, one.event.exemption, one.event.for_ms, one.event.conversation): one
            for one in sorted(self._recent(), key=lambda one: one.depth)
        }
        return {key: one for key, one in latest.items() if not self._policies.authority().answer(one)}

    def _own(self) -> list[Write[GrantRequested]]:
        return [one for one in self._recent() if one.author == self._writer.key]

    def _open(self, text: bytes, keys: tuple[bytes, ...]) -> _Sealed | None:
        try:
            return msgspec.json.decode(grants.opened(text, keys, self._identity) or b"", type=_Sealed)
        except msgspec.DecodeError:
            return None

    def _as_approval(self, request: Write[GrantRequested], sealed: _Sealed) -> ApprovalRequest:
        event, exemption = request.event, request.event.exemption
        who, rule = self._policies.people().name_of(request.author), self._policies.authority().rules(exemption)[0][1]
        device = self._replica.membership.name_of(request.author)
        place = f"{plain(sealed.project) or 'some folder'} on {device}"
        length = "one conversation" if event.conversation else as_duration(event.for_ms)
        number = self._policies.number_of(exemption.policy, exemption.rule_id)
        lines = [
            f"{who} asks to pass rule {number} of the policy {exemption.policy} for {length}.",
            f"The rule: {rule.level}, {summary(rule)}" + (f" ({rule.reason})" if rule.reason else ""),
            f"A yes covers every call of theirs that it stops, in any project, for: {exemption.scope}",
            f"The call, in their words, in {place}:\n{quoted_lines(sealed.call)}",
            f"Their reason:\n{quoted_lines(sealed.reason or 'none given')}",
        ]

        async def grant(approver: Caller, duration: str = "") -> list[str]:
            if duration.lower() == "session" and not event.conversation:
                raise HiveError("this request is not about one conversation", "give a time, such as 1h")
            length_ms, conversation = (
                _span(duration, event.conversation) if duration else (event.for_ms, event.conversation)
            )
            until_ms = now_ms() + min(length_ms, LONGEST_DAYS * 86_400_000)
            await self._give(GrantGiven(event.grant, request.author, exemption, until_ms, conversation))
            return [f"{who} may pass until {local_time(iso_time(until_ms))}; `hive policy show` lists the grants"]

        async def refuse() -> None:
            await self._writer.append(lambda draft: draft.append(GrantRevoked(event.grant)))

        text = printable("\n".join(lines))
        return ApprovalRequest(
            f"request:{event.grant}", f"{who} asks for {exemption.scope}", text, grant, refuse, grant_for=grant
        )

    async def _give(self, grant: GrantGiven) -> None:
        def give(draft: Draft) -> None:
            if not Authority(draft, self._replica.membership).may_grant(self._writer.key, grant.exemption, grant.to):
                raise HiveError("you cannot grant that, or its rule has just changed", "see `hive policy show`")
            if any(isinstance(one.event, GrantRevoked) for one in draft.live(grant.table, (grant.grant,))):
                raise HiveError("someone has just refused that", "it can be asked for again")
            draft.append(grant)

        await self._writer.append(give)


def _span(duration: str, conversation: str) -> tuple[int, str]:
    """How long a grant lasts, and the conversation that it is limited to."""
    if duration.strip().lower() != "session":
        return duration_ms(duration, "a grant", LONGEST_DAYS), ""
    if not conversation:
        raise HiveError("hive cannot tell which conversation that call came from", "give a time, such as 1h")
    return SESSION_MS, conversation


def _told(request: Write[GrantRequested], answer: Write[GrantGiven] | Write[GrantRevoked]) -> str:
    about = f"your request for {request.event.exemption.scope}"
    if isinstance(answer.event, GrantGiven):
        return f"granted {about}, until {local_time(iso_time(answer.event.until_ms))}"
    return f"refused or revoked {about}"

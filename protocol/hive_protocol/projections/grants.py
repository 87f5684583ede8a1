"""Requests for an exception to one rule, and the grants that answer them.

A grant is the only thing that widens a policy. Whether it holds is worked out anew from the state, so it ends with its
rule, with its approver's membership, and with any revocation, in whatever order those arrive.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Any

from msgspec import Meta, Struct
from nacl.exceptions import CryptoError
from nacl.public import PrivateKey, SealedBox
from nacl.public import PublicKey as BoxKey
from nacl.secret import SecretBox

from hive_protocol import limits
from hive_protocol.codec import PublicKey
from hive_protocol.events import Key, Name, Setting
from hive_protocol.keys import Identity
from hive_protocol.membership import Member, Membership
from hive_protocol.projections import policy
from hive_protocol.projections.people import People
from hive_protocol.projections.policy import Policy, PolicyName, PolicyRule
from hive_protocol.registers import View, Write

ADMINS = "admins"
Millis = Annotated[int, Meta(ge=0, le=limits.LATEST_TIME_MS)]


class Exemption(Struct, frozen=True):
    policy: PolicyName
    rule_id: Name
    scope: Annotated[str, Meta(max_length=2048)]
    """This is the one risk, pattern or tool of the rule that stopped the call."""


class _AboutGrant(Setting):
    grant: Name

    table = "grants"

    def key(self, author: bytes) -> Key:
        return (self.grant,)

    def subject(self) -> str:
        return f"the grant {self.grant}"


class GrantGiven(_AboutGrant, tag="grant.given"):
    to: PublicKey
    exemption: Exemption
    until_ms: Millis
    conversation: str = ""
    """If there is one, this is the id of the only conversation in which it holds."""

    exact = ("exemption",)

    def blank(self) -> Setting:
        return GrantRevoked(self.grant)

    def describe(self) -> str:
        return f"gave {self.subject()}, for {self.exemption.scope} in the policy {self.exemption.policy}"


class GrantRevoked(_AboutGrant, tag="grant.revoked"):
    """It also refuses the request of the same id."""

    def precedence(self) -> int:
        return 1

    def restricts(self) -> bool:
        return True

    def describe(self) -> str:
        return f"refused or revoked {self.subject()}"


class GrantRequested(Setting, tag="grant.requested"):
    grant: Name
    exemption: Exemption
    for_ms: Millis
    text: bytes
    """The command and the reason are encrypted, with a key that is sealed to each approver's device."""
    keys: Annotated[tuple[bytes, ...], Meta(max_length=limits.DEVICES)]
    conversation: str = ""

    table = "requests"
    exact = ("exemption",)

    def key(self, author: bytes) -> Key:
        return (self.grant, author)

    def subject(self) -> str:
        return f"the request {self.grant}"

    def describe(self) -> str:
        return f"made {self.subject()}, for {self.exemption.scope} in the policy {self.exemption.policy}"


KINDS = (GrantGiven, GrantRevoked, GrantRequested)


class Authority:
    """Who may let whom past a rule."""

    def __init__(self, view: View, membership: Membership) -> None:
        self._view = view
        self._membership = membership
        self._people = People(view, membership)
        self._policies = [write.event for write in policy.in_force(view) if not policy.is_freeze(write.event.name)]

    def rules(self, exemption: Exemption) -> list[tuple[Policy, PolicyRule]]:
        """The rule in each version of its policy that still has it."""
        versions = (event.policy for event in self._policies if event.name == exemption.policy)
        return [(one, rule) for one in versions for rule in one.rules if policy.rule_id(rule) == exemption.rule_id]

    def approvers(self, exemption: Exemption, asker: bytes) -> list[Member]:
        return [member for member in self._membership.present() if self.may_grant(member.key, exemption, asker)]

    def may_grant(self, approver: bytes, exemption: Exemption, asker: bytes) -> bool:
        member, rules = self._membership.members.get(approver), self.rules(exemption)
        if not member or member.removal or member.role == "viewer" or not rules:
            return False
        devices = self._people.devices(approver)
        is_own, is_admin = asker.hex() in devices, member.role == "admin"

        def may(version: Policy, rule: PolicyRule) -> bool:
            if not rule.approvers:
                return is_admin or (is_own and rule.level == "ask")
            named = {key for name in rule.approvers for key in version.groups.get(name, [name])}
            return not is_own and ((is_admin and ADMINS in named) or not named.isdisjoint(devices))

        return all(may(*pair) for pair in rules)

    def grants(self) -> list[Write[GrantGiven]]:
        """Those that hold, whatever the time."""
        return [write for key in self._view.registers(GrantGiven.table) for write in self._holding(key[0])]

    def answer(self, request: Write[GrantRequested]) -> Write[Any] | None:
        """The grant or the refusal. A grant that nobody was entitled to give answers nothing."""
        writes = self._view.live(GrantGiven.table, (request.event.grant,))
        refusals = (write for write in writes if isinstance(write.event, GrantRevoked))
        return next(refusals, None) or next(iter(self._holding(request.event.grant)), None)

    def _holding(self, id: str) -> list[Write[GrantGiven]]:
        writes = self._view.live(GrantGiven.table, (id,))
        if not all(isinstance(write.event, GrantGiven) for write in writes):
            return []
        return [write for write in writes if self.may_grant(write.author, write.event.exemption, write.event.to)]


def requests(view: View) -> list[Write[GrantRequested]]:
    return [write for key in view.registers(GrantRequested.table) for write in view.live(GrantRequested.table, key)[:1]]


def sealed(text: bytes, secret: bytes, readers: Iterable[Member]) -> tuple[bytes, tuple[bytes, ...]]:
    """A request's text and keys. `secret` is 32 random bytes."""
    keys = tuple(SealedBox(BoxKey(member.transport)).encrypt(secret) for member in readers)
    return bytes(SecretBox(secret).encrypt(text)), keys


def opened(text: bytes, keys: Iterable[bytes], reader: Identity) -> bytes | None:
    box = SealedBox(PrivateKey(reader.transport_secret))
    for key in keys:
        with suppress(CryptoError, ValueError, TypeError):
            return SecretBox(box.decrypt(key)).decrypt(text)
    return None

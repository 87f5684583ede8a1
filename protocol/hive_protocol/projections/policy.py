"""The team's policies, which only admins write. What a rule means for a call is decided on each device."""

import functools
from collections.abc import Collection
from hashlib import sha256
from typing import Annotated, Literal

from msgspec import Meta, Struct, field, structs

from hive_protocol import codec, limits
from hive_protocol.events import Key, Setting
from hive_protocol.membership import Membership
from hive_protocol.projections.calls import AuditLevel
from hive_protocol.projections.trust import Level
from hive_protocol.registers import View, Write

PolicyName = Annotated[str, Meta(pattern=r"^[a-z0-9][a-z0-9_.-]{0,63}\Z")]
FREEZE = "freeze."
"""A freeze is a policy whose name starts so. No grant gets past it."""
Words = tuple[str, ...]
Risk = Literal[
    "loses-work",
    "rewrites-history",
    "deletes-outside",
    "reads-credentials",
    "drops-data",
    "destroys-infrastructure",
    "publishes",
    "needs-root",
]


class PolicyRule(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A condition that this version does not know would widen a rule, so it makes the event unreadable."""

    level: Level
    server: Words = ()
    tool: Words = ()
    read_only: bool | None = None
    destructive: bool | None = None
    run: Words = ()
    read: Words = ()
    write: Words = ()
    fetch: Words = ()
    when: str = ""
    who: Words = ()
    """Groups, and devices' keys in hexadecimal."""
    project: Words = ()
    until_ms: Annotated[int, Meta(ge=0, le=limits.LATEST_TIME_MS)] | None = None
    reason: str = ""
    risk: tuple[Risk, ...] = ()
    approvers: Words = ()
    """These are `admins`, groups, and devices' keys."""

    @property
    def is_about_tools(self) -> bool:
        """Whether it can match an MCP call."""
        return not (self.run or self.read or self.write or self.fetch)

    @property
    def is_about_own_tools(self) -> bool:
        """Whether it can match what an agent does with its shell, its files and the web."""
        names_tools = self.server or self.tool or self.read_only is not None or self.destructive is not None
        return not self.is_about_tools or not (names_tools or (self.when and not self.risk))

    @property
    def is_about_all(self) -> bool:
        return self.is_about_tools and self.is_about_own_tools and not self.risk


class Policy(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    servers: Literal["members", "admins"] = "members"
    personal_servers: bool = True
    groups: dict[str, Words] = field(default_factory=dict)
    rules: tuple[PolicyRule, ...] = ()
    audit: AuditLevel = "none"
    """The least that a device records, whatever a project says."""
    require_pins: bool = False
    require_sandbox: bool = False
    runners: Words = ()
    """These are the first words of the team's own commands that run another."""


class _PolicySetting(Setting):
    name: PolicyName
    table = "policies"
    admin_only = True
    all_hold = True

    def key(self, author: bytes) -> Key:
        return (self.name,)

    def subject(self) -> str:
        return f"the policy {self.name}"


class PolicyApplied(_PolicySetting, tag="policy.applied"):
    policy: Policy
    reason: str = ""

    exact = ("policy",)

    def precedence(self) -> int:
        return 1

    def restricts(self) -> bool:
        return True

    def meaning(self) -> object:
        return self.policy

    def blank(self) -> Setting:
        return PolicyRemoved(self.name)

    def describe(self) -> str:
        return f"applied the policy {self.name}" + (f": {self.reason}" if self.reason else "")


class PolicyRemoved(_PolicySetting, tag="policy.removed"):
    def describe(self) -> str:
        return f"removed the policy {self.name}"


class PolicyTried(Setting, tag="policy.tried"):
    """An admin asks each device to count what a policy would do to its record. It changes no call."""

    trial: PolicyName
    name: PolicyName
    policy: Policy
    until_ms: Annotated[int, Meta(ge=0, le=limits.LATEST_TIME_MS)]

    table = "trials"
    admin_only = True
    exact = ("policy",)

    def key(self, author: bytes) -> Key:
        return (self.trial,)

    def subject(self) -> str:
        return f"the trial {self.trial}"

    def describe(self) -> str:
        return f"began {self.subject()} of the policy {self.name} on everyone's record"


def trials(view: View) -> list[Write[PolicyTried]]:
    return [write for key in view.registers(PolicyTried.table) for write in view.live(PolicyTried.table, key)[:1]]


@functools.lru_cache(1 << 12)
def rule_id(rule: PolicyRule) -> str:
    """A rule is the same wherever it stands, and whatever reason it gives."""
    return sha256(codec.encode(codec.unshaped(structs.replace(rule, reason="")))).hexdigest()[:16]


def is_freeze(name: str) -> bool:
    return name.startswith(FREEZE)


def in_force(view: View) -> list[Write[PolicyApplied]]:
    """Every live version of every policy. None loses a merge, so no merge allows what one of them would not."""
    table = PolicyApplied.table
    writes = (write for key in sorted(view.registers(table)) for write in view.live(table, key))
    return [write for write in writes if isinstance(write.event, PolicyApplied)]


def fingerprint(view: View) -> str:
    """Equal on devices that have the same policies in force, and empty if there are none."""
    ids = sorted(write.id for write in in_force(view))
    return sha256(b"".join(ids)).hexdigest()[:16] if ids else ""


def admins_only(view: View, membership: Membership) -> Collection[bytes] | None:
    """Whose definitions and enables count, or None if everyone's do."""
    if all(write.event.policy.servers == "members" for write in in_force(view)):
        return None
    return {key for key in membership.storable if membership.role(key) == "admin"}

"""Members, invites and peers."""

from typing import Annotated, Literal, TypedDict

from hived.api.command import Command, Constraint, Outcome, Who

Role = Literal["viewer", "member", "admin"]
JoinProgress = Literal["fetching", "outside", "waiting", "member", "removed"]


class Peer(TypedDict):
    name: str
    device: str
    connected: bool
    """Whether it has a link of its own to this device."""
    via: Literal["link", "relay", "mailbox"] | None
    through: str | None
    """The peer that relays for it."""
    heard: str | None
    """How fresh its news is."""
    addresses: list[str]
    behind: int | None
    ahead: int | None
    reason: str | None


class MailboxReport(TypedDict):
    url: str
    branches: bool
    fetched: str | None
    unsent: int
    """How many of the commits here it lacks."""
    problem: str | None


PersonName = Annotated[str, Constraint(pattern=r"^\w[\w .@-]{0,63}\Z")]


class MemberReport(TypedDict):
    name: str
    device: str
    role: Role
    removed: bool
    this_device: bool


class Invite(TypedDict):
    token: str
    role: Role
    expires: str
    """Empty for a credential, which lasts until it is removed."""
    addresses: list[str]
    mailbox: str | None
    warnings: list[str]


class Listening(TypedDict):
    listen: str | None
    addresses: list[str]


class Synced(TypedDict):
    synced: list[str]
    unreachable: list[Peer]
    """Those that have no link of their own."""
    mailbox: MailboxReport | None


class Removal(TypedDict):
    name: str
    voided: int
    restored: int
    rotate: list[str]
    """The secrets that the team's servers use, and that the device may hold."""
    notes: list[str]


class Founded(TypedDict):
    workspace: str
    workspace_name: str
    device_name: str
    recovery_key: str


class Joined(TypedDict):
    workspace: str
    workspace_name: str
    device_name: str
    role: Role
    events: int
    pending: bool
    """Whether the request waits in the mailbox. Until that is answered, the device can do no more than a viewer."""
    calls_file: str | None
    """A device that holds a credential for CI records its calls in this file."""


class CreateInvite(Command[Invite], name="invite"):
    listen: str | None = None
    advertise: tuple[str, ...] = ()
    role: Role = "member"
    expires: str = "24h"
    person: PersonName | None = None


class SetPerson(Command[Outcome], name="members.person"):
    device: str
    person: PersonName


class CreateCredential(Command[Invite], name="invite.ci"):
    name: str
    listen: str | None = None
    advertise: tuple[str, ...] = ()


class PromoteMember(Command[Outcome], name="members.promote"):
    name: str
    role: Role
    recovery_key: bytes | None = None


class RemoveMember(Command[Removal], name="members.remove"):
    name: str
    reason: str = ""
    void_from: str | None = None
    accept_late: bool = False
    offline: bool = False
    recovery_key: bytes | None = None
    yes: bool = False


class Listen(Command[Listening], name="peers.listen"):
    address: str | None = None
    advertise: tuple[str, ...] = ()


class SetMailbox(Command[Outcome], name="peers.mailbox"):
    url: str | None = None
    branches: bool = False
    off: bool = False


class UseInvitesMailbox(Command[None], name="join.mailbox"):
    token: str
    name: str | None = None
    """If there is a name, the device also asks in the mailbox to be admitted under it."""


class GetJoinProgress(Command[JoinProgress], name="join.progress"):
    pass


class AddPeer(Command[list[Peer]], name="peers.add"):
    address: str


class ForgetPeer(Command[list[Peer]], name="peers.forget"):
    address: str


class ListPeers(Command[list[Peer]], name="peers.list", who=Who.ANYONE):
    pass


class SyncPeers(Command[Synced], name="sync", who=Who.ANYONE):
    timeout: Annotated[float, Constraint(ge=0)] = 30

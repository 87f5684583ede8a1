"""Who belongs to the workspace, and whose commits count.

Two admins who remove each other while apart must not both win, and a stolen laptop must gain
nothing by back-dating. Time cannot settle either, so rank does. The recovery key is first; admins
follow by their steps from it, then by the order of the admitting event; everyone else is last. A
removal counts only against a lower rank, and whoever a key admits ranks below it.

So what a key's acts are worth depends only on keys above it, and one pass from the top decides
everything: by the time we reach an admin, we know if it was removed, and at which cut.
"""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct

from hive_protocol import limits
from hive_protocol.codec import Hash, PublicKey
from hive_protocol.events import Event, Vocabulary
from hive_protocol.graph import Place, Reach

Role = Literal["viewer", "member", "admin"]
ROLES: tuple[Role, ...] = ("viewer", "member", "admin")
RECOVERY_NAME = "recovery key"

Label = Annotated[str, Meta(min_length=1, max_length=64)]


class WorkspaceFounded(Event, tag="workspace.founded"):
    name: Label

    def describe(self) -> str:
        return f"founded the workspace {self.name}"


class MemberAdmitted(Event, tag="member.admitted"):
    """A promotion is another admission: a key holds its best one."""

    device: PublicKey
    transport: PublicKey
    name: Label
    role: Role
    shared: bool = False
    """Whether many machines hold this viewer's key, as CI jobs do, so that it writes nothing at all."""

    def describe(self) -> str:
        return f"admitted {self.name} as {self.role}" + (" for CI" if self.shared else "")


class MemberRemoved(Event, tag="member.removed"):
    device: PublicKey
    name: Label
    cut: Annotated[tuple[Hash, ...], Meta(max_length=limits.COMMIT_HEADS // 2)]
    """The device's last accepted commits. They must be parents of this commit, so they arrive first."""
    reason: Annotated[str, Meta(max_length=1024)] = ""

    def describe(self) -> str:
        return f"removed {self.name}" + (f": {self.reason}" if self.reason else "")


MEMBERSHIP = Vocabulary([WorkspaceFounded, MemberAdmitted, MemberRemoved])


class Act(Struct, frozen=True):
    """An event of a membership commit, whether or not it counts."""

    id: bytes
    author: bytes
    place: Place
    event: Event
    cut: Reach

    @property
    def order(self) -> tuple[int, bytes]:
        return self.place.depth, self.id


class Member(Struct):
    key: bytes
    transport: bytes
    name: str
    role: Role
    is_shared: bool = False
    removal: Act | None = None


class Membership:
    """The verdict on a sequence of acts. Only the first one's position matters: it is the founding."""

    def __init__(self, acts: Sequence[Act] = ()) -> None:
        self.acts = tuple(acts)
        self.recovery_key = acts[0].author if acts else None
        self.name = acts[0].event.name if acts and isinstance(acts[0].event, WorkspaceFounded) else ""
        self.members: dict[bytes, Member] = {}
        self.counted: set[bytes] = {acts[0].id} if acts else set()
        self._ranks: dict[bytes, int] = {}
        self._removals: dict[bytes, Act] = {}

        admissions = [act.event for act in acts if isinstance(act.event, MemberAdmitted)]
        self.storable = {admission.device for admission in admissions}
        self.named_transports = {admission.transport for admission in admissions}
        if self.recovery_key:
            self.storable.add(self.recovery_key)
            self._resolve(self.recovery_key)
        for member in self.members.values():
            member.removal = self._removals.get(member.key)
        # Should two admissions claim one transport key, the better rank keeps it.
        by_rank = sorted(self.members.values(), key=lambda member: self.rank(member.key))
        self.by_transport = {member.transport: member for member in reversed(by_rank)}

    def _resolve(self, recovery_key: bytes) -> None:
        acts_of: dict[bytes, list[Act]] = defaultdict(list)
        for act in sorted(self.acts, key=lambda act: act.order):
            acts_of[act.author].append(act)
        admins = [(0, (0, b""), recovery_key)]
        while admins:
            steps, _, admin = heapq.heappop(admins)
            self._ranks[admin] = len(self._ranks)
            for act in acts_of[admin]:
                if not self._within_cut(admin, act.place):
                    continue
                match act.event:
                    case MemberAdmitted(device=device, role=role) if device != recovery_key:
                        self.counted.add(act.id)
                        # Admins are visited in order, so the first admission to a role is the best.
                        if self._admit(act.event) and role == "admin":
                            heapq.heappush(admins, (steps + 1, act.order, device))
                    case MemberRemoved(device=device) if device not in self._ranks:
                        self.counted.add(act.id)
                        if self._removals.get(device, act).author == admin:
                            self._removals[device] = act

    def _admit(self, event: MemberAdmitted) -> bool:
        held = self.members.get(event.device)
        if held and ROLES.index(held.role) >= ROLES.index(event.role):
            return False
        is_shared = event.shared and event.role == "viewer"
        self.members[event.device] = Member(event.device, event.transport, event.name, event.role, is_shared)
        return True

    def _within_cut(self, author: bytes, place: Place) -> bool:
        return place.seq <= self.accepted_until(author, place.lane, place.seq)

    def accepted_until(self, author: bytes, lane: int, top: int) -> int:
        """How far into a lane, whose last commit is `top`, the author's removal lets it stand."""
        removal = self._removals.get(author)
        return min(top, removal.cut.get(lane, 0)) if removal else top

    def role(self, key: bytes) -> Role | None:
        """The best role that a key was given, even if it was removed since."""
        if key == self.recovery_key:
            return "admin"
        member = self.members.get(key)
        return member.role if member else None

    def standing(self, author: bytes, place: Place) -> Role | None:
        """The role with which a commit counts, or None if it is void."""
        role = self.role(author)
        return role if role != "viewer" and self._within_cut(author, place) else None

    def may_record(self, author: bytes, place: Place) -> bool:
        """Whether an activity commit counts. A viewer's does too."""
        return self.role(author) is not None and not self.is_shared(author) and self._within_cut(author, place)

    def is_shared(self, key: bytes) -> bool:
        return key in self.members and self.members[key].is_shared

    def rank(self, key: bytes) -> int:
        """Lower is better. All who are not admins share the last rank."""
        return self._ranks.get(key, len(self._ranks))

    def name_of(self, key: bytes) -> str:
        if key == self.recovery_key:
            return RECOVERY_NAME
        member = self.members.get(key)
        return member.name if member else key.hex()[:12]

    def present(self) -> list[Member]:
        return [member for member in self.members.values() if not member.removal]

    def free_name(self, wanted: str) -> str:
        taken = {member.name.lower() for member in self.present()}
        names = itertools.chain([wanted], (f"{wanted[:58]}-{number}" for number in itertools.count(2)))
        return next(name for name in names if name.lower() not in taken)

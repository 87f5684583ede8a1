"""Promoting, removing and finding members."""

from collections.abc import Callable

from hive_protocol.commit import Class
from hive_protocol.draft import Draft
from hive_protocol.events import event_id, spell
from hive_protocol.graph import Span
from hive_protocol.keys import Identity
from hive_protocol.membership import ROLES, Member, MemberAdmitted, MemberRemoved, Membership
from hive_protocol.projections import SETTINGS, catalog, vault
from hive_protocol.projections.people import People
from hived.api.caller import Caller
from hived.api.command import Outcome
from hived.api.errors import ConfirmationError, HiveError, nearest
from hived.api.team import MemberReport, PromoteMember, Removal, RemoveMember, SetPerson, SyncPeers
from hived.base.wording import bulleted, counted, listed
from hived.clients.manifests.references import is_secret_name, names_in
from hived.core.device import keys
from hived.core.device.device import Device
from hived.core.log.feed import Feed
from hived.core.log.log import now_ms
from hived.core.log.notices import StandingChange, standing_changes
from hived.core.log.writer import Writer
from hived.core.runtime.pacing import paced
from hived.team.peers import Peers
from hived.team.people import policies_naming, set_person

FETCH_S = 20


class Members:
    def __init__(self, writer: Writer, device: Device, peers: Peers) -> None:
        self._peers = peers
        self._writer = writer
        self._replica = writer.replica
        self._identity = device.identity
        self._secrets = device.secrets

    @PromoteMember.handler
    async def promote(self, caller: Caller, request: PromoteMember) -> Outcome:
        signer, role = self._signer(request.recovery_key), request.role

        def promote(draft: Draft) -> bool:
            self._writer.require_admin("promote", signer.key)
            member = find_member(self._replica.membership, request.name)
            if member.removal:
                raise HiveError(f"{member.name} was removed", "invite it again with `hive invite`")
            if member.is_shared:
                raise HiveError(
                    f"{member.name} is a credential for CI, which stays read-only", "see `hive invite --help`"
                )
            if ROLES.index(role) < ROLES.index(member.role):
                raise HiveError(
                    f"{member.name} is already {member.role}, and roles only go up",
                    f"remove it, then run `hive invite --role {role}`",
                )
            # The recovery key may repeat an admission, which lifts an admin to the rank just below it.
            if role != member.role or request.recovery_key:
                draft.append(MemberAdmitted(member.key, member.transport, member.name, role))
            return bool(draft.events)

        return Outcome(changed=await self._writer.append(promote, Class.MEMBERSHIP, signer), notes=[])

    @SetPerson.handler
    async def set_person(self, caller: Caller, request: SetPerson) -> Outcome:
        self._writer.require_admin("say whose a device is")
        membership = self._replica.membership
        device = find_member(membership, request.device).key
        await self._writer.append(lambda draft: set_person(draft, membership, device, request.person))
        devices = People(self._replica.state, membership).devices(device)
        names = listed([one.name for one in membership.present() if one.key.hex() in devices])
        sharing = policies_naming(self._replica.state, devices) if len(devices) > 1 else []
        notes = [f"what {write.event.subject()} gives or denies one of {names} holds for each" for write in sharing]
        return Outcome(changed=True, notes=notes)

    @RemoveMember.handler
    async def remove(self, caller: Caller, request: RemoveMember) -> Removal:
        signer, reason = self._signer(request.recovery_key), self._writer.screen.mask(request.reason)[:1024]

        def remove(draft: Draft) -> Member:
            self._writer.require_admin("remove a member", signer.key)
            member = find_member(self._replica.membership, request.name)
            self._require_rank(signer, member)
            if member.removal and not (request.void_from or request.accept_late):
                raise HiveError(
                    f"{member.name} is already removed",
                    "--accept-late counts what it wrote since; --void-from EVENT voids more",
                )
            draft.append(MemberRemoved(member.key, member.name, self._cut(member, request.void_from), reason))
            return member

        member, _ = await self._rehearse(remove, signer)
        fetched = [] if request.offline or member.removal else await self._fetch(member)
        member, changes = await self._rehearse(remove, signer)
        if not request.yes:
            raise ConfirmationError(
                f"removing {member.name} needs confirmation", preview=self._preview(member, changes, fetched)
            )
        commands = [one.event.label() for one in vault.shared(self._replica.state) if one.author == member.key]
        await self._writer.append(remove, Class.MEMBERSHIP, signer)
        voided = {change.id for change in changes if not change.counts}
        restored = len(changes) - len(voided)
        notes, rotate = (
            ["it keeps the history that it already has, and any secrets that were set on it"],
            self._in_use(),
        )
        if kept := [one for one in self._writer.memory.kept() if one.id in voided]:
            notes.append(f"{counted(len(kept), 'void restriction')} will hold until you decide, in `hive approvals`")
        if commands:
            notes.append(
                f"its commands for {', '.join(commands)} no longer run; share each with `hive secret set --team`"
            )
        if rotate:
            notes.append(f"rotate these, and end its access to any vault: {', '.join(rotate)}")
        if not any(other.role == "admin" for other in self._replica.membership.present()):
            notes.append("no admin is left: run `hive members promote NAME --role admin --recovery-key FILE`")
        return Removal(name=member.name, voided=len(voided), restored=restored, rotate=rotate, notes=notes)

    async def _fetch(self, member: Member) -> list[str]:
        """Fetch what the member has already shared, since the removal voids all else. Returns lines about that."""
        before = {lane.top.lane: lane.top.seq for lane in self._replica.graph.lanes_of(member.key)}
        hint = "try again when that works, or add --offline, which voids whatever it wrote that this device lacks"
        try:
            synced = await self._peers.sync(Caller(), SyncPeers(timeout=FETCH_S))
        except HiveError as error:
            raise HiveError(f"hive cannot fetch what {member.name} has written: {error.message}", hint) from error
        others = [peer["name"] for peer in synced["unreachable"] if peer["device"] != member.key.hex()]
        if others and not (synced["synced"] or synced["mailbox"]):
            raise HiveError(f"{listed(others)} may hold what {member.name} has written, and cannot be reached", hint)
        tops = [lane.top for lane in self._replica.graph.lanes_of(member.key)]
        spans = [Span(top.lane, before.get(top.lane, 0), top.seq) for top in tops]
        commits = (one.commit for one in self._replica.archive.spans(spans) if one.commit.header.class_ is Class.STATE)
        return [
            self._line(StandingChange(event_id(commit.id, index), member.key, event, True))
            for commit in commits
            for index, event in enumerate(SETTINGS.read(commit.records))
        ]

    def _in_use(self) -> list[str]:
        """The names of the secrets that the team's servers are given."""
        state = self._replica.state
        references = (name for write in catalog.installations(state) for name in names_in(write.event.definition))
        stored = {name for _, name in self._secrets.entries()}
        names = {name for name in references if name in stored or is_secret_name(name.upper())}
        return sorted(names | {write.event.name for write in vault.shared(state)})

    def _signer(self, recovery_key: bytes | None) -> Identity:
        signer = self._identity if recovery_key is None else keys.parse(recovery_key, "that file")
        if recovery_key is not None and signer.key != self._replica.membership.recovery_key:
            raise HiveError("that is not this workspace's recovery key", "use the file that `hive init` made")
        return signer

    def _require_rank(self, signer: Identity, member: Member) -> None:
        membership, hint = self._replica.membership, "ask an admin of higher rank, or add --recovery-key FILE"
        if member.key == signer.key:
            raise HiveError("a device cannot remove itself", hint)
        if membership.rank(member.key) <= membership.rank(signer.key):
            raise HiveError(f"{member.name} outranks this device", hint)
        if member.removal and membership.rank(member.removal.author) < membership.rank(signer.key):
            remover = membership.name_of(member.removal.author)
            raise HiveError(f"{member.name} was removed by {remover}, who outranks this device", hint)

    def _cut(self, member: Member, void_from: str | None) -> tuple[bytes, ...]:
        if void_from is None:
            return tuple(lane.tip for lane in self._replica.graph.lanes_of(member.key))
        header = Feed(self._writer.log).find(void_from)[0].commit.header
        if header.author != member.key:
            raise HiveError(f"{member.name} did not write {void_from}", f"see `hive log --author {member.name}`")
        return (header.prev,) if header.prev else ()

    async def _rehearse(
        self, remove: Callable[[Draft], Member], signer: Identity
    ) -> tuple[Member, list[StandingChange]]:
        """Who would be removed and what would change standing, from a commit that is staged and never stored."""
        await self._writer.settled()
        draft = self._replica.draft(signer.key, Class.MEMBERSHIP)
        member = draft.run(remove)
        batch = self._replica.stage([self._replica.seal(draft, signer, now_ms())])
        return member, await paced(standing_changes(self._replica, batch))

    def _preview(self, member: Member, changes: list[StandingChange], fetched: list[str]) -> str:
        lines = [f"{member.name} ({member.role}, {member.key.hex()[:12]}) will be cut off."]
        devices = People(self._replica.state, self._replica.membership).devices(member.key) - {member.key.hex()}
        if others := [one.name for one in self._replica.membership.present() if one.key.hex() in devices]:
            lines.append(f"The same person also has {', '.join(others)}, which this does not remove.")
        if fetched:
            lines += ["These have just arrived from it, and stand unless --void-from names them:", bulleted(fetched)]
        for counts, fate in ((False, "become void"), (True, "count again")):
            if events := [self._line(change) for change in changes if change.counts == counts]:
                lines += [f"{counted(len(events), 'event')} will {fate}:", bulleted(events)]
        if not changes:
            lines.append("No event that this device has seen will become void.")
        lines.append("Whatever it wrote that has not reached this device, or writes later, will be void.")
        return "\n".join(lines)

    def _line(self, change: StandingChange) -> str:
        commit, index = spell(change.id).split(":")
        return f"{commit[:8]}:{index} {self._replica.membership.name_of(change.author)} {change.event.describe()}"


def report(membership: Membership, own_key: bytes) -> list[MemberReport]:
    """Best rank first."""
    return [
        MemberReport(
            name=member.name,
            device=member.key.hex(),
            role=member.role,
            removed=member.removal is not None,
            this_device=member.key == own_key,
        )
        for member in sorted(membership.members.values(), key=lambda m: (membership.rank(m.key), m.name, m.key))
    ]


def find_person(people: People, membership: Membership, name: str) -> bytes:
    """The key of one of a person's devices, from their name or that of a device."""
    return next(iter(people.named(name)), None) or find_member(membership, name).key


def find_member(membership: Membership, name: str) -> Member:
    """Find a member by name or by the start of its key. A name that was used again means today's holder."""
    members, wanted = list(membership.members.values()), name.lower()
    found = [m for m in members if m.name.lower() == wanted]
    found = found or [m for m in members if len(wanted) >= 6 and m.key.hex().startswith(wanted)]
    found = [m for m in found if not m.removal] or found
    if not found:
        hint = nearest(name, (member.name for member in members), "see `hive members list`")
        raise HiveError(f"there is no member {name}", hint)
    if len(found) > 1:
        devices = ", ".join(member.key.hex()[:12] for member in found)
        raise HiveError(f"{len(found)} devices are called {name}", f"name one by its key: {devices}")
    return found[0]

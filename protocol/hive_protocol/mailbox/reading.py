"""What one device can read in the mailbox, and the order in which to take its commits in."""

import heapq
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from hive_protocol.commit import Commit
from hive_protocol.errors import MalformedError
from hive_protocol.graph import Span
from hive_protocol.keys import Identity
from hive_protocol.mailbox import sealing, spans
from hive_protocol.mailbox.sealing import Contents, Index
from hive_protocol.membership import MemberAdmitted
from hive_protocol.messages import Message
from hive_protocol.replica import Replica


@dataclass(eq=False)
class Bundle:
    """One git commit of a ref. What is learnt about it stays true, because its name is a hash of it."""

    name: str
    index: Index | None
    """None if the ref's device did not sign it."""
    key: bytes = b""
    contents: Contents | None = None
    runs: spans.Runs | None = None
    """The good commits in its pages, once those have been read. What its author claims is never taken on trust."""
    size: int = 0
    held: list[Span] | None = None
    """These are the bundle's runs, once all of them are stored here."""

    def open_with(self, keys: Iterable[bytes | None]) -> Contents | None:
        for key in keys if self.index and not self.contents else ():
            if key and self.index and (contents := sealing.read_contents(key, self.index)):
                self.key, self.contents = key, contents
                break
        return self.contents


class Survey:
    """The mailbox at one moment. `refs` has each device's bundles, newest first."""

    def __init__(self, replica: Replica, identity: Identity, refs: Mapping[bytes, Sequence[Bundle]]) -> None:
        self.replica = replica
        self.identity = identity
        self.refs = {device: bundles for device, bundles in refs.items() if bundles and not self._is_cut_off(device)}
        self.opened = {device: self._open(bundles, []) for device, bundles in self.refs.items()}
        """This holds the newest bundle of each ref that opens, and those that its key leads to."""
        shared = [
            pair for chain in self.opened.values() if chain and chain[0].contents for pair in chain[0].contents.shared
        ]
        for device, bundles in self.refs.items():
            if self.opened[device][:1] != [bundles[0]]:
                self.opened[device] = self._open(bundles, list({key for owner, key in shared if owner == device}))

    def _is_cut_off(self, device: bytes) -> bool:
        membership = self.replica.membership
        member = membership.members.get(device)
        return bool(member.removal) if member else device in membership.storable

    def _open(self, bundles: Sequence[Bundle], shared: list[bytes]) -> list[Bundle]:
        chain: list[Bundle] = []
        for bundle in bundles:
            if chain and (newer := chain[-1].contents):
                if not bundle.open_with([newer.previous]) or bundle.key != newer.previous:
                    break
                chain.append(bundle)
            elif bundle.open_with(self._keys_to_try(bundle, shared)):
                chain.append(bundle)
        return chain

    def _keys_to_try(self, bundle: Bundle, shared: list[bytes]) -> Iterator[bytes | None]:
        if bundle.index:
            yield sealing.unseal(bundle.index.keys, sealing.label(self.identity.key), self.identity.transport_secret)
            yield from shared

    def note_held(self) -> None:
        """Mark each bundle whose commits have all been stored by now."""
        for bundle in itertools.chain(*self.opened.values()):
            if bundle.held is None and bundle.runs is not None:
                bundle.held = spans.spans_of(self.replica, bundle.runs)

    def unread(self) -> list[Bundle]:
        """Those that were never read, or hold commits that could not be stored then."""
        self.note_held()
        return [bundle for chain in self.opened.values() for bundle in chain if bundle.held is None]

    def of_members(self) -> dict[bytes, list[Bundle]]:
        """A stranger's ref is read, since it may hold its own admission, but nothing is left to it."""
        present = {member.key for member in self.replica.membership.present()}
        return {device: chain for device, chain in self.opened.items() if chain and device in present}

    def is_closed_to_heir(self) -> bool:
        """Whether the recovery key admitted this device, and no member that uses the mailbox has heard of that."""
        own, membership = self.identity.key, self.replica.membership
        by_recovery = (act.event for act in membership.acts if act.author == membership.recovery_key)
        present = self.refs.keys() & {member.key for member in membership.present()} - {own}
        # A newcomer's ref holds only its request to join, which is sealed for no member.
        others = [device for device in present if (index := self.refs[device][0].index) and index.keys]
        is_closed = bool(others) and not any(self.opened[device] for device in others)
        return is_closed and any(isinstance(one, MemberAdmitted) and one.device == own for one in by_recovery)

    def is_read_by_all(self, device: bytes) -> bool:
        """Members who disagree about a removal skip different refs, and what would settle it must not lie only there.

        A member's newest bundle shows whom it counts in. While no act is a removal or void, nothing is skipped here.
        """
        membership = self.replica.membership
        if len(membership.counted) == len(membership.acts) and len(membership.present()) == len(membership.members):
            return True
        return all(head.index and head.index.is_for(device) for head, *_ in self.of_members().values())

    def letter(self, sender: bytes, label: bytes) -> Message | None:
        indexes = (bundle.index for bundle in self.refs.get(sender, ()) if bundle.index)
        letters = (sealing.read_letter(index, label, self.identity.transport_secret) for index in indexes)
        return next(filter(None, letters), None)


class Intake:
    """A commit's parents may be in any ref, so pages are merged by depth. Only those that overlap are in memory."""

    def __init__(self, bundles: Iterable[Bundle]) -> None:
        self._runs: dict[Bundle, spans.Runs] = {bundle: {} for bundle in bundles}
        self._sizes = dict.fromkeys(self._runs, 0)
        self._waiting: list[tuple[int, int, Commit, Bundle]] = []
        self._arrivals = 0

    def pages(self) -> list[tuple[int, Bundle, int]]:
        """Each one's least depth, bundle and number, in the order in which to `add` them."""
        pages = [(d, b, n) for b in self._runs if b.contents for n, d in enumerate(b.contents.pages)]
        return sorted(pages, key=lambda page: page[0])

    def read(self, bundle: Bundle, file: bytes) -> list[sealing.PageEntry]:
        try:
            return sealing.read_page(bundle.key, file)
        except MalformedError:
            return []

    def add(self, bundle: Bundle, page: list[sealing.PageEntry], checked: Iterable[Commit | MalformedError]) -> None:
        """A page counts up to its first fault."""
        for entry, commit in zip(page, checked, strict=True):
            if isinstance(commit, MalformedError):
                return
            self._arrivals += 1
            heapq.heappush(self._waiting, (entry.depth, self._arrivals, commit, bundle))

    def take(self, before_depth: float) -> list[Commit]:
        commits = []
        while self._waiting and self._waiting[0][0] < before_depth:
            _, _, commit, bundle = heapq.heappop(self._waiting)
            spans.extend(self._runs[bundle], commit)
            self._sizes[bundle] += commit.packed.size
            commits.append(commit)
        return commits

    def finish(self) -> None:
        for bundle, runs in self._runs.items():
            bundle.runs, bundle.size = runs, self._sizes[bundle]

"""What the mailbox lacks, and the bundle that adds it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import nacl.utils

from hive_protocol import limits, messages
from hive_protocol.graph import Span, Stored
from hive_protocol.keys import Identity
from hive_protocol.mailbox import sealing, spans
from hive_protocol.mailbox.reading import Bundle, Survey
from hive_protocol.mailbox.sealing import Contents, Index, Sealed
from hive_protocol.messages import Join, Message

SMALL_BUNDLES = 12
"""Once a ref ends in this many, the next bundle takes the place of some."""
GROWTH = 4
"""A bundle takes in each that is up to this many times its size so far, so a commit is rewritten only a few times."""


class Letter(NamedTuple):
    transport: bytes
    message: Message


class Outgoing:
    """One device's next bundle. `letters` is all that it has to say to those who are no members, by label."""

    def __init__(self, survey: Survey, letters: Mapping[bytes, Letter], *, may_rewrite: bool = True) -> None:
        self._replica = survey.replica
        self._identity = survey.identity
        self._letters = letters
        self._members = survey.replica.membership.present()
        self._may_rewrite = may_rewrite
        self._others = survey.of_members()
        self._own = self._others.pop(survey.identity.key, [])
        self._relied_on = {device: chain for device, chain in self._others.items() if survey.is_read_by_all(device)}
        written = survey.refs.get(survey.identity.key, ())
        self.parent = written[0] if written else None
        """The bundle that it follows. Final once the pages are written."""
        if self._own[:1] != [self.parent] or (may_rewrite and len(self._own) != len(written)):
            self._own, self.parent = [], None if may_rewrite else self.parent  # the ref is garbled, or only a request
        self.missing = spans.without(self._replica.graph.beyond({}), _held([*self._relied_on.values(), self._own]))
        self._runs: spans.Runs = {}
        self.bundle = Bundle("", None, nacl.utils.random(), runs=self._runs)
        self._depths: list[int] = []

    def has_news_for_newcomers(self) -> bool:
        """Whether some member has no way to open some ref, or a letter has not been sent."""
        heads = [chain[0] for chain in (self._own, *self._others.values()) if chain]
        for member in self._members:
            readable = [head for head in heads if head.index and head.index.is_for(member.key)]
            shared = {key for head in readable if head.contents for _, key in head.contents.shared}
            if any(head not in readable and head.key not in shared for head in heads):
                return True
        return any(isinstance(letter.message, messages.Verdict) for letter in self._unsent_letters().values())

    def pages(self) -> Iterator[bytes | None]:
        """The files 0, 1, 2..., with a None after each commit, so that a caller can stay responsive."""
        yield from self._pages_of(self.missing, limits.BUNDLE_BYTES)
        if self._may_rewrite and (count := _compacted([bundle.size for bundle in self._own], self.bundle.size)):
            replaced, self._own = self._own[:count], self._own[count:]
            self.parent = self._own[0] if self._own else None
            # Of two devices that published the same commits, only the one with the higher key may drop them.
            lower = [chain for device, chain in self._relied_on.items() if device < self._identity.key]
            kept = spans.without(self._replica.graph.beyond({}), _held([replaced]))
            again = spans.without(self._replica.graph.beyond({}), [*kept, *_held([*lower, self._own])])
            yield from self._pages_of(again, float("inf"))

    def _pages_of(self, wanted: list[Span], most_bytes: float) -> Iterator[bytes | None]:
        page: list[Stored] = []
        start = self.bundle.size
        for stored in self._replica.archive.spans(wanted):
            page.append(stored)
            self.bundle.size += stored.commit.packed.size
            if self.bundle.size - start >= limits.PAGE_BYTES or len(page) == limits.PAGE_COMMITS:
                yield self._page(page)
                page, start = [], self.bundle.size
                if self.bundle.size >= most_bytes:
                    return
            yield None
        if page:
            yield self._page(page)

    def _page(self, commits: list[Stored]) -> bytes:
        self._depths.append(min(stored.place.depth for stored in commits))
        for stored in commits:
            spans.extend(self._runs, stored.commit)
        return sealing.write_page(self.bundle.key, commits)

    def index(self, time_ms: int) -> bytes:
        """The file `index`, once the pages are written."""
        bundle = self.bundle
        shared = tuple(
            (device, head.key)
            for device, (head, *_) in self._others.items()
            if head.index and not all(head.index.is_for(member.key) for member in self._members)
        )
        bundle.contents = Contents(tuple(self._depths), self._own[0].key if self._own else None, shared)
        bundle.index = Index(
            workspace=self._replica.workspace,
            time_ms=time_ms,
            keys=tuple(sealing.seal(sealing.label(one.key), one.transport, bundle.key) for one in self._members),
            letters=_sealed(self._unsent_letters()),
            contents=sealing.write_contents(bundle.key, bundle.contents),
        )
        return sealing.write_index(self._identity, bundle.index)

    def _unsent_letters(self) -> dict[bytes, Letter]:
        sent = {sealed.label for bundle in self._own if bundle.index for sealed in bundle.index.letters}
        return {label: letter for label, letter in self._letters.items() if label not in sent}


def join_request(identity: Identity, workspace: bytes, join: Join, time_ms: int) -> bytes:
    """The `index` of a bundle that holds nothing but a letter to whoever issued the ticket."""
    letters = _sealed({sealing.label(join.ticket): Letter(join.ticket, join)})
    return sealing.write_index(identity, Index(workspace=workspace, time_ms=time_ms, letters=letters))


def verdict_label(device: bytes, request: Index) -> bytes:
    """Each request has its own, so that a second try is not answered by the verdict on the first."""
    return sealing.label(device, *(sealed.box for sealed in request.letters))


def _sealed(letters: Mapping[bytes, Letter]) -> tuple[Sealed, ...]:
    return tuple(sealing.seal(label, to, messages.encode(message)) for label, (to, message) in letters.items())


def _held(chains: Iterable[Sequence[Bundle]]) -> list[Span]:
    return [span for chain in chains for bundle in chain for span in bundle.held or ()]


def _compacted(sizes: Sequence[int], size: int) -> int:
    """How many of a ref's newest bundles the next one should replace."""
    if len(sizes) < SMALL_BUNDLES or max(sizes[:SMALL_BUNDLES]) > limits.BUNDLE_BYTES // 2:
        return 0
    for count, older in enumerate(sizes):
        if older > max(GROWTH * size, 4 * limits.KIB) or size + older > limits.BUNDLE_BYTES:
            return count
        size += older
    return len(sizes)

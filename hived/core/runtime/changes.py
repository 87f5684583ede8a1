"""Who is told of what. Whoever changes something fires its topic, and whoever reads that topic wakes.

A topic carries no data. It says "look again", so a reader that was busy misses nothing, and a burst costs one look.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Collection
from enum import IntEnum, auto
from typing import TypeVar

import trio

T = TypeVar("T")


class Topic(IntEnum):
    MEMBERS = auto()
    ADDRESSES = auto()
    MAILBOX = auto()
    """Which mailbox the team has, and which this device uses."""
    SERVERS = auto()
    """The catalog, what is enabled, and this device's own settings and approvals for servers."""
    TRUST = auto()
    POLICY = auto()
    """The policies, a rule's running out, and which repository each project is."""
    SESSIONS = auto()
    AGENTS = auto()
    TODOS = auto()
    RUNS = auto()
    MEASUREMENTS = auto()
    """What sessions have changed, as measured here and as other devices share it."""

    # The rest are never in the log's state.
    AGENT_STATES = auto()
    MESSAGES = auto()
    """What waits to be typed into this device's agents."""
    INBOX = auto()
    """Reports between this device's agents, and what has been read."""
    LANDINGS = auto()
    """A landing is about to push, and may end without knowing whether that went through."""
    QUEUE = auto()
    """This device's runners, and the todos that they have in hand."""
    LINKS = auto()
    TOOLS = auto()
    """Which servers are running, what they offer, and what of that is approved."""
    SECRETS = auto()
    FINGERPRINTS = auto()
    CLIENTS = auto()
    """hive has connected or disconnected one."""
    SETTINGS = auto()
    TERMINALS = auto()
    SAVES = auto()
    """Something wrote to a file in a project's `.hive/`."""
    CONFIG = auto()
    APPROVALS = auto()
    WARNINGS = auto()


EVERY_TOPIC = tuple(Topic)
_PAGE_GAP_S = 0.4
_LONGEST_WAIT_S = 10.0


class Changes:
    """A version is a reading of one counter, so versions of different topics compare."""

    def __init__(self) -> None:
        self._calm_s = -math.inf
        self._counter = itertools.count(1)
        self._latest = dict.fromkeys(Topic, 0)
        self._by_subject: dict[tuple[Topic, str | None], int] = {}
        self._waiting: dict[trio.Event, Collection[Topic]] = {}

    def fire(self, topic: Topic, subject: str | None = None) -> None:
        """With a subject, such as a server's id, nothing else under the topic has changed."""
        self._latest[topic] = self._by_subject[topic, subject] = next(self._counter)
        for event, topics in self._waiting.items():
            if topic in topics:
                event.set()

    def note_history(self) -> None:
        """Note that history is pouring in, so that the state is about to change again."""
        self._calm_s = trio.current_time() + _PAGE_GAP_S

    async def calm(self) -> None:
        """Wait for history to stop pouring in, but not for long."""
        limit_s = trio.current_time() + _LONGEST_WAIT_S
        while trio.current_time() < (until_s := min(self._calm_s, limit_s)):
            await trio.sleep_until(until_s)

    def version(self, topics: Collection[Topic]) -> int:
        return max(map(self._latest.__getitem__, topics), default=0)

    def version_of(self, subject: str, topics: Collection[Topic]) -> int:
        return max(self._by_subject.get((topic, about), 0) for topic in topics for about in (subject, None))

    async def after(self, version: int, topics: Collection[Topic]) -> None:
        """Wait until the version of some topics differs from this one."""
        if self.version(topics) == version:
            self._waiting[fired := trio.Event()] = topics
            try:
                await fired.wait()
            finally:
                del self._waiting[fired]

    def cached(self, topics: Collection[Topic], compute: Callable[[], T]) -> Callable[[], T]:
        """A function that computes again only after a change."""
        at_version = functools.lru_cache(1)(lambda version: compute())
        latest = operator.itemgetter(*topics)
        return lambda: at_version(latest(self._latest))

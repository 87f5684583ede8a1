"""All that the two jobs need to know of each other. The daemon hands these over, so neither half imports the other."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from hived.api.caller import Caller


class SessionClone(NamedTuple):
    session: str
    project: Path
    folder: Path
    """The folder in the clone that stands for the project."""


class Scopes(Protocol):
    """Sessions, seen as the scopes that trust and servers can be limited to."""

    def scope(self, wanted: str | None) -> str | None:
        """Return the id of the session that someone named. Raises HiveError if there is no such live session."""

    def outer(self, id: str) -> tuple[str, ...]:
        """Return the sessions of the agents above a worker, whose limits bind the worker too."""

    def name_of(self, id: str) -> str:
        """Return the name of one of this device's sessions, or else nothing."""

    def has_ended(self, id: str) -> bool: ...

    def active_ids(self) -> list[str]: ...

    def clones(self) -> list[SessionClone]: ...

    def occupying(self, id: str | None) -> AbstractContextManager[None]:
        """Keep a session's clone from being reset while something runs in it."""


class AgentSignals(Protocol):
    """What the gateway and the hook learn about an agent's state."""

    def note_listed(self, caller: Caller) -> None:
        """Note that the gateway has given a client its tools."""

    async def take_hook(self, caller: Caller, event: str, thread: str | None, reply: str | None = None) -> None: ...


class SessionUsage(Protocol):
    """What the record knows of one session."""

    async def spent_in(self, session: str) -> tuple[int, float | None]:
        """Return its tokens so far, and their price in dollars if that is known."""

    async def commands_in(self, session: str) -> list[str]: ...


class ParkedCalls(Protocol):
    """The calls of unattended agents that nobody answered in time. Each still waits in the inbox."""

    def answer_for(self, session: str) -> Literal["waiting", "approved", "rejected"] | None: ...

    async def hand_back(self, session: str) -> None:
        """Note that the agent has been told the answer."""

    async def forget(self, session: str) -> None: ...

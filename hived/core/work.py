"""All that governing needs to know about work. The daemon hands these over, so neither half imports the other."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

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

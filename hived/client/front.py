"""The client of hive's own front ends. It reaches every command, and is not part of the public API."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self, TypeVar

from hived.api.command import Command
from hived.api.history import ReadEvents
from hived.base.paths import Folder, Home
from hived.client.blocking import Hive
from hived.client.channel import Channel
from hived.client.events import EventPages, LoggedEvent
from hived.client.finding import find_workspace
from hived.client.sources import PathLike

R = TypeVar("R")


class CommandClient(Hive):
    @classmethod
    def open(cls, path: PathLike = ".", home: PathLike | None = None, *, anywhere: bool = False) -> Self:
        return cls(Channel(*find_workspace(Path(path), Home(home), anywhere=anywhere)))

    @property
    def folder(self) -> Folder:
        return self._channel.folder

    def do(self, command: Command[R]) -> R:
        return self._channel.call(command)

    def stream(self, query: ReadEvents, *, follow: bool) -> Iterator[LoggedEvent]:
        return iter(EventPages(self._channel, query, follow))

    def poll(self, command: Command[R]) -> R:
        """Give a command, without starting a daemon that was stopped."""
        return self._channel.poll(command)

    def in_session(self, session: str) -> Self:
        """Another client, which sees servers and trust as that session does."""
        return type(self)(Channel(self._channel.folder, self._channel.project, session))

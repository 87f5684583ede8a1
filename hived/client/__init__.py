"""hive from Python. What `__all__` names is the public API; `docs/python.md` describes it."""

from hived.api.errors import ConfirmationError, CursorError, DaemonGoneError, HiveError
from hived.client.asynchronous import AsyncHive, connect_async
from hived.client.blocking import Hive, connect
from hived.client.events import LoggedEvent as Event
from hived.client.workspaces import init, join, link, restore

__all__ = [
    "AsyncHive",
    "ConfirmationError",
    "CursorError",
    "DaemonGoneError",
    "Event",
    "Hive",
    "HiveError",
    "connect",
    "connect_async",
    "init",
    "join",
    "link",
    "restore",
]

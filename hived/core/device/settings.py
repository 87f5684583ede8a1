"""What this device remembers about a workspace, apart from its log."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from msgspec import Struct, field

from hive_protocol.membership import Role
from hived.base.paths import Folder
from hived.core.device import private_file
from hived.core.device.private import PrivateStore
from hived.core.runtime.changes import Changes


class OpenInvite(Struct):
    secret: bytes
    role: Role
    expires_ms: int
    used_by: bytes | None = None
    person: str | None = None


class Dismissal(Struct):
    """A peer's proof that this device was removed. It stands until that peer takes us back."""

    told_by: bytes
    reason: str


class Settings(Struct, omit_defaults=True):
    name: str = ""
    hub: bool = False
    projects: list[str] = field(default_factory=list)
    path: str = ""
    """The PATH of the terminal that last ran a command."""
    listen: str | None = None
    advertise: list[str] = field(default_factory=list)
    contacts: dict[bytes, list[str]] = field(default_factory=dict)
    """Members' transport keys and addresses, so that a device with no log can fetch one."""
    dial: list[str] = field(default_factory=list)
    """Addresses from `hive peers add`."""
    invites: list[OpenInvite] = field(default_factory=list)
    dismissal: Dismissal | None = None


@contextmanager
def editing_settings(folder: Folder) -> Iterator[Settings]:
    """Blocks. For founding and joining, which run while there is no daemon."""
    settings = PrivateStore(folder, Changes()).document("settings", Settings()).value
    yield settings
    private_file.write(folder.private, {("settings", ""): msgspec.json.encode(settings)})

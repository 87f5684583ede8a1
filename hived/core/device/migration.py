"""Moving release 1's twelve JSON files into `private.db`.

The database appears whole, by one rename, and the files are deleted only after that. A kill before the rename
leaves release 1's state as it was. A kill after it leaves files that the next start deletes.
"""

import hashlib

import msgspec

from hived.base.paths import Folder
from hived.core.device import private_file
from hived.core.device.private_file import LOSSES, Records

_FILES: dict[str, dict[str, str] | None] = {
    "settings": None,  # deleted first: without it, release 1 refuses to run on what is left
    "servers": None,
    "approvals": None,
    "edits": None,
    "secrets": {"by_server": "secrets"},
    "tools": {"by_server": "pins"},
    "issuers": {"by_url": "issuers"},
    "connections": {"by_file": "connections"},
    "config": {"approved": "approved_configs", "last_good": "last_good_configs"},
    "agents": {"by_id": "agents"},
    "sessions": {"by_id": "sessions"},
    "council": {"by_id": "runs"},
}
"""This names the collection that each map in each file becomes. With None, the whole file is one record."""


def migrate(folder: Folder) -> None:
    """Leave a database, which for a new device is empty, and no file of release 1."""
    paths = {name: folder.path / f"{name}.json" for name in _FILES}
    contents = {name: path.read_bytes() for name, path in paths.items() if path.is_file()}
    if not folder.private.exists():
        records = Records()
        if not contents and folder.daemon_log.exists() and folder.database.exists():
            private_file.set_aside(folder, folder.private.name, b"It was missing.\n")
            records[LOSSES] = b"true"
        for name, content in contents.items():
            try:
                records |= _records(name, content)
            except msgspec.DecodeError:
                private_file.set_aside(folder, paths[name].name, content)
                records[LOSSES] = b"true"
            records["migrated", name] = _digest(content)
        private_file.create(folder.private, records)
    migrated = private_file.read(folder.private)[0] if contents else {}
    for name, content in contents.items():
        if migrated.get(("migrated", name)) != _digest(content):  # put there since, and so in no record
            private_file.set_aside(folder, paths[name].name, content)
        paths[name].unlink()


def _records(name: str, content: bytes) -> Records:
    if (collections := _FILES[name]) is None:
        msgspec.json.decode(content, type=dict[str, msgspec.Raw])
        return {(name, ""): content}
    maps = msgspec.json.decode(content, type=dict[str, dict[str, msgspec.Raw]])
    return {
        (collection, key): bytes(value)
        for field, collection in collections.items()
        for key, value in maps.get(field, {}).items()
    }


def _digest(content: bytes) -> bytes:
    return msgspec.json.encode(hashlib.sha256(content).hexdigest())

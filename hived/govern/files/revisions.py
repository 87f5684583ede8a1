"""Every recent version of an editable file, so that a save can be compared with the one it began from."""

import re
import secrets
from hashlib import sha256
from pathlib import Path

from hived.base.atomic import write_atomically

KEPT = 1000


class Revisions:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._added = 0

    @staticmethod
    def new(rendered: bytes) -> str:
        """Random, and then a check by which any device can tell that nobody has edited the file."""
        return _name(secrets.token_hex(3), rendered)

    @staticmethod
    def is_unedited(revision: str, rendered: bytes) -> bool:
        return revision == _name(revision[:6], rendered)

    def keep(self, revision: str, content: bytes) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        write_atomically(self._folder / revision, content)
        if self._added % 100 == 0:
            for path in sorted(self._folder.iterdir(), key=lambda path: path.stat().st_mtime_ns)[:-KEPT]:
                path.unlink()
        self._added += 1

    def get(self, revision: str) -> bytes | None:
        path = self._folder / revision.lower()
        return path.read_bytes() if re.fullmatch("[0-9a-f]{12,16}", path.name) and path.is_file() else None


def _name(start: str, rendered: bytes) -> str:
    return start + sha256(start.encode(errors="replace") + rendered).hexdigest()[:10]

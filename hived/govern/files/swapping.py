"""A live file, whose previous version is kept, because a program that has it open may still write to it."""

import tempfile
from pathlib import Path

from hived.base.atomic import write_atomically
from hived.base.exchanging import exchange, put_in_place
from hived.base.texts import read_small, stamp_of

FILE_BYTES = 8 << 20


class SwappedFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._previous = path.parent / ".previous" / path.name
        self._displaced: bytes | None = None

    def stamp(self) -> object:
        return stamp_of(self.path), stamp_of(self._previous)

    def read(self) -> bytes | None:
        self._recover_late_save()
        return read_small(self.path, FILE_BYTES)

    def replace(self, expected: bytes | None, content: bytes) -> bool:
        """False, with the file as it was saved, if that is not what was expected."""
        own_folder(self._previous.parent)
        self._displaced = None
        if self._previous.is_dir() and not self._previous.is_symlink():
            self._previous.rename(tempfile.mkdtemp(prefix=f"{self.path.name}.", dir=self._previous.parent))
        write_atomically(self._previous, content, 0o644)
        is_done = put_in_place(self._previous, self.path, expected, FILE_BYTES)
        self._displaced = expected if is_done else None
        return is_done

    def _recover_late_save(self) -> None:
        """Bring back the replaced file if someone has written to it since."""
        if self._displaced is not None and read_small(self._previous, FILE_BYTES) not in (None, self._displaced):
            self._displaced = None
            exchange(self._previous, self.path)

    def shred_previous(self) -> None:
        self._displaced = None
        self._previous.unlink(missing_ok=True)


def own_folder(path: Path) -> None:
    """A checkout could make it a link, to have hive write elsewhere."""
    if path.is_symlink():
        path.unlink()
    path.mkdir(exist_ok=True)

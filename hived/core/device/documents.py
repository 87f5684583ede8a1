"""Small files that must be whole after a crash."""

import copy
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from hived.api.errors import HiveError

T = TypeVar("T")


def write_atomically(path: Path, content: bytes | Iterable[bytes], mode: int = 0o600) -> None:
    """Readers see the old content or the new, and the new is durable on return."""
    descriptor, scratch = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.", suffix=".tmp")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
            file.flush()
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        Path(scratch).replace(path)
    finally:
        Path(scratch).unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


class Document(Generic[T]):
    """A typed JSON file that only hive writes."""

    def __init__(self, path: Path, shape: type[T], on_change: Callable[[], None] = lambda: None) -> None:
        self.path = path
        self._on_change = on_change
        try:
            self.value = msgspec.json.decode(path.read_bytes(), type=shape) if path.exists() else shape()
        except msgspec.DecodeError as error:
            raise HiveError(f"{path} is damaged: {error}", "repair it, or put back a copy") from error

    @contextmanager
    def edit(self) -> Iterator[T]:
        """Change a copy, which becomes the value once it is on disk. Do not `await` inside."""
        edited = copy.deepcopy(self.value)
        yield edited
        if edited != self.value or not self.path.exists():
            write_atomically(self.path, msgspec.json.format(msgspec.json.encode(edited)) + b"\n")
            self.value = edited
            self._on_change()

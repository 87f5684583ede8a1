"""Writing a file so that it is whole after a crash, and clearing away what a crash leaves."""

import fcntl
import glob
import os
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def write_atomically(path: Path, content: bytes | Iterable[bytes], mode: int = 0o600) -> None:
    """Readers see the old content or the new, and the new is durable on return."""
    descriptor, scratch = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.", suffix=".tmp")
    try:
        with os.fdopen(descriptor, "wb") as file:
            fcntl.flock(descriptor, fcntl.LOCK_EX)  # which tells `remove_scratch` that its writer lives
            file.writelines([content] if isinstance(content, bytes) else content)
            file.flush()
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
            Path(scratch).replace(path)
    finally:
        Path(scratch).unlink(missing_ok=True)
    sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def remove_scratch(folder: Path, name: str | None = None) -> None:
    """Delete what killed writers left in a folder: of one file, or of any."""
    for scratch in folder.glob(f".{glob.escape(name) if name else '*'}.????????.tmp"):
        if scratch.is_file():
            with suppress(OSError), scratch.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                scratch.unlink()

"""Getting the bytes of a file that the user names."""

import os
from pathlib import Path

from hived.errors import HiveError

MANIFEST_BYTES = 1 << 20

PathLike = str | os.PathLike[str]


def read_file(path: PathLike, limit: int = MANIFEST_BYTES) -> bytes:
    try:
        with Path(path).expanduser().open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise HiveError(f"cannot read {path}: {(error.strerror or '').lower()}", "check the path") from error
    if len(content) > limit:
        raise HiveError(f"{path} is over {limit >> 20} MiB", "check that it is the right file")
    return content

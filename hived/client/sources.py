"""Getting the bytes of a file that the user names."""

import json
import os
from pathlib import Path

from hived.api.errors import HiveError

MANIFEST_BYTES = 1 << 20
PRESETS = {"linear": {"id": "linear", "transport": "http", "url": "https://mcp.linear.app/mcp"}}

PathLike = str | os.PathLike[str]


def read_source(source: PathLike) -> tuple[bytes, str]:
    """A manifest by its path, URL, GitHub shorthand or preset, and what to call it."""
    name = os.fspath(source)
    if Path(name).expanduser().exists() and not Path(name).is_dir():
        return read_file(name), name
    if name.lower() in PRESETS:
        return json.dumps(PRESETS[name.lower()]).encode(), name
    from hived.client.fetching import addresses, fetch

    urls = addresses(name) if isinstance(source, str) else []
    return (fetch(urls, MANIFEST_BYTES), name.partition("?")[0]) if urls else (read_file(name), name)


def read_file(path: PathLike, limit: int = MANIFEST_BYTES) -> bytes:
    try:
        with Path(path).expanduser().open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise HiveError(f"cannot read {path}: {(error.strerror or '').lower()}", "check the path") from error
    if len(content) > limit:
        raise HiveError(f"{path} is over {limit >> 20} MiB", "check that it is the right file")
    return content

"""The name under which a server's tool or prompt is offered. It depends on nothing else, so it is stable.

A plain name splits in one way only, at its first `__`. Every other name has no `__` and ends in a
hash, so the two kinds cannot collide, with each other or with hive's own tools.
"""

import functools
import hashlib
import json
import re

CHARACTERS = 64 - len("mcp__hive__")
_STEM_CHARACTERS = 16


@functools.lru_cache(maxsize=1 << 14)
def offered(server: str, name: str) -> str:
    plain = f"{server}__{name}"
    if len(plain) <= CHARACTERS and re.fullmatch(r"[\w-]+", plain, re.ASCII) and split(plain) == (server, name):
        return plain
    digest = hashlib.sha256(json.dumps([server, name]).encode()).hexdigest()[:10]
    return f"{_tidy(stem(server) + name)[: CHARACTERS - 11].rstrip('_')}_{digest}"


def split(name: str) -> tuple[str, str] | None:
    """The server and its own name for something, if the name is plain."""
    server, separator, own = name.partition("__")
    return (server, own) if separator else None


def stem(server: str) -> str:
    """What each of a server's hashed names starts with."""
    return _tidy(f"{server[:_STEM_CHARACTERS]}_")


def _tidy(text: str) -> str:
    return re.sub("[^A-Za-z0-9-]+", "_", text)


def pattern(server: str) -> str:
    """How a server's names start, for a reader."""
    return f"{server}__*" if offered(server, "x") == f"{server}__x" else f"{stem(server)}*"

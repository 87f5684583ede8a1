"""Whether git shares a client's file with teammates, and keeping it from doing so."""

import os
import re
from contextlib import suppress
from pathlib import Path

import trio

from hived.api.errors import HiveError
from hived.base.atomic import write_atomically
from hived.base.git.repository import Repository


async def is_tracked(project: Path, path: Path) -> bool:
    return bool(await _ask(project, "ls-files", "--error-unmatch", "--", f":(literal){path}"))


async def committed(project: Path, path: Path) -> bytes | None:
    text = await _ask(project, "cat-file", "blob", f"HEAD:./{path.relative_to(project)}")
    return None if text is None else os.fsencode(text)


async def exclude(project: Path, path: Path, *, is_wanted: bool = True) -> None:
    """Have git ignore a file in this checkout alone, or stop that."""
    found = await _ask(project, "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-path", "info/exclude")
    if found and path.is_relative_to(top := found.split("\n")[0]):
        listing, pattern = Path(found.split("\n")[1]), re.sub(r"[][*?\\ ]", r"\\\g<0>", str(path.relative_to(top)))
        lines = os.fsencode(f"\n# hive: this names paths of this machine\n/{pattern}\n")
        old = listing.read_bytes() if listing.exists() else b""
        if (lines in old) != is_wanted:
            listing.parent.mkdir(exist_ok=True)
            await trio.to_thread.run_sync(
                write_atomically, listing, old + lines if is_wanted else old.replace(lines, b""), 0o644
            )


async def _ask(project: Path, *words: str) -> str | None:
    with suppress(HiveError):  # hive's gateway works without git
        return await Repository(project).attempt(*words)
    return None

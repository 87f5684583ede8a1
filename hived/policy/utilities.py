"""Small readings of commands that need no table."""

import re
from collections.abc import Sequence

from hived.policy.actions import FileUse

_PATCHED = re.compile(r"^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to): *(.+?)\s*$", re.MULTILINE)


def program_of(words: Sequence[str]) -> str:
    return words[0].rpartition("/")[2]


def subcommand(words: Sequence[str], valued: Sequence[str]) -> tuple[str, ...]:
    """The words from a program's subcommand on. `valued` are its options before that which take a word."""
    at = 1
    while at < len(words) and words[at].startswith("-"):
        at += 1 + (words[at] in valued)
    return tuple(words[at:])


def patched(text: str) -> list[FileUse]:
    """The files of a patch in the format of `apply_patch`."""
    return [FileUse("write", path) for path in _PATCHED.findall(text)]

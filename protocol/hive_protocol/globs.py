"""Globs over names, as policies and trust take them. Only `*` and `?` are special: brackets are common in paths."""

import fnmatch
import functools
import re
from collections.abc import Iterable


@functools.lru_cache(1 << 14)
def _compiled(glob: str) -> re.Pattern[str]:
    return re.compile(fnmatch.translate(glob.replace("[", "[[]")))


def is_glob(text: str) -> bool:
    return "*" in text or "?" in text


def fits(glob: str, text: str) -> bool:
    return bool(_compiled(glob).match(text))


def name_matches(globs: Iterable[str], name: str) -> bool:
    """Whether any of the globs fits a name, in any letter case."""
    return any(fits(glob.lower(), name.lower()) for glob in globs)

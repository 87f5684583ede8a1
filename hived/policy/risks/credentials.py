"""Which files usually hold a secret. `credentials.toml` lists them."""

import fnmatch
import functools
import os
import re
import tomllib
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

_READ_BYTES = 1 << 16


class CredentialFiles(NamedTuple):
    names: list[str]
    home: list[str]
    certain: re.Pattern[str]
    possible: re.Pattern[str]
    """This matches the name of every file that is worth a closer look."""
    harmless: re.Pattern[str]
    holding: list[tuple[re.Pattern[str], re.Pattern[str]]]


def any_of(globs: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)", re.IGNORECASE)


@functools.cache
def credential_files() -> CredentialFiles:
    table = tomllib.loads(files(__package__).joinpath("credentials.toml").read_text("utf-8"))
    holding = [(any_of(globs.split()), re.compile(content)) for globs, content in table["holding"].items()]
    possible = any_of([*table["names"], *" ".join(table["holding"]).split()])
    return CredentialFiles(
        table["names"], table["home"], any_of(table["names"]), possible, any_of(table["harmless"]), holding
    )


def as_globs() -> list[str]:
    """Those that are certain, as a policy would write them."""
    return [*(f"**/{name}" for name in credential_files().names), *(f"~/{path}" for path in credential_files().home)]


def in_home() -> list[str]:
    """The paths of those in the home folder, and of the private keys there."""
    home, known = Path.home(), credential_files()
    named = [home / name for name in (*known.home, *known.names) if "*" not in name]
    return [str(path) for path in (*named, *home.glob(".ssh/*")) if path.exists()]


def is_certain(path: str) -> bool:
    """Whether a whole path names one, whatever is there now."""
    known = credential_files()
    if known.harmless.match(name := path.rpartition("/")[2]):
        return False
    return bool(known.certain.match(name) or _home_pattern(os.environ.get("HOME", "")).match(path))


def is_their_folder(path: str) -> bool:
    """Whether a folder is there to hold them, so that any search of it is after them."""
    return os.path.normpath(path) in [f"{Path.home()}/{name}" for name in (".ssh", ".aws", ".gnupg", ".kube")]


def holds_secret(path: str) -> bool:
    """Blocks. Whether a file of a kind that may hold one seems to."""
    known, name = credential_files(), path.rpartition("/")[2]
    is_ssh = "/.ssh/" in path
    if known.harmless.match(name) or not (is_ssh or known.possible.match(name)):
        return False
    wanted = [
        content for number, (fits, content) in enumerate(known.holding) if fits.match(name) or (is_ssh and not number)
    ]
    try:
        if not Path(path).is_file():
            return False
        with Path(path).open(encoding="utf-8", errors="replace") as file:
            text = file.read(_READ_BYTES)
    except (OSError, ValueError):
        return False
    return any(content.search(text) for content in wanted)


@functools.lru_cache(4)
def _home_pattern(home: str) -> re.Pattern[str]:
    homes = "|".join(map(re.escape, {str(Path.home()), os.path.realpath(Path.home())}))
    inside = "|".join(map(re.escape, credential_files().home))
    return re.compile(rf"({homes})/({inside}|\.ssh/id_[^/]*)(/|\Z)|/proc/[^/]+/environ\Z|/etc/shadow\Z", re.IGNORECASE)

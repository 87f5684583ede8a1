"""Matching paths and commands. Where a match is in doubt the answer is None, which only a strict rule takes."""

import functools
import itertools
import os
import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote

from hive_protocol.globs import fits
from hived.policy.actions import FileUse, ShellCommand, Situation
from hived.policy.knowledge import CommandReading, is_subcommand

PATH_CHARACTERS = 4096
_BUNDLE = re.compile(r"-([A-Za-z]+)\d*")


def command_matches(pattern: str, command: ShellCommand, *, as_prefix: bool) -> bool:
    program, *wanted = words = _split(pattern)
    if as_prefix:
        return len(command.words) > len(wanted) and all(map(fits, words, command.words))
    # A Mac finds a program in any letter case.
    if not fits(program.rpartition("/")[2].lower(), command.words[0].rpartition("/")[2].lower()):
        return False
    reading, first = command.reading, next((word for word in wanted if not word.startswith("-")), "")
    if reading.subcommand and is_subcommand(program, first) and reading.subcommand.split()[0] != first:
        return False
    letters = {letter for word in command.operative if (bundle := _BUNDLE.fullmatch(word)) for letter in bundle[1]}
    return all(_is_among(word, command.operative, letters) or _has_option(word, reading) for word in wanted)


def _has_option(word: str, reading: CommandReading) -> bool:
    """Whether a command has an option, or each of a bundle, in any of its spellings."""
    is_bundle = re.fullmatch("-[A-Za-z]{2,4}", word) and reading.usage.has_bundles
    options = [f"-{letter}" for letter in word[1:]] if is_bundle else [word]
    return word.startswith("-") and all(reading.table.spellings.get(one, one) in reading.flags for one in options)


def program_in(pattern: str) -> str:
    return _split(pattern)[0].rpartition("/")[2].lower()


@functools.lru_cache(1 << 12)
def _split(pattern: str) -> list[str]:
    try:
        return shlex.split(pattern) or [""]
    except ValueError:  # which a file's check refuses
        return pattern.split()


def _is_among(word: str, arguments: Sequence[str], letters: set[str]) -> bool:
    is_bundle = re.fullmatch("-[A-Za-z]{1,4}", word) and len(set(word)) == len(word)
    if word == "*" or (is_bundle and letters.issuperset(word[1:])):
        return True
    return any(fits(word, given) or (word.startswith("--") and given.startswith(f"{word}=")) for given in arguments)


def path_matches(globs: Sequence[str], use: FileUse, situation: Situation) -> bool | None:
    """True only if it matches however it is taken: as given or as its links lead, and letter for letter.

    None if it matches in some way, such as in another letter case, or in another checkout.
    """
    given = as_path(use.path, situation.cwd)
    if len(use.path) > PATH_CHARACTERS or "\0" in given:
        return None
    forms = {Path(os.path.normpath(given)), Path(os.path.realpath(given))}
    roots = {situation.root, Path(os.path.realpath(situation.root))}
    if use.is_certain and all(any(_is_at(glob, form, roots) for glob in globs) for form in forms):
        return True
    roots |= {top for form in forms if (top := next((p for p in form.parents if os.path.lexists(p / ".git")), None))}
    loose = (
        _is_at(glob.lower(), Path(str(form).lower()), roots, is_loose=True, is_tree=use.is_tree and use.verb == "write")
        for glob in globs
        for form in forms
    )
    return None if any(loose) else False


def _is_at(glob: str, path: Path, roots: Iterable[Path], *, is_loose: bool = False, is_tree: bool = False) -> bool:
    wanted = [part for part in glob.split("/") if part not in ("", ".")]
    if glob.startswith("/") or (is_loose and glob.startswith("**/")):
        # /tmp and /etc are links on a Mac.
        head = list(itertools.takewhile(lambda part: not {"*", "?"} & set(part), wanted))
        roots, wanted = {Path("/", *head), Path(os.path.realpath(Path("/", *head)))}, wanted[len(head) :]
    elif wanted[:1] == ["~"]:
        roots, wanted = {Path.home(), Path(os.path.realpath(Path.home()))}, wanted[1:]
    for root in (Path(str(root).lower()) if is_loose else root for root in roots):
        if path.is_relative_to(root) and _walk(wanted, path.parts[len(root.parts) :], is_tree):
            return True
        if is_tree and root.is_relative_to(path):
            return True
    return False


def _walk(wanted: Sequence[str], parts: Sequence[str], is_tree: bool) -> bool:
    """A glob that matches a folder matches all that is in it."""
    if is_tree and "**" not in wanted[: len(parts)] and all(map(fits, wanted, parts)):
        return True
    reached = {0}
    for glob in wanted:
        if glob == "**":
            reached = set(range(min(reached), len(parts) + 1))
        elif not (reached := {at + 1 for at in reached if at < len(parts) and fits(glob, parts[at])}):
            return False
    return True


def with_home(path: str) -> str:
    return f"{Path.home()}{path[1:]}" if path == "~" or path.startswith("~/") else path


def as_path(text: str, cwd: Path) -> str:
    text = unquote(text.removeprefix("file://")) if text.startswith("file://") else with_home(text)
    return text if text.startswith("/") else f"{cwd}/{text}"

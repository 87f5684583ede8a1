"""The `hive` lines that an agent may type.

An agent that hive did not start has no credential, so the daemon would take it for its user. The guard therefore
holds each line against the declarations in `api/`, and refuses one that none of them opens to this caller.
"""

import itertools
import re
from collections.abc import Sequence

from hived.api.caller import Caller
from hived.api.command import DECLARED, OPEN_WITHOUT_DAEMON
from hived.api.errors import HiveError
from hived.policy.actions import Attempt, ShellCommand
from hived.policy.utilities import program_of, subcommand

_HELP = ("--help", "-h")


async def refuse_persons_commands(attempt: Attempt) -> None:
    for part in attempt.parts:
        if isinstance(part, ShellCommand) and not _is_open(_hive_arguments(part.words), attempt.caller):
            raise HiveError(f"{part} is only for a person, so it is denied", "ask the user to do it in their terminal")


def _hive_arguments(words: Sequence[str]) -> tuple[str, ...]:
    """The words from hive's subcommand on, and none for another program."""
    program = program_of(words).lower()  # A Mac finds a program in any letter case.
    if re.fullmatch(r"python[\d.]*", program):
        for at, word in enumerate(words):
            if re.fullmatch(r"(-\w*m)?hived\.cli(\.__main__)?", word):
                return subcommand(words[at:], valued=("-C",))
    return subcommand(words, valued=("-C",)) if program == "hive" else ()


def _is_open(arguments: Sequence[str], caller: Caller) -> bool:
    plain = list(itertools.takewhile(lambda word: not word.startswith("-"), arguments))
    if not plain or "".join(arguments[len(plain) : len(plain) + 1]) in _HELP:
        return True

    def starts(line: str) -> bool:
        return plain[: line.count(" ") + 1] == line.split()

    lines = [line for command in DECLARED.values() for line in command.TYPED if starts(line)]
    if not lines:
        is_group = len(arguments) == 1 and plain[0] in _groups()
        return is_group or any(map(starts, OPEN_WITHOUT_DAEMON))
    options = {word.partition("=")[0] for word in arguments}
    return all(
        command.allows(caller) and options.isdisjoint(command.RESERVED)
        for command in DECLARED.values()
        if set(lines).intersection(command.TYPED)
    )


def _groups() -> set[str]:
    """The first words that by themselves only print help."""
    return {line.split()[0] for command in DECLARED.values() for line in command.TYPED if " " in line}

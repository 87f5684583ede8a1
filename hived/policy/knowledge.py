"""What hive knows of programs, from the files in `programs/`, and reading one command's words by it.

A file describes one program, or several that are used alike. `ProgramUsage` lists its keys. A table under
`commands` describes some subcommands, whose words may be globs. In those, `**` stands for any words.
"""

import fnmatch
import functools
import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct

from hive_protocol.projections.policy import Risk

_SUBCOMMAND_WORDS = 7
_EVERY_PROGRAM = {"loads": "--env-file", "dry": "--help"}

Role = Literal["valued", "text", "reads", "loads", "writes", "folder", "script", "code", "pattern"]
_ROLES: tuple[Role, ...] = ("valued", "text", "reads", "loads", "writes", "folder", "script", "code", "pattern")


class ProgramUsage(Struct, frozen=True, forbid_unknown_fields=True):
    """Several options or names are given as one text, with spaces between them."""

    names: str = ""
    same: tuple[str, ...] = ()
    """Each of these lists the spellings of one option. The other keys may use any of them."""
    has_bundles: bool = True
    abbreviates: bool = False
    shares_options: bool = True
    """Whether the options before a subcommand mean the same after it."""
    is_flat: bool = False
    """Whether a subcommand is always the first word, so that the same word elsewhere is only an argument."""

    # These options take a value. It is anything, only text, a file, a file that the program uses but does not show,
    # an output, a folder to act in, a line of shell, a program in another language, or what to search for.
    valued: str = ""
    text: str = ""
    reads: str = ""
    loads: str = ""
    writes: str = ""
    folder: str = ""
    script: str = ""
    code: str = ""
    pattern: str = ""

    operands: Literal[
        "reads", "names", "text", "writes", "deletes", "copies", "moves", "fetches", "searches", "finds",
        "runs", "script", "first script", "shell",
    ] = "reads"  # fmt: skip
    skip: int = 0
    """This many operands come before those, such as a mode or a host."""
    after: str = ""
    """The command that it runs follows one of these words."""
    runs_known: bool = False
    """Whether it runs its first operand, if that is a program which hive knows."""
    takes_input: bool = False
    place: Literal["here", "host", "container"] = "here"
    search: Literal["", "grep", "rg", "git"] = ""
    is_tree: bool = False
    tree: str = ""
    """With one of these options, it goes through whole folders."""
    in_place: str = ""
    mirrors: str = ""
    """With one of these, a copy deletes what its source lacks."""
    spares: str = ""
    """With one of these, a copy keeps a file that is in its way."""
    is_quiet: bool = False
    quiet: str = ""
    shown_with: str = ""
    """These three say whether it shows what it reads: never, not with some options, or only with some."""
    dry: str = ""

    risk: Risk | None = None
    loses: str = ""
    """This names a check in `git_losses.py`, which looks at the checkout."""
    query: Literal["", "sql"] = ""
    needs: str = ""
    unless: str = ""
    saying: str = ""
    unless_saying: str = ""
    """The risk needs one of some options and none of others, and words or input that match only the first of these."""
    is_captured_safely: bool = False
    """Whether the risk is only that of printing, and so is absent inside `$(...)` or in a pipe to a login."""
    harm: str = ""
    commands: dict[str, dict[str, Any]] = {}


class CommandTable:
    """One program or subcommand, prepared for reading words."""

    def __init__(self, usage: ProgramUsage) -> None:
        self.usage = usage
        self.spellings = {option: group.split()[0] for group in usage.same for option in group.split()}
        self.roles: dict[str, Role] = {option: role for role in _ROLES for option in self.options(getattr(usage, role))}
        self.known = {*self.spellings, *self.roles, *self.options(f"{usage.needs} {usage.dry}")}

    @functools.cache  # noqa: B019
    def options(self, listed: str) -> frozenset[str]:
        return frozenset(self.spellings.get(option, option) for option in listed.split())

    def canonical(self, option: str) -> str:
        if self.usage.abbreviates and option not in self.known and len(option) > 3:
            option = next((one for one in sorted(self.known) if one.startswith(option) and "--" in one), option)
        return self.spellings.get(option, option)


class _Program:
    def __init__(self, table: dict[str, Any]) -> None:
        self.top = CommandTable(usage := msgspec.convert(_merged(_EVERY_PROGRAM, table), ProgramUsage))
        self.commands = [pair for names, own in usage.commands.items() for pair in self._commands(table, names, own)]
        self.first_words = {phrase.split()[0] for _, phrase, _ in self.commands}

    def _commands(
        self, top: dict[str, Any], names: str, own: dict[str, Any]
    ) -> Iterator[tuple[re.Pattern[str], str, CommandTable]]:
        kept = ("has_bundles", "abbreviates", *(("same", "dry", *_ROLES) if self.top.usage.shares_options else ()))
        inherited = _merged(_EVERY_PROGRAM, {key: top[key] for key in kept if key in top})
        table = CommandTable(msgspec.convert(_merged(inherited, own), ProgramUsage))
        for phrase in names.split(", "):
            yield re.compile(re.escape(phrase).replace(r"\*\*\ ", r"(?:\S+ )*").replace(r"\*", r"\S*")), phrase, table

    def subcommand(self, *spellings: str) -> tuple[str, CommandTable] | None:
        return next(
            ((name, table) for fits, name, table in self.commands for one in spellings if fits.fullmatch(one)), None
        )


class OptionValue(NamedTuple):
    option: str
    role: Role
    text: str
    at: int


@dataclass(eq=False)
class CommandReading:
    """What one command's words mean. Places count from the program's own word."""

    program: str
    table: CommandTable
    is_known: bool
    subcommand: str = ""
    flags: set[str] = field(default_factory=set)
    values: list[OptionValue] = field(default_factory=list)
    operands: list[int] = field(default_factory=list)
    """These follow the subcommand."""
    dashes_at: int = 0

    @property
    def usage(self) -> ProgramUsage:
        return self.table.usage

    @property
    def name(self) -> str:
        """This comes only from hive's own tables, so it can be shared."""
        return f"{self.program} {self.subcommand.removeprefix('** ')}".strip() if self.is_known else ""

    def has(self, listed: str) -> bool:
        return not self.flags.isdisjoint(self.table.options(listed))

    def given(self, *options: str) -> list[str]:
        return [value.text for value in self.values if value.option in options]


def program_name(word: str) -> str:
    """A Mac finds a program in any letter case, and a runner takes one with its version."""
    name = word.rpartition("/")[2].lower()
    return name if name in _programs() else re.sub(r"(?<=[a-z])[\d.]+$|(?<=.)@.*", "", name[:100])


def could_be_named(pattern: str) -> bool:
    """Whether a pattern asks for no more than `CommandReading.name` can hold."""
    program, *words = pattern.split() or ["*"]
    if re.search("[*?]", program) or program == "other":
        return not any(word.startswith("-") for word in words)
    if not is_known(program):
        return False
    wanted = " ".join(words).rstrip("* ")
    phrases = [phrase.removeprefix("** ") for _, phrase, _ in _program(program_name(program)).commands]
    return not wanted or any(
        fnmatch.fnmatch(one, f"{wanted}*") or (("*" in one) and fnmatch.fnmatch(wanted, one) and " -" not in wanted)
        for one in phrases
    )


def is_known(word: str) -> bool:
    return program_name(word) in _programs()


def is_subcommand(program: str, word: str) -> bool:
    """Whether a word is one of a program's subcommands, and could be nothing else in that place."""
    known = _program(program_name(program))
    return known.top.usage.is_flat and word in known.first_words


def read_words(words: Sequence[str]) -> CommandReading:
    name = program_name(words[0])
    program = _program(name if name in _programs() else "")
    reading, at = CommandReading(name, program.top, name in _programs()), 1
    plain, certain, is_open = list[str](), list[str](), False
    while at < len(words):
        word, usage = words[at], reading.usage
        if word in usage.after.split() or (word == "--" and not usage.after):
            reading.dashes_at = at
            reading.operands += range(at + 1, len(words))
            break
        if word.startswith("-") and word != "-":
            last = at
            at = _read_option(reading, words, at)
            is_open = at == last and "=" not in word and reading.table.canonical(word) not in reading.table.known
        elif (key := word.partition("=")[0]) in reading.table.roles and "=" in word:
            reading.values.append(OptionValue(key, reading.table.roles[key], word.partition("=")[2], at))
        else:
            # The word after an option that hive does not know may be that option's value.
            plain, certain = (
                [*plain, word.replace(" ", "_")],
                certain if is_open else [*certain, word.replace(" ", "_")],
            )
            may_name = program.commands and len(plain) <= _SUBCOMMAND_WORDS
            if may_name and (found := program.subcommand(" ".join(plain), *([] if is_open else [" ".join(certain)]))):
                (reading.subcommand, reading.table), reading.operands = found, []
            else:
                reading.operands.append(at)
                if _starts_command(reading, word, is_open=is_open):
                    reading.operands += range(at + 1, len(words))
                    break
            plain, certain, is_open = plain[: _SUBCOMMAND_WORDS + 1], certain[:_SUBCOMMAND_WORDS], False
        at += 1
    return reading


def _starts_command(reading: CommandReading, word: str, *, is_open: bool) -> bool:
    """Whether the words from here on are another command's, whose options are not this program's."""
    usage = reading.usage
    if usage.runs_known:
        return len(reading.operands) == 1 and is_known(word)
    is_due = usage.operands in ("runs", "script", "shell") and not usage.after and len(reading.operands) > usage.skip
    return is_due and (not is_open or is_known(word))


def _read_option(reading: CommandReading, words: Sequence[str], at: int) -> int:
    """Returns the place of its last word."""
    table, word = reading.table, words[at]
    name, equals, value = word.partition("=")
    if not word.startswith("--") and table.usage.has_bundles and name not in table.known:
        for end, letter in enumerate(word[1:64], 2):
            name, equals, value = f"-{letter}", "=" if word[end:] else "", word[end:]
            if table.canonical(name) in table.roles or not letter.isalpha():
                break
            reading.flags.add(table.canonical(name))
    option = table.canonical(name)
    reading.flags |= {option} if value not in ("false", "none") else set()
    if role := table.roles.get(option):
        # What looks like an option still counts as one: the same name may take no text in another subcommand.
        if (
            not equals
            and at + 1 < len(words)
            and not (role == "text" and re.fullmatch(r"--?[a-zA-Z][\w-]*", words[at + 1]))
        ):
            at, value = at + 1, words[at + 1]
        reading.values.append(OptionValue(option, role, value, at))
    elif equals and word.startswith("--"):
        reading.values.append(OptionValue(option, "reads", value, at))
    return at


def _merged(general: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    both = {
        key: general[key] + (" " if isinstance(general[key], str) else []) + own[key]
        for key in general.keys() & own.keys()
        if not isinstance(own[key], bool)
    }
    return general | own | both


@functools.cache
def _program(name: str) -> _Program:
    return _Program(tomllib.loads(_programs().get(name, "")))


@functools.cache
def _programs() -> dict[str, str]:
    """The text of each program's file, whose first line lists the names."""
    texts = (file.read_text("utf-8") for file in files(__package__).joinpath("programs").iterdir())
    return {name: text for text in texts for name in text.split('"', 2)[1].split()}

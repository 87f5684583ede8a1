"""What an agent may want to do, and the circumstances that a rule can ask about."""

import re
import shlex
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import MappingProxyType
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from hive_protocol.projections.grants import Exemption
from hived.api.caller import Caller
from hived.base.rpc import Json
from hived.policy.knowledge import CommandReading

PIPED_NAMES = "$INPUT"
"""This stands for the arguments that `xargs` gets from a program whose output hive cannot foresee."""


class ToolUse(NamedTuple):
    server: str
    tool: str
    annotations: Json | None
    """None while they are not known, and likewise the arguments."""
    arguments: Json | None

    def __str__(self) -> str:
        return f"{self.server} {self.tool}"


class ShellLine(NamedTuple):
    text: str
    folder: str = ""
    """This is where it starts, if that is not the agent's own folder."""


class Search(NamedTuple):
    """Printing the lines that match a pattern, from the files in a folder or from one file."""

    pattern: str
    path: str
    globs: tuple[str, ...] = ()
    """Only files that match one of these are searched, and none that match one which starts with `!`."""
    flags: str = "-E"
    """These are the options with which grep would read the pattern alike."""
    skips_ignored: bool = True
    skips_hidden: bool = False
    exclusion: str = "a glob such as `!{}`"
    """This says how to leave a file out, whose name goes into the braces."""

    def __str__(self) -> str:
        return f"searching {self.path[:300]}"


class ShellCommand(NamedTuple):
    """One simple command of a line."""

    words: tuple[str, ...]
    operative: tuple[str, ...]
    """These are its arguments, without those that are only text, such as a commit's message."""
    reading: CommandReading
    folder: str = ""
    """This is where it acts, from the agent's own folder."""
    is_certain: bool = True
    """False if the shell will fill in a part of its folder or its arguments."""
    place: Literal["here", "host", "container"] = "here"
    input: str = ""
    follows_saving: bool = False
    """Whether an earlier command of its line stashes or commits all changes."""
    is_captured: bool = False

    def __str__(self) -> str:
        return f"running `{shlex.join(self.words)[:200]}`"


class FileUse(NamedTuple):
    verb: Literal["read", "write"]
    path: str
    is_tree: bool = False
    """All below it goes too, as with `rm -r`."""
    is_certain: bool = True
    """False if the shell will fill in a part of it."""
    is_deleted: bool = False
    is_shown: bool = True
    """False if a program only uses the file, as ssh does a key."""
    by: ShellCommand | None = None
    advice: str = ""
    is_replaced: bool = False
    """Whether what it holds gives way to nothing, or to the contents of an unrelated file."""

    def __str__(self) -> str:
        verb = "reading" if self.verb == "read" else "deleting" if self.is_deleted else "writing"
        return f"{verb} {self.path[:300]}"


class Fetch(NamedTuple):
    url: str

    @property
    def host(self) -> str | None:
        """None if programs could disagree on it."""
        with suppress(ValueError):
            parts = urlsplit(self.url if "://" in self.url else f"//{self.url}")
            if parts.hostname and not re.search(r"[\\%\s$`{]", parts.netloc):
                return parts.hostname.rstrip(".").encode("idna").decode().lower()
        return None

    def __str__(self) -> str:
        return f"fetching from {self.host or 'an address that cannot be read'}"


class Unclear(NamedTuple):
    """A part of a line whose effect cannot be told from its text."""

    why: str
    is_routine: bool = False
    """Whether it is so usual, like `eval "$(ssh-agent)"`, that it is no reason to suspect a risk."""

    def __str__(self) -> str:
        return "this line"


class OtherTool(NamedTuple):
    """A call of an agent's own that names no command, file or address."""

    name: str

    def __str__(self) -> str:
        return f"the tool {self.name[:100]}"


Part = ToolUse | ShellCommand | Search | FileUse | Fetch | Unclear | OtherTool
Action = ToolUse | ShellLine | Search | FileUse | Fetch | Unclear


class Situation(NamedTuple):
    device: str
    """This is the device's key, written as a policy's `who` has it."""
    member: str
    project: str
    root: Path
    """The checkout or clone."""
    cwd: Path
    now_ms: int
    session: str | None = None
    branch: str | None = None
    """None if it has not been looked up."""
    outer_sessions: tuple[str, ...] = ()
    aliases: frozenset[str] = frozenset()
    """The project's other names. Any member can add one, so they count only for a rule that is strict."""
    devices: frozenset[str] = frozenset()
    """These are all the devices of the same person."""
    grants: Mapping[Exemption, str] = MappingProxyType({})
    """This has the id of each grant that holds for this call."""
    at: Callable[[Path], "Situation"] | None = None
    """Blocks. This gives the project and the branch of another folder, in which a command acts."""


class Attempt(NamedTuple):
    """One call of an agent's, taken apart."""

    caller: Caller
    thread: str
    """The harness's id of its conversation."""
    parts: Sequence[Part]
    situation: Situation


Limit = Callable[[Attempt], Awaitable[None]]
"""A feature's own word on an agent's calls, beside the policy's. It raises HiveError to refuse."""

Advice = Callable[[Attempt], Awaitable[list[str]]]
"""What a feature would have an agent know about a call that goes ahead. An agent is told each text once."""

"""What an agent may want to do, and the circumstances that a rule can ask about."""

import re
import shlex
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from hived.api.caller import Caller
from hived.base.rpc import Json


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


class ShellCommand(NamedTuple):
    """One simple command of a line."""

    words: tuple[str, ...]
    operative: tuple[str, ...]
    """These are its arguments, without those that are only text, such as a commit's message."""

    def __str__(self) -> str:
        return f"running `{shlex.join(self.words)[:200]}`"


class FileUse(NamedTuple):
    verb: Literal["read", "write"]
    path: str
    is_tree: bool = False
    """All below it goes too, as with `rm -r`."""
    is_certain: bool = True
    """False if the shell will fill in a part of it."""

    def __str__(self) -> str:
        return f"{'reading' if self.verb == 'read' else 'writing'} {self.path[:300]}"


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

    def __str__(self) -> str:
        return "this line"


Part = ToolUse | ShellCommand | FileUse | Fetch | Unclear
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

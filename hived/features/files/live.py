"""One file that both hive and people write."""

from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import trio

from hived.api.errors import HiveError
from hived.core.device.texts import ParseError, line_of, read_text
from hived.features.files.revisions import Revisions
from hived.features.files.swapping import SwappedFile

GRACE_S = 0.4
"""How long a file may be missing or empty, as in the middle of a save, before it is restored."""
_REVISION = "<revision>"

Settings = Mapping[Any, Any]
Differences = dict[Any, tuple[Any, Any]]
"""For each setting that a save changed: its value in the named revision, and now. None if absent."""


class Parsed(NamedTuple):
    revision: object
    settings: Settings | None
    """None if the file says nothing."""


class Applied(NamedTuple):
    notes: list[str]
    had_secrets: bool = False


class Format(Protocol):
    name: str

    def render(self, revision: str) -> str: ...

    def parse(self, text: str, path: Path) -> Parsed: ...

    async def apply(self, differences: Differences, fault: Callable[..., ParseError]) -> Applied:
        """`fault` makes an error from a cause and the keys that lead to it."""


class LiveFile:
    def __init__(self, folder: Path, format: Format, revisions: Revisions) -> None:
        self.error: ParseError | None = None
        self.notes: list[str] = []
        self.is_pending = False
        """Whether it must be looked at again soon, even if nothing happens."""
        self._file = SwappedFile(folder / format.name)
        self._format = format
        self._revisions = revisions
        self._taken: bytes | None = None
        """The content that has nothing more to say."""
        self._revision = ""
        self._blank_since_s: float | None = None
        self._applied: dict[str, list[tuple[Hashable, object]]] = {}
        self.path = self._file.path

    async def sync(self) -> bool:
        """Take in a save, then mirror the state. Returns whether the file was written."""
        try:
            self._file.recover_late_save()
            content, applied = self._file.read(), None
            if self._is_mid_save(content):
                return False
            if content and content.strip() and content != self._taken:
                applied = await self._take(content)
            self.error = None
        except ParseError as error:
            self.error = error
            return False
        rendered = self._format.render(_REVISION).encode()
        is_current = content == rendered.replace(_REVISION.encode(), self._revision.encode(), 1)
        if not is_current:
            await trio.to_thread.run_sync(self._write, content, rendered)
        if applied and applied.had_secrets:
            self._file.shred_previous()
        return not is_current

    def _is_mid_save(self, content: bytes | None) -> bool:
        is_blank = bool(self._taken) and not (content and content.strip())
        self._blank_since_s = (self._blank_since_s or trio.current_time()) if is_blank else None
        self.is_pending = self._blank_since_s is not None and trio.current_time() - self._blank_since_s < GRACE_S
        return self.is_pending

    def _write(self, expected: bytes | None, rendered: bytes) -> None:
        revision = self._revisions.new()
        content = rendered.replace(_REVISION.encode(), revision.encode(), 1)
        self._revisions.keep(revision, content)
        if self._file.replace(expected, content):
            self._revision, self._taken = revision, content
        else:
            self.is_pending = True

    async def _take(self, content: bytes) -> Applied | None:
        text = read_text(content, self.path)

        def fault(cause: str, *keys: str) -> ParseError:
            return ParseError(self.path, line_of(text, *keys), cause)

        named, saved = self._format.parse(text, self.path)
        revision, applied = str(named or ""), None
        base = self._revisions.get(revision) if revision else b""
        if base is None:
            raise fault(f"this device has no revision {revision}; without that line, the file only adds", "revision")
        if saved is not None and content != base:
            before = (self._format.parse(base.decode(), self.path).settings if base else None) or {}
            # An editor that does not reload saves its earlier edits again, perhaps after a teammate undid them.
            again = self._applied.get(revision, []) if revision else []
            differences = {
                key: (before.get(key), saved.get(key))
                for key in {**before, **saved}
                if before.get(key) != saved.get(key) and (key, saved.get(key)) not in again
            }
            try:
                applied = await self._format.apply(differences, fault)
            except ParseError:
                raise
            except HiveError as error:
                raise fault(error.sentence()) from error
            kept = [(key, value) for key, value in again if key not in differences]
            self._applied[revision] = kept + [(key, value) for key, (_, value) in differences.items()]
            self.notes = applied.notes
        self._revision, self._taken = revision if content == base else "", content
        return applied

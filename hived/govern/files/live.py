"""One file that both hive and people write."""

from collections.abc import Callable, Collection, Hashable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import trio

from hived.api.errors import HiveError
from hived.base.texts import ParseError, line_of, parsed_in_thread, read_text
from hived.core.runtime.changes import Changes, Topic
from hived.govern.files.revisions import Revisions
from hived.govern.files.swapping import SwappedFile

GRACE_S = 0.4
"""How long a file may be missing or empty, as in the middle of a save, before it is restored."""
CHANGES = 5000
NOTES = 20
_REVISION = "<revision>"

Settings = Mapping[Any, Any]
Differences = dict[Any, tuple[Any, Any]]
"""This maps each setting that a save changed to its value in the named revision and now, with None if absent."""


class ParsedFile(NamedTuple):
    revision: object
    settings: Settings | None
    """None if the file says nothing."""


class AppliedSave(NamedTuple):
    notes: list[str]
    had_secrets: bool = False


class LiveFormat(Protocol):
    """`parse` and `dump` run on a worker thread, and so touch no state."""

    name: str
    topics: Collection[Topic]

    def document(self, revision: str) -> Any:
        """The state, as the file shows it."""

    def dump(self, document: Any) -> str: ...

    def parse(self, text: str, path: Path) -> ParsedFile: ...

    async def apply(self, differences: Differences, fault: Callable[..., ParseError]) -> AppliedSave:
        """`fault` makes an error from a cause and the keys that lead to it."""


class _Save(NamedTuple):
    """Some content, read and compared with the revision that it names."""

    text: str
    revision: str
    differences: Differences | None
    """None if it is that revision, or says nothing."""
    is_its_revision: bool


class LiveFile:
    def __init__(self, folder: Path, format: LiveFormat, revisions: Revisions, changes: Changes) -> None:
        self.path = folder / format.name
        self.error: ParseError | None = None
        self.notes: list[str] = []
        self.is_pending = False
        """Whether it must be looked at again soon, even if nothing happens."""
        self._file = SwappedFile(self.path)
        self._format = format
        self._revisions = revisions
        self._changes = changes
        self._synced: object = None
        """The file's stamp and the state's version, when the two were last compared."""
        self._taken: bytes | None = None
        """The last content that was fully applied; seeing it again does nothing."""
        self._unapplied: tuple[bytes, _Save | ParseError] | None = None
        """Content with a fault, which is not parsed a second time."""
        self._revision = ""
        self._blank_since_s: float | None = None
        self._applied: dict[str, dict[Hashable, object]] = {}

    async def sync(self) -> None:
        """Take in a save, then write the state out."""
        # A save that was refused may do once the disk has room, or a session exists.
        topics = (
            Topic.SAVES,
            *self._format.topics,
            *((Topic.WARNINGS, Topic.SESSIONS, Topic.SERVERS) if self.error else ()),
        )
        if (now := (self._file.stamp(), self._changes.version(topics))) != self._synced or self.is_pending:
            shown = self.error and self.error.message, self.notes
            await self._sync()
            self._synced = now if now[0] == self._file.stamp() else None
            if shown != (self.error and self.error.message, self.notes):
                self._changes.fire(Topic.WARNINGS)

    async def _sync(self) -> None:
        try:
            content, applied = await parsed_in_thread(self.path, self._file.read), None
            if self._is_mid_save(content):
                return
            if content and content.strip() and content != self._taken:
                applied = await self._take(content)
            self.error = None
        except ParseError as error:
            self.error = error
            return
        rendered = (await trio.to_thread.run_sync(self._format.dump, self._format.document(_REVISION))).encode()
        if content != rendered.replace(_REVISION.encode(), self._revision.encode(), 1):
            await trio.to_thread.run_sync(self._write, content, rendered)
        if applied and applied.had_secrets:
            self._file.shred_previous()

    def _is_mid_save(self, content: bytes | None) -> bool:
        is_blank = bool(self._taken) and not (content and content.strip())
        self._blank_since_s = (self._blank_since_s or trio.current_time()) if is_blank else None
        self.is_pending = self._blank_since_s is not None and trio.current_time() - self._blank_since_s < GRACE_S
        return self.is_pending

    def _write(self, expected: bytes | None, rendered: bytes) -> None:
        revision = self._revisions.new(rendered)
        content = rendered.replace(_REVISION.encode(), revision.encode(), 1)
        self._revisions.keep(revision, content)
        if self._file.replace(expected, content):
            self._revision, self._taken = revision, content
        else:
            self.is_pending = True

    async def _take(self, content: bytes) -> AppliedSave | None:
        if self._unapplied is None or self._unapplied[0] != content:
            current = self._format.document(_REVISION)
            try:
                self._unapplied = content, await parsed_in_thread(self.path, lambda: self._read(content, current))
            except ParseError as error:
                self._unapplied = content, error
        if isinstance(save := self._unapplied[1], ParseError):
            raise save.with_traceback(None)
        applied = None if save.differences is None else await self._apply(save, save.differences)
        self._revision, self._taken, self._unapplied = save.revision if save.is_its_revision else "", content, None
        return applied

    def _read(self, content: bytes, current: object) -> _Save:
        text = read_text(content, self.path)
        named, saved = self._format.parse(text, self.path)
        revision = str(named or "")
        base = self._revisions.get(revision) if revision else b""
        if saved is None or content == base:
            return _Save(text, revision, None, content == base)
        if base is None and self._revisions.is_unedited(
            revision, content.replace(revision.encode(), _REVISION.encode(), 1)
        ):
            return _Save(text, revision, None, False)
        try:
            before = (self._format.parse(read_text(base, self.path), self.path).settings if base else None) or {}
        except ParseError:
            before, base = {}, None
        if base is None or (revision and not base):
            # Revisions are a cache, and a file that shows the state as it is needs none.
            if saved == self._format.parse(self._format.dump(current), self.path).settings:
                return _Save(text, revision, None, False)
            cause = f"this device has no revision {revision}; without that line, the file only adds"
            raise ParseError(self.path, line_of(text, "revision"), cause)
        keys = (key for key in {**before, **saved} if before.get(key) != saved.get(key))
        return _Save(text, revision, {key: (before.get(key), saved.get(key)) for key in keys}, False)

    async def _apply(self, save: _Save, differences: Differences) -> AppliedSave:
        def fault(cause: str, *keys: str) -> ParseError:
            return ParseError(self.path, line_of(save.text, *keys), cause)

        if len(differences) > CHANGES:
            raise fault(f"one save may change at most {CHANGES:,} settings")
        # An editor that does not reload saves its earlier edits again, perhaps after a teammate undid them.
        again = self._applied.get(save.revision, {}) if save.revision else {}
        fresh = {key: pair for key, pair in differences.items() if key not in again or again[key] != pair[1]}
        try:
            applied = await self._format.apply(fresh, fault)
        except ParseError:
            raise
        except HiveError as error:
            raise fault(error.sentence()) from error
        self._applied[save.revision] = again | {key: value for key, (_, value) in fresh.items()}
        self.notes = applied.notes[:NOTES]
        return applied

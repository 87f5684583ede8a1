"""`mcp-servers.json`."""

import json
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from hive_protocol.draft import Draft
from hive_protocol.projections import catalog
from hive_protocol.projections.catalog import Definition, McpDisabled, McpInstalled, McpRemoved
from hived.api.errors import HiveError, nearest
from hived.base.texts import ParseError, folded, line_of, parse_json, parsed_in_thread
from hived.clients.manifests.entry import is_comment, read_entry
from hived.clients.manifests.shapes import SERVERS
from hived.core.device.device import Device
from hived.core.log.writer import Writer
from hived.core.runtime.changes import Topic
from hived.govern.files.edits import Enable, HeldChange, HeldEdits, Remove
from hived.govern.files.live import AppliedSave, Differences, ParsedFile
from hived.govern.servers.redaction import Redaction
from hived.govern.servers.servers import Servers

_KEYS = ("$schema", "revision", "mcpServers")
_ABSENT = object()


class _OvertakenError(Exception):
    """A teammate has changed the same thing since the revision."""


class _ServerEdit(NamedTuple):
    name: str
    id: str
    was: dict[str, Any] | None
    now: dict[str, Any] | None
    """This is the entry without its secrets, or None if the server was taken out."""
    secrets: dict[str, str]
    warnings: list[str]


class ServersFile:
    name = "mcp-servers.json"
    topics: Collection[Topic] = (Topic.SERVERS,)

    def __init__(self, writer: Writer, device: Device, edits: HeldEdits, servers: Servers) -> None:
        self._writer = writer
        self._replica = writer.replica
        self._private = device.private
        self._secrets = device.secrets
        self._edits = edits
        self._personal = servers.personal

    def document(self, revision: str) -> dict[str, Any]:
        state = self._replica.state
        servers = {
            event.server: _entry(event.definition) | {"enabled": catalog.is_enabled(state, event.server)}
            for event in (write.event for write in catalog.installations(state))
        }
        return dict(zip(_KEYS, ("./schemas/mcp-servers.json", revision, servers), strict=True))

    def dump(self, document: dict[str, Any]) -> str:
        return json.dumps(document, indent=2, ensure_ascii=False) + "\n"

    def parse(self, text: str, path: Path) -> ParsedFile:
        document = parse_json(text, path)
        if not isinstance(document, dict):
            raise ParseError(path, 1, "it must be an object with mcpServers")
        fields = {folded(key): value for key, value in document.items()}
        for key in document:
            if folded(key) not in map(folded, _KEYS) and not is_comment(key):
                raise ParseError(
                    path, line_of(text, key), f"{key} is unknown; {nearest(key, _KEYS, 'servers go under mcpServers')}"
                )
        if (servers := fields.get("mcpservers")) is None:
            return ParsedFile(fields.get("revision"), None)
        if not isinstance(servers, dict):
            raise ParseError(path, line_of(text, "mcpServers"), "mcpServers must be an object")
        settings: dict[tuple[str, str], object] = {}
        for id, entry in ((id, entry) for id, entry in servers.items() if not is_comment(id)):
            if not isinstance(entry, dict):
                raise ParseError(path, line_of(text, "mcpServers", id), f"server {id} must be an object")
            switches = {key.lower(): entry.pop(key) for key in list(entry) if key.lower() in ("enabled", "disabled")}
            if not all(isinstance(value, bool) for value in switches.values()):
                raise ParseError(
                    path, line_of(text, "mcpServers", id, *switches), f"server {id}: enabled must be true or false"
                )
            settings[id, "entry"] = entry
            settings[id, "enabled"] = (switches.get("enabled", False) and not switches.get("disabled")) or None
        return ParsedFile(fields.get("revision"), settings)

    async def apply(self, differences: Differences, fault: Callable[..., ParseError]) -> AppliedSave:
        if not differences:
            return AppliedSave([])
        known = self._secrets.known()
        edits = await parsed_in_thread(self.name, lambda: _read_edits(differences, known, fault))
        switches = {name: bool(now) for (name, part), (_, now) in differences.items() if part == "enabled"}

        def save(draft: Draft) -> tuple[list[HeldChange], set[str]]:
            return _append(draft, edits, switches)

        _, overtaken = self._writer.rehearse(save)
        with_secrets = [edit for edit in edits if edit.secrets and edit.name not in overtaken]
        async with self._private.transaction():
            for edit in with_secrets:
                await self._keep(edit.id, edit.secrets)
        held, overtaken = await self._writer.append(save)
        await self._edits.hold(self.name, held)
        notes = [warning for edit in edits if edit.name not in overtaken for warning in edit.warnings]
        notes += [
            f"your edit of {name} was left out, because it has changed since your editor read it" for name in overtaken
        ]
        return AppliedSave(notes, had_secrets=any(edit.secrets for edit in edits))

    async def _keep(self, id: str, values: dict[str, str]) -> None:
        """A new value changes what an approved definition does, so it needs approval again."""
        if any(self._secrets.get(name, id) != value for name, value in values.items()):
            async with self._personal.edit() as personal:
                personal.approved.pop(id, None)
                personal.typed.pop(id, None)
        await self._secrets.put(values, id)


def _read_edits(
    differences: Differences, known: Mapping[str, str], fault: Callable[..., ParseError]
) -> list[_ServerEdit]:
    entries, edits = {name: pair for (name, part), pair in differences.items() if part == "entry"}, []
    if sum(now is not None for _, now in entries.values()) > SERVERS:
        raise fault(f"one save may add or change at most {SERVERS} servers")
    for name, (was, now) in entries.items():
        if now is None:
            edits.append(_ServerEdit(name, name, was, None, {}, []))
            continue
        try:
            candidate = read_entry(name, now)
        except HiveError as error:
            raise fault(error.message, "mcpServers", name) from error
        redaction = Redaction(candidate.definition, (), known)
        edits.append(
            _ServerEdit(name, candidate.id, was, _entry(redaction.definition), redaction.values(), candidate.warnings)
        )
    return edits


def _append(draft: Draft, edits: list[_ServerEdit], switches: Mapping[str, bool]) -> tuple[list[HeldChange], set[str]]:
    """Appends what installs or narrows. Returns the rest, and the names whose edits a teammate's has overtaken."""
    installs, removals, overtaken = dict[str, Definition](), list[Remove](), set[str]()
    for edit in edits:
        install = catalog.installation(draft, edit.id)
        current = _entry(install.event.definition) if install else None
        try:
            merged = _merge(edit.was, edit.now, current)
        except _OvertakenError:
            overtaken.add(edit.name)
            continue
        if merged is None and install:
            removals.append(Remove(edit.id, install.event.definition))
        elif merged != current:
            installs[edit.id] = msgspec.convert(merged, Definition)

    ids = {edit.name: edit.id for edit in edits}
    wanted = {ids.get(name, name): on for name, on in switches.items() if name not in overtaken}
    is_slip = len(removals) == len(catalog.installations(draft)) > 1  # more likely than meant
    held: list[HeldChange] = [*removals] if is_slip else []
    for removal in removals:
        wanted.pop(removal.server, None)
        if not is_slip:
            draft.append(McpRemoved(removal.server))
    for id, definition in installs.items():
        if catalog.is_enabled(draft, id):
            wanted.setdefault(id, True)
        draft.append(McpInstalled(id, definition))
    for id, on in wanted.items():
        if (install := catalog.installation(draft, id)) and on:
            held.append(Enable(id, install.event.definition))
        elif install:
            draft.append(McpDisabled(id, None))
    return held, overtaken


def _entry(definition: Definition) -> dict[str, Any]:
    entry: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(definition))
    return {key: dict(sorted(value.items())) if isinstance(value, dict) else value for key, value in entry.items()}


def _merge(base: Any, mine: Any, theirs: Any) -> Any:
    """Three ways, field by field."""
    if theirs in (base, mine):
        return mine
    if mine == base:
        return theirs
    if base is None or not all(isinstance(side, dict) or side is _ABSENT for side in (base, mine, theirs)):
        raise _OvertakenError
    base, mine, theirs = ({} if side is _ABSENT else side for side in (base, mine, theirs))
    merged = {key: _merge(*(side.get(key, _ABSENT) for side in (base, mine, theirs))) for key in {**theirs, **mine}}
    return {key: value for key, value in merged.items() if value is not _ABSENT}

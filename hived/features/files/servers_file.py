"""`mcp-servers.json`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from hive_protocol.draft import Draft
from hive_protocol.projections import catalog
from hive_protocol.projections.catalog import Definition, McpDisabled, McpInstalled, McpRemoved
from hived.api.errors import HiveError, nearest
from hived.core.device.secrets import Secrets
from hived.core.device.texts import ParseError, folded, line_of, parse_json
from hived.core.log.writer import Writer
from hived.features.files.edits import Change, Enable, HeldEdits, Remove
from hived.features.files.live import Applied, Differences, Parsed
from hived.features.servers.manifests.entry import is_comment, read_entry
from hived.features.servers.redaction import Redaction
from hived.features.servers.servers import Servers

_KEYS = ("$schema", "revision", "mcpServers")
_ABSENT = object()


class _OvertakenError(Exception):
    """A teammate has changed the same thing since the revision."""


class ServersFile:
    name = "mcp-servers.json"

    def __init__(self, writer: Writer, edits: HeldEdits, servers: Servers, secrets: Secrets) -> None:
        self._writer = writer
        self._edits = edits
        self._servers = servers
        self._secrets = secrets

    def render(self, revision: str) -> str:
        state = self._writer.replica.state
        servers = {
            event.server: _entry(event.definition) | {"enabled": catalog.is_enabled(state, event.server)}
            for event in (write.event for write in catalog.installations(state))
        }
        document = dict(zip(_KEYS, ("./schemas/mcp-servers.json", revision, servers), strict=True))
        return json.dumps(document, indent=2, ensure_ascii=False) + "\n"

    def parse(self, text: str, path: Path) -> Parsed:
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
            return Parsed(fields.get("revision"), None)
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
        return Parsed(fields.get("revision"), settings)

    async def apply(self, differences: Differences, fault: Callable[..., ParseError]) -> Applied:
        plan = _Plan(self._writer, self._secrets)
        for (name, part), (was, now) in differences.items():
            try:
                if part == "entry":
                    plan.redefine(name, was, now)
                else:
                    plan.switches[name] = bool(now)
            except _OvertakenError:
                plan.overtaken.add(name)
                plan.notes.append(f"your edit of {name} was left out, because it has changed since your editor read it")
            except HiveError as error:
                raise fault(error.message, "mcpServers", name) from error
        if differences:
            self._writer.rehearse(plan.append)
            for id, values in plan.secrets.items():
                self._keep(id, values)
            self._edits.hold(self.name, await self._writer.append(plan.append))
        return Applied(plan.notes, had_secrets=bool(plan.secrets))

    def _keep(self, id: str, values: dict[str, str]) -> None:
        """A new value changes what an approved definition does, so it needs approval again."""
        if any(self._secrets.get(name, id) != value for name, value in values.items()):
            with self._servers.personal.edit() as personal:
                personal.approved.pop(id, None)
                personal.typed.pop(id, None)
        self._secrets.put(values, id)


class _Plan:
    def __init__(self, writer: Writer, secrets: Secrets) -> None:
        self.notes: list[str] = []
        self.secrets: dict[str, dict[str, str]] = {}
        self.switches: dict[str, bool] = {}
        self.overtaken: set[str] = set()
        self._state = writer.replica.state
        self._known = secrets.known()
        self._ids: dict[str, str] = {}
        self._installs: dict[str, Definition] = {}
        self._removals: list[Remove] = []

    def redefine(self, name: str, was: dict[str, Any] | None, now: dict[str, Any] | None) -> None:
        candidate = None if now is None else read_entry(name, now)
        id = self._ids[name] = candidate.id if candidate else name
        install = catalog.installation(self._state, id)
        current = _entry(install.event.definition) if install else None
        if candidate is None:
            if install and current != was:
                raise _OvertakenError
            self._removals += [Remove(id, install.event.definition)] if install else []
            return
        redaction = Redaction(candidate.definition, (), self._known)
        merged = _merge(was, _entry(redaction.definition), current)
        self.notes += candidate.warnings
        if merged != current:
            self._installs[id] = msgspec.convert(merged, Definition)
        if values := redaction.values():
            self.secrets[id] = values

    def append(self, draft: Draft) -> list[Change]:
        """Appends what installs or narrows, and returns the rest."""
        held: list[Change] = []
        switches = {self._ids.get(name, name): on for name, on in self.switches.items() if name not in self.overtaken}
        if len(self._removals) == len(catalog.installations(draft)) > 1:
            held += self._removals  # more likely a slip than meant
        for removal in self._removals:
            switches.pop(removal.server, None)
            if removal not in held:
                draft.append(McpRemoved(removal.server))
        for id, definition in self._installs.items():
            if catalog.is_enabled(draft, id):
                switches.setdefault(id, True)
            draft.append(McpInstalled(id, definition))
        for id, on in switches.items():
            if (install := catalog.installation(draft, id)) and on:
                held.append(Enable(id, install.event.definition))
            elif install:
                draft.append(McpDisabled(id, None))
        return held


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

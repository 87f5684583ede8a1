"""Telling a file's shape, and finding its servers. One shape is one small reader."""

from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath
from typing import Any

from hive_protocol import limits
from hived.api.errors import HiveError
from hived.base.texts import folded, parse_json, parse_toml, read_text
from hived.clients.manifests.entry import Candidate, is_comment, is_entry, read_entry
from hived.clients.manifests.registry import is_listing, read_listing

SERVERS = 256

Document = dict[str, Any]
Entries = Iterable[tuple[str, object]]


def _under(document: object, key: str) -> Any:
    pairs = document.items() if isinstance(document, dict) else ()
    return next((value for name, value in pairs if folded(name) == folded(key)), None)


def _named(table: object) -> Entries | None:
    """A table by name, or a list in which each has its own."""
    if isinstance(table, list):
        return [(str(_under(e, "id") or _under(e, "name") or "server"), e) for e in table]
    return table.items() if isinstance(table, dict) else None


def _mcp_servers(document: Document) -> Entries | None:
    """Claude Desktop, Claude Code, Cursor, Windsurf, Gemini, Codex and hive."""
    return _named(_under(document, "mcpServers"))


def _vs_code(document: Document) -> Entries | None:
    """Find the servers in VS Code's `mcp.json` or `settings.json`."""
    table = _under(document, "servers") or _under(_under(document, "mcp"), "servers") or document.get("mcp.servers")
    return _named(table)


def _zed(document: Document) -> Entries | None:
    return _named(_under(document, "context_servers"))


def _opencode(document: Document) -> Entries | None:
    return _named(_under(document, "mcp"))


def _bare_map(document: Document) -> Entries | None:
    """A Claude Code plugin's."""
    return [(name, entry) for name, entry in document.items() if is_entry(entry)] or None


_CLIENTS: list[Callable[[Document], Entries | None]] = [_mcp_servers, _vs_code, _zed, _opencode]


def read_manifest(content: bytes, source: str) -> list[Candidate]:
    """A file that someone asked to install."""
    if len(content) > limits.MANIFEST_BYTES:
        raise HiveError(
            f"{source} is over 1 MiB", "a manifest is a small file; for a client's own, see `hive mcp import`"
        )
    document = parse_document(content, source)
    entries: Entries | None
    if is_listing(listing := document.get("server", document)):
        entries = [(str(listing.get("name") or "server"), listing)]
    elif is_entry(document):
        name = _under(document, "id") or _under(document, "name") or PurePosixPath(source).stem
        entries = [(str(name), document)]
    else:
        entries = next(filter(None, (shape(document) for shape in [*_CLIENTS, _bare_map])), ())
    candidates, problems = _read_all(entries, source)
    if problems and (not candidates or any(is_meant for _, is_meant in problems)):
        raise next((error for error, is_meant in problems if is_meant), problems[0][0])
    if not candidates:
        raise HiveError(
            f"{source} describes no MCP server",
            'a manifest looks like {"id": "git", "command": "uvx", "args": ["mcp-server-git"]}',
        )
    candidates[0].warnings += [f"{error.message}, so it is left out" for error, _ in problems]
    return candidates


def read_config(document: Document, source: str, project: Path | None) -> tuple[list[Candidate], list[str]]:
    """A client's own file: its servers, and what is wrong with any others."""
    scopes = [_under(document, "projects").get(str(project))] if isinstance(_under(document, "projects"), dict) else []
    tables = (shape(scope) for scope in [*scopes, document] if isinstance(scope, dict) for shape in _CLIENTS)
    candidates, problems = _read_all([pair for table in tables for pair in table or () if pair[0] != "servers"], source)
    return candidates, [error.message for error, is_meant in problems if is_meant]


def parse_document(content: bytes, source: str) -> Document:
    is_toml = source.lower().partition("?")[0].endswith(".toml")
    document = (parse_toml if is_toml else parse_json)(read_text(content, source), source)
    return document if isinstance(document, dict) else {"mcpServers": document}


def _read_all(entries: Entries, source: str) -> tuple[list[Candidate], list[tuple[HiveError, bool]]]:
    """Each problem says whether its entry was meant to launch something: an editor's extension is not."""
    entries, candidates, problems = [pair for pair in entries if not is_comment(pair[0])], [], []
    if len(entries) > SERVERS:
        raise HiveError(f"{source} describes more than {SERVERS} servers", "split it")
    for name, entry in entries:
        try:
            candidates.append(read_listing(name, entry) if is_listing(entry) else read_entry(name, entry))
        except HiveError as error:
            problems.append((HiveError(f"{source}: {error.message}", error.hint), is_entry(entry)))
    return candidates, problems

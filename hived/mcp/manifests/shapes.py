"""Telling a manifest's shape, and finding its servers."""

from collections.abc import Callable, Iterable
from pathlib import PurePath
from typing import Any

from hive_protocol import limits
from hived.device.texts import parse_json, read_text
from hived.errors import HiveError
from hived.mcp.manifests.entry import Candidate, folded, is_comment, is_entry, read_entry

SERVERS = 256

Document = dict[str, Any]
Entries = Iterable[tuple[str, object]]


def _mcp_servers(document: Document, stem: str) -> Entries | None:
    table = next((value for key, value in document.items() if folded(key) == "mcpservers"), None)
    return table.items() if isinstance(table, dict) else None


def _flat(document: Document, stem: str) -> Entries | None:
    names = {key.lower(): value for key, value in document.items()}
    return [(str(names.get("id") or names.get("name") or stem), document)] if is_entry(document) else None


_SHAPES: list[Callable[[Document, str], Entries | None]] = [_mcp_servers, _flat]


def read_manifest(content: bytes, source: str, limit: int = limits.MANIFEST_BYTES) -> list[Candidate]:
    if len(content) > limit:
        raise HiveError(f"{source} is over {limit // limits.MIB} MiB", "a manifest is a small JSON file")
    document = parse_json(read_text(content, source), source)
    found = (shape(document, PurePath(source).stem) for shape in _SHAPES if isinstance(document, dict))
    entries = [pair for pair in next((e for e in found if e is not None), ()) if not is_comment(pair[0])]
    if not entries:
        raise HiveError(
            f"{source} describes no MCP server",
            'a manifest looks like {"id": "git", "command": "uvx", "args": ["mcp-server-git"]}',
        )
    if len(entries) > SERVERS:
        raise HiveError(f"{source} describes more than {SERVERS} servers", "split it")
    try:
        return [read_entry(name, entry) for name, entry in entries]
    except HiveError as error:
        raise HiveError(f"{source}: {error.message}", error.hint) from error

"""Changing one entry of another program's file, and leaving its comments, order and layout as they are."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import tomlkit

_TOKEN = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[{}\[\]:,]|[^\s{}\[\]:,/]+""", re.DOTALL)


class _Member(NamedTuple):
    key: str
    start: int
    value: int
    end: int
    comma: int | None


def with_entry(text: str, is_toml: bool, table: str, name: str, entry: Any) -> str:
    """Set an entry of a top-level table, or with None remove it. The text must be valid."""
    if is_toml:
        document: Any = tomlkit.parse(text)
        if entry is None:
            document.get(table, {}).pop(name, None)
        else:
            document.setdefault(table, tomlkit.table(is_super_table=True))[name] = entry
        return tomlkit.dumps(document)
    text = text if text.strip() else "{\n}\n"
    root = next(_tokens(text, 0)).start()
    servers = next((member for member in _members(text, root) if member.key == table), None)
    if servers is None or text[servers.value] != "{":
        return text if entry is None else _insert(_remove(text, root, table), root, table, {name: entry})
    text = _remove(text, servers.value, name)
    return text if entry is None else _insert(text, servers.value, name, entry)


def _tokens(text: str, start: int) -> Iterator[re.Match[str]]:
    return (token for token in _TOKEN.finditer(text, start) if not token[0].startswith("/"))


def _members(text: str, brace: int) -> Iterator[_Member]:
    depth, own = 0, list[re.Match[str]]()
    for token in _tokens(text, brace + 1):
        if depth == 0 and token[0] in (",", "}"):
            if own:
                comma = token.start() if token[0] == "," else None
                yield _Member(own[0][0].strip("\"'"), own[0].start(), own[2].start(), own[-1].end(), comma)
            if token[0] == "}":
                return
            own = []
        else:
            own.append(token)
            depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))


def _insert(text: str, brace: int, key: str, value: Any) -> str:
    """As the first member, where no comment on another can be in the way."""
    first = next(_members(text, brace), None)
    outer = _indent(text, brace)
    indent = _indent(text, first.start) if first and "\n" in text[brace : first.start] else f"{outer}  "
    member = f"\n{json.dumps(key)}: {json.dumps(value, indent=indent.removeprefix(outer) or 2, ensure_ascii=False)}"
    closing = "," if first else f"\n{outer}" if text[brace + 1] == "}" else ""
    return text[: brace + 1] + member.replace("\n", f"\n{indent}") + closing + text[brace + 1 :]


def _remove(text: str, brace: int, key: str) -> str:
    members = list(_members(text, brace))
    for before, member in zip([None, *members], members, strict=False):
        if member.key == key:
            head, tail = (text[: member.start], text[member.end if member.comma is None else member.comma + 1 :])
            if member.comma is None and before and before.comma:
                head = head[: before.comma] + head[before.comma + 1 :]
            return (head.rstrip(" \t").removesuffix("\n") if tail.startswith("\n") else head) + tail
    return text


def _indent(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip())]

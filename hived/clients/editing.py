"""Changing one entry of another program's file, and leaving its comments, order and layout as they are."""

import json
from typing import Any

import tomlkit
from tree_sitter import Node

from hived.base.json_tree import as_expression, from_expression, members_of, objects_in


def with_entry(text: str, is_toml: bool, table: str, name: str, entry: Any) -> str:
    """Set an entry of a top-level table, or with None remove it. The text must be valid."""
    if is_toml:
        document: Any = tomlkit.parse(text)
        if entry is None:
            document.get(table, {}).pop(name, None)
        else:
            document.setdefault(table, tomlkit.table(is_super_table=True))[name] = entry
        return tomlkit.dumps(document)
    source = as_expression(text if text.strip() else "{\n}\n")
    if _table(source, table) is None:
        if entry is None:
            return from_expression(source)
        source = _remove(source, objects_in(source)[0], table)
        return from_expression(_insert(source, objects_in(source)[0], table, {name: entry}))
    if holder := _table(source, table):
        source = _remove(source, holder, name)
    if entry is not None and (holder := _table(source, table)):
        source = _insert(source, holder, name, entry)
    return from_expression(source)


def _table(source: bytes, key: str) -> Node | None:
    values = (member.value for member in members_of(objects_in(source)[0]) if member.key == key)
    return next((value for value in values if value.type == "object"), None)


def _insert(source: bytes, holder: Node, key: str, value: Any) -> bytes:
    """Add a member as the first one, where no comment on another can be in the way."""
    brace, first = holder.start_byte, next((member.node for member in members_of(holder)), None)
    outer = _indent(source, brace)
    indent = _indent(source, first.start_byte) if first and b"\n" in source[brace : first.start_byte] else f"{outer}  "
    member = f"\n{json.dumps(key)}: {json.dumps(value, indent=indent.removeprefix(outer) or 2, ensure_ascii=False)}"
    closing = "," if first else f"\n{outer}" if holder.end_byte == brace + 2 else ""
    return source[: brace + 1] + (member.replace("\n", f"\n{indent}") + closing).encode() + source[brace + 1 :]


def _remove(source: bytes, holder: Node, key: str) -> bytes:
    """Take out a member with its comma, or else with the comma before it."""
    member = next((one.node for one in members_of(holder) if one.key == key), None)
    if member is None:
        return source
    code = [child for child in holder.children if child.type != "comment"]
    before, after = code[code.index(member) - 1], code[code.index(member) + 1]
    head, tail = source[: member.start_byte], source[member.end_byte :]
    if after.type == ",":
        tail = source[member.end_byte : after.start_byte] + source[after.end_byte :]
    elif before.type == ",":
        head = head[: before.start_byte] + head[before.end_byte :]
    return (head.rstrip(b" \t").removesuffix(b"\n") if tail.startswith(b"\n") else head) + tail


def _indent(source: bytes, position: int) -> str:
    line = source[source.rfind(b"\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip())].decode()

"""Changing one value of another program's file, and leaving its comments, order and layout as they are.

Each function takes a valid text, and the keys that lead from its top to the value.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

import tomlkit
from tree_sitter import Node

from hived.base.json_tree import as_expression, from_expression, members_of, top_object


def toml_with(text: str, keys: Sequence[str], value: Any) -> str:
    """Set a value, or with None remove it."""
    document: Any = tomlkit.parse(text)
    table = document
    for key in keys[:-1]:
        table = table.get(key, {}) if value is None else table.setdefault(key, tomlkit.table(isinstance(value, dict)))
    if value is None:
        table.pop(keys[-1], None)
    else:
        table[keys[-1]] = value
    return tomlkit.dumps(document)


def json_with(text: str, keys: Sequence[str], value: Any, *, is_item: bool = False) -> str:
    """Set a value, or add an item to the end of a list."""
    source = as_expression(text if text.strip() else "{}\n")
    node, depth = _follow(source, keys)
    if is_item and depth == len(keys) and node.type == "array":
        return from_expression(_insert(source, node, None, value))
    value = [value] if is_item else value
    is_new = depth < len(keys) and node.type == "object"
    for key in reversed(keys[depth + is_new :]):
        value = {key: value}
    if is_new:
        return from_expression(_insert(source, node, keys[depth], value))
    written = _written(value, _indent(source, node.start_byte), "  ")
    return from_expression(source[: node.start_byte] + written.encode() + source[node.end_byte :])


def json_without(text: str, keys: Sequence[str], index: int | None = None) -> str:
    """Take out a value that is there, or one item of a list, with its comma."""
    source = as_expression(text)
    node, _ = _follow(source, keys)
    gone = node.parent if index is None else _elements(node)[index]
    assert gone
    assert gone.parent
    code = [child for child in gone.parent.children if child.type != "comment"]
    before, after = code[code.index(gone) - 1], code[code.index(gone) + 1]
    head, tail = source[: gone.start_byte], source[gone.end_byte :]
    if after.type == ",":
        tail = source[gone.end_byte : after.start_byte] + source[after.end_byte :]
    elif before.type == ",":
        head = head[: before.start_byte] + head[before.end_byte :]
    follows_comment = gone.prev_sibling is not None and gone.prev_sibling.type == "comment"
    if tail.startswith(b"\n") or not follows_comment:
        head = re.sub(rb"\n[ \t]*\Z", b"", head)
    return from_expression(head + tail)


def _follow(source: bytes, keys: Sequence[str]) -> tuple[Node, int]:
    """The last value that some keys lead to, and how many of them that took."""
    node = top_object(source)
    for depth, key in enumerate(keys):
        if not (found := [member.value for member in members_of(node) if member.key == key]):
            return node, depth
        node = found[-1]
    return node, len(keys)


def _elements(holder: Node) -> list[Node]:
    return [child for child in holder.named_children if child.type != "comment"]


def _insert(source: bytes, holder: Node, key: str | None, value: Any) -> bytes:
    """A member goes first, where no comment is in the way. An item goes last, as Codex knows hooks by their places."""
    start, others = holder.start_byte, _elements(holder)
    outer = _indent(source, start)
    is_spread = bool(others) and b"\n" in source[start : others[0].start_byte]
    indent = _indent(source, others[0].start_byte) if is_spread else f"{outer}  "
    label = "" if key is None else f"{json.dumps(key)}: "
    text, at = f"\n{indent}{label}{_written(value, indent, indent.removeprefix(outer) or '  ')}", start + 1
    if not others:
        text += f"\n{outer}" if holder.end_byte == start + 2 else ""
    elif key is None:
        text, at = f",{text}", others[-1].end_byte
    else:
        text += ","
    return source[:at] + text.encode() + source[at:]


def _written(value: Any, indent: str, step: str) -> str:
    return json.dumps(value, indent=step, ensure_ascii=False).replace("\n", f"\n{indent}")


def _indent(source: bytes, position: int) -> str:
    line = source[source.rfind(b"\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip())].decode()

"""Where the members of a JSON file's objects are. JSON5 is a subset of JavaScript, so that grammar reads all of it."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyjson5
import tree_sitter_javascript
from tree_sitter import Language, Node, Parser, Query, QueryCursor

_LANGUAGE = Language(tree_sitter_javascript.language())


class JsonMember(NamedTuple):
    node: Node

    @property
    def key(self) -> str:
        written = _text(self.node.children[0])
        return str(pyjson5.decode(written)) if written[0] in "\"'" else written

    @property
    def value(self) -> Node:
        return self.node.child_by_field_name("value") or self.node

    @property
    def line(self) -> int:
        return self.node.start_point[0] + 1

    def read(self) -> Any:
        return pyjson5.decode(_text(self.value))


def as_expression(text: str) -> bytes:
    """The bytes that the places of nodes refer to. Without the brackets, an object would be read as a block."""
    return f"({text}\n)".encode()


def from_expression(source: bytes) -> str:
    return source[1:-2].decode()


def objects_in(source: bytes) -> list[Node]:
    """Every object, the outermost first."""
    found = QueryCursor(_objects()).captures(Parser(_LANGUAGE).parse(source).root_node).get("object", [])
    return sorted(found, key=lambda node: node.start_byte)


def top_object(source: bytes) -> Node:
    node = Parser(_LANGUAGE).parse(source).root_node
    while node.type != "object":
        node = next(child for child in node.named_children if child.type != "comment")
    return node


def members_of(node: Node) -> list[JsonMember]:
    return [JsonMember(child) for child in node.children if child.type == "pair"]


def repeated_members(text: str) -> Iterator[tuple[JsonMember, JsonMember]]:
    """Each member whose key its object has had before, after the first one with that key."""
    for node in objects_in(as_expression(text)):
        firsts: dict[str, JsonMember] = {}
        for member in members_of(node):
            if (first := firsts.setdefault(member.key, member)) is not member:
                yield first, member


@functools.cache
def _objects() -> Query:
    return Query(_LANGUAGE, "(object) @object")


def _text(node: Node) -> str:
    return (node.text or b"").decode()

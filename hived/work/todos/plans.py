"""Reading a plan: the items of a Markdown list, with those that are nested in them."""

import re
from collections.abc import Iterator
from textwrap import dedent
from typing import TYPE_CHECKING, NamedTuple

from hived.base.texts import ParseError, read_text

if TYPE_CHECKING:
    from markdown_it.tree import SyntaxTreeNode

ITEMS = 1000
TITLE_CHARACTERS = 500
PLAN_BYTES = 1 << 20
_LISTS = ("bullet_list", "ordered_list")
_DEEPEST = 40
_CLOSED = re.compile(r"\[[xX-]\](\s|$)|(\[ \] +)?~~.*~~$")
_PASTED_BULLET = re.compile("^([ \t]*)[\u2022\u25e6\u25aa\u2013\u2014][ \t]", re.MULTILINE)
"""Markdown would take a word processor's bullet for text, and its item would be lost."""


class PlanItem(NamedTuple):
    titles: tuple[str, ...]
    """These are the titles of the items around it, and then its own."""
    body: str
    parent: int | None
    """This is the place in the plan of the item that it blocks."""


def read_plan(content: bytes, source: str) -> list[PlanItem]:
    """An item that is ticked off or struck out is left out, with all in it that has no empty box."""
    from markdown_it import MarkdownIt  # The daemon starts sooner without these.
    from markdown_it.tree import SyntaxTreeNode

    if len(content) > PLAN_BYTES:
        raise ParseError(source, None, "it is larger than 1 MiB", "import it in parts")
    text, items = read_text(content, source).replace("\r\n", "\n").replace("\r", "\n"), list[PlanItem]()
    if "\x1b" in text:
        raise ParseError(
            source, text.count("\n", 0, text.index("\x1b")) + 1, "it holds a terminal's codes", "take them out"
        )
    text = _PASTED_BULLET.sub(r"\1- ", text.replace("\u00a0", " "))
    parser = MarkdownIt("commonmark", {"maxNesting": 2 * _DEEPEST + 4}).disable("inline")
    lines, has_list = text.split("\n"), False

    def read(node: SyntaxTreeNode, parent: int | None, *, is_in_closed: bool = False) -> None:
        around, line = () if parent is None else items[parent].titles, (node.map or [0])[0] + 1
        blocks = [child for child in node.children if child.type not in _LISTS]
        has_text = blocks and blocks[0].type in ("paragraph", "heading")
        first, _, rest = (blocks[0].children[0].content if has_text else "").partition("\n")
        if _CLOSED.match(first) or (is_in_closed and not first.startswith("[ ]")):
            for child in _items_in(node):
                read(child, parent, is_in_closed=True)
            return
        if not (title := " ".join(first.removeprefix("[ ]").split())):
            if len(node.children) > 1 or (node.children and not has_text):
                raise ParseError(source, line, "this item has no title", "begin it with a line of text")
            return
        if len(title) > TITLE_CHARACTERS:
            raise ParseError(source, line, f"a title has at most {TITLE_CHARACTERS} characters", "break the line")
        if len(items) >= ITEMS or len(around) >= _DEEPEST:
            raise ParseError(source, line, f"a plan has at most {ITEMS:,} items, {_DEEPEST} deep", "import it in parts")
        more = (dedent("\n".join(lines[slice(*block.map)])) for block in blocks[1:] if block.map)
        body = "\n\n".join(filter(None, ["\n".join(map(str.strip, rest.split("\n"))), *more]))
        items.append(PlanItem((*around, title), body.strip(), parent))
        own = len(items) - 1
        for child in _items_in(node):
            read(child, own)

    for node in _items_in(SyntaxTreeNode(parser.parse(text))):
        has_list = True
        read(node, None)
    if not has_list:
        raise ParseError(source, None, "it holds no list", "begin each todo's line with `- `")
    return items


def _items_in(node: "SyntaxTreeNode") -> Iterator["SyntaxTreeNode"]:
    return (item for child in node.children if child.type in _LISTS for item in child.children)

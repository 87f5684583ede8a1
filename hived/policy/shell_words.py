"""What the shell makes of a word, as far as that can be told without running anything."""

import codecs
import itertools
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Node

EXPANSIONS = 64
"""One word may expand to this many."""
_BRACES = re.compile("\0\\{([^\0]*(?:\0,[^\0]*)+)\0\\}")
_DOCUMENT = re.compile(r"""(?<!<)<<-? *(['"\\]?)([A-Za-z_][\w.-]*)['"]?""")

Known = Mapping[str, Sequence[str]]
"""The values that the line itself has given to variables."""


class Word(NamedTuple):
    text: str
    """Whatever the shell would fill in is left here as it is written."""
    is_literal: bool = True
    has_glob: bool = False


def text_of(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def with_here_strings(line: str) -> str:
    """Write each here-document as a here-string, since tree-sitter fails on much that may follow the former."""
    rest, lines = iter(line.split("\n")), []

    def quoted(start: re.Match[str]) -> str:
        body = "\n".join(itertools.takewhile(lambda one: one.strip() != start[2], rest))
        return f"<<< {shlex.quote(body)}" if start[1] else '<<< "' + re.sub(r'(?<!\\)"', r'\\"', body) + '"'

    for one in rest:
        lines += [
            _DOCUMENT.sub(quoted, re.sub(rf"(\d?>&\d|\d?>>? ?[^\s<>|&;]+) +({_DOCUMENT.pattern})", r"\2 \1", one))
        ]
    return "\n".join(lines)


def expand(node: "Node", known: Known) -> list[Word]:
    words = []
    for word in _alternatives(node, known):
        texts = [word.text]
        while (
            len(texts) < EXPANSIONS
            and (at := next((n for n, text in enumerate(texts) if _BRACES.search(text)), -1)) >= 0
        ):
            before, inner, after = _BRACES.split(texts[at], maxsplit=1)
            texts[at : at + 1] = [before + choice + after for choice in inner.split("\0,")]
        for text in texts:
            # An unquoted variable splits into words.
            parts = re.split("(?:\0 )+", text) if "\0 " in text else [text]
            words += [word._replace(text=part.replace("\0", "")) for part in parts if part or len(parts) == 1]
    return words


def _alternatives(node: "Node", known: Known, *, is_quoted: bool = False) -> list[Word]:
    """A NUL marks each brace, comma and space that is not quoted."""
    text = text_of(node)
    match node.type:
        case "word" | "number" | "variable_name" | "test_operator" | "==" | "=~" | "$":
            marked = re.sub(
                r"(?s)\\(.)|([{},])", lambda found: f"\0{found[2]}" if found[2] else found[1].strip("\n"), text
            )
            return [Word(marked, has_glob=bool(re.search(r"(?<!\\)[*?[]", text)))]
        case "raw_string":
            return [Word(text[1:-1])]
        case "ansi_c_string":
            return [Word(codecs.decode(text[2:-1].encode("latin-1", "backslashreplace"), "unicode_escape", "replace"))]
        case "simple_expansion" | "expansion" if (name := text.strip("${} ")) in known:
            space = text[: len(text) - len(text.lstrip())]
            return [Word(space + (value if is_quoted else value.replace(" ", "\0 "))) for value in known[name]]
        case "string":
            return _joined(_in_quotes(node, known))
        case "concatenation" | "command_name" | "translated_string":
            return _joined(
                [
                    _alternatives(child, known)
                    for child in node.children
                    if child.is_named or node.type == "concatenation"
                ]
            )
    return [Word(text, is_literal=False)]


def _in_quotes(node: "Node", known: Known) -> list[list[Word]]:
    def plain(start: int, end: int) -> list[Word]:
        text = source[start:end].decode(errors="replace")
        return [Word(re.sub(r'\\([$`"\\\n])', lambda found: found[1].strip("\n"), text))]

    source, at, pieces = node.text or b"", 1, []
    for child in (child for child in node.named_children if child.type != "string_content"):
        pieces += [plain(at, child.start_byte - node.start_byte), _alternatives(child, known, is_quoted=True)]
        at = child.end_byte - node.start_byte
    return [*pieces, plain(at, len(source) - 1)]


def _joined(pieces: list[list[Word]]) -> list[Word]:
    return [
        Word(
            "".join(word.text for word in words),
            all(word.is_literal for word in words),
            any(word.has_glob for word in words),
        )
        for words in itertools.islice(itertools.product(*pieces), EXPANSIONS)
    ]

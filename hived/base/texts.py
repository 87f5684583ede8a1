"""Files that people write, parsed with errors that name the file, the line and the cause."""

import json
import os
import re
import tomllib
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import pyjson5
import trio

from hive_protocol import limits
from hived.api.errors import HiveError
from hived.base import json_tree

T = TypeVar("T")

JSON_DEPTH = 200
_LONGEST_SOUGHT = 256
KEY_PARTS = 32
KEY_DOTS = 50_000

# This takes an unclosed string to its end, and never backtracks, so it runs in linear time.
_BASIC_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_TOML_TEXT = re.compile(
    rf"""#[^\n]*+|"{{3}}(?:[^"\\]++|\\.|"(?!""))*+"{{0,5}}|'{{3}}(?:[^']++|'(?!''))*+'{{0,5}}|{_BASIC_STRING}|'[^'\n]*+'?""",
    re.DOTALL,
)
_DOTTED_KEY = re.compile(r"(?<![\w-])[\w-]++(?:[ \t]*+\.[ \t]*+[\w-]++)++")


class ParseError(HiveError):
    def __init__(self, source: object, line: int | None, cause: str, hint: str = "fix it and try again") -> None:
        super().__init__(f"{source}{f', line {line}' if line else ''}: {cause}", hint)
        self.line = line
        self.cause = cause


def read_small(path: Path, limit: int = limits.MANIFEST_BYTES) -> bytes | None:
    """None if there is no such file. A checkout may link any name to a device or a pipe."""
    try:
        if not path.is_file():
            if os.path.lexists(path):
                raise ParseError(path, None, "it is not a file, or is a link that leads to none")
            return None
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise ParseError(path, None, f"it cannot be read: {error.strerror}") from error
    if len(content) > limit:
        raise ParseError(path, None, f"it is over {limit // limits.MIB} MiB")
    return content


def folded(key: str) -> str:
    """A key without its letter case and word separators."""
    return re.sub("[-_ ]", "", key).lower()


def line_of(text: str, *keys: str) -> int | None:
    """Where a path of keys leads, going by each one's next mention. The parsers keep no positions."""
    position = None
    for key in (key for key in keys if 0 < len(key) <= _LONGEST_SOUGHT):
        mention = re.compile(rf"^[^#\n]*?(?<![\w-])({re.escape(key)})(?![\w-])", re.IGNORECASE | re.MULTILINE)
        if found := mention.search(text, position or 0):
            position = found.start()
    return None if position is None else text.count("\n", 0, position) + 1


def read_text(content: bytes, source: object) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ParseError(source, line, "it is not UTF-8 text", "save it as UTF-8") from error


def parse_json(text: str, source: object) -> Any:
    """Read JSON as editors write it, with comments and trailing commas, or any other JSON5."""
    if not text.strip():
        raise ParseError(source, None, "it is empty")
    try:
        value = pyjson5.decode(text, maxdepth=JSON_DEPTH)
    except pyjson5.Json5NestingTooDeep as error:
        raise ParseError(source, None, "it is nested too deeply") from error
    except pyjson5.Json5Exception as error:
        raise _json_error(str(error.message), text, source) from error
    # A larger file is a program's own, and a program repeats no key.
    for first, again in (
        json_tree.repeated_members(text) if len(text) <= limits.MANIFEST_BYTES and _may_repeat(text) else ()
    ):
        if not again.key.startswith(("//", "#", "_")) and first.read() != again.read():
            raise ParseError(source, again.line, f'"{again.key}" is given twice, with different values', "keep one")
    return value


def _may_repeat(text: str) -> bool:
    """Plain JSON is checked for a repeated key at a fraction of the cost of a syntax tree."""
    sizes = list[int]()
    try:
        json.loads(text, object_pairs_hook=lambda pairs: sizes.append(len(pairs) - len(dict(pairs))))
    except (ValueError, RecursionError):
        return True
    return any(sizes)


def _json_error(message: str, text: str, source: object) -> ParseError:
    place = re.search(r"(?: starting)? near (\d+)", message)
    cause = re.sub(
        r"U\+(\w+)", lambda code: repr(chr(int(code[1], 16))), message.replace(place[0] if place else "", "")
    )
    line = text.count("\n", 0, max(int(place[1]) - 1, 0)) + 1 if place else None
    return ParseError(source, line, "it is not valid JSON: " + re.sub(r"\bb'(\w\w+)'", r"\1", cause))


def _require_short_keys(text: str, source: object) -> None:
    """tomllib takes memory by the square of a dotted key's length, and a table for each dot."""
    dots = 0
    for key in _DOTTED_KEY.finditer(code := _TOML_TEXT.sub(lambda found: "x" + "\n" * found[0].count("\n"), text)):
        dots += (own := key[0].count("."))
        if own >= KEY_PARTS or dots > KEY_DOTS:
            cause = f"a key has over {KEY_PARTS} parts" if own >= KEY_PARTS else f"its keys have over {KEY_DOTS:,} dots"
            raise ParseError(source, code.count("\n", 0, key.start()) + 1, cause)


def parse_toml(text: str, source: object) -> dict[str, Any]:
    _require_short_keys(text, source)
    try:
        return tomllib.loads(text)
    except RecursionError as error:
        raise ParseError(source, None, "it is nested too deeply") from error
    except ValueError as error:
        line, cause = text.rstrip().count("\n") + 1, str(error)
        if place := re.fullmatch(r"(.*) \(at line (\d+), column (\d+)\)", cause, re.DOTALL):
            line = int(place[2])
            cause = place[1] + _look_alike(text.split("\n")[line - 1][int(place[3]) - 1 :][:1])
        raise ParseError(source, line, f"it is not valid TOML: {cause}") from error


def _look_alike(character: str) -> str:
    """Pasted text brings spaces and quotes that nobody can tell from the plain ones."""
    return "" if character.isascii() else f", at a {unicodedata.name(character, ascii(character)).lower()}"


def stamp_of(path: Path) -> object:
    """Differs once a file has been written, replaced or deleted."""
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_mtime_ns, found.st_ctime_ns, found.st_size


async def parsed_in_thread(source: object, parse: Callable[[], T]) -> T:
    """Parse off the event loop. Whatever a file makes a parser raise is a fault of that file, and of nothing else."""
    try:
        return await trio.to_thread.run_sync(parse, abandon_on_cancel=True)
    except HiveError:
        raise
    except Exception as error:
        raise ParseError(source, None, f"it cannot be read: {error!r:.200}") from error

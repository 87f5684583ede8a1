"""Files that people write, parsed with errors that name the file, the line and the cause."""

import json
import os
import re
import tomllib
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import json5
import trio

from hive_protocol import limits
from hived.api.errors import HiveError

T = TypeVar("T")

JSON5_BYTES = 256 * limits.KIB
"""The JSON5 parser is slow."""
_LONGEST_SOUGHT = 256
KEY_PARTS = 32
KEY_DOTS = 50_000

# Each of these takes an unclosed string or comment to its end, and never backtracks, so it runs in linear time.
_JSON_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_JSON_COMMENT = re.compile(rf"(?P<kept>{_JSON_STRING}|/\*(?:[^*]++|\*(?!/))*+\Z)|//[^\r\n]*+|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"(?P<kept>{_JSON_STRING}|[\[{{]\s*+,)|,(?=\s*+[\]}}])")
_TOML_TEXT = re.compile(
    rf"""#[^\n]*+|"{{3}}(?:[^"\\]++|\\.|"(?!""))*+"{{0,5}}|'{{3}}(?:[^']++|'(?!''))*+'{{0,5}}|{_JSON_STRING}|'[^'\n]*+'?""",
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
    """JSON as editors write it, with comments and trailing commas. A small file may be any JSON5."""

    def unique(pairs: Any) -> dict[str, Any]:
        table: dict[str, Any] = {}
        for key, value in pairs:
            if key in table and table[key] != value and not key.startswith(("//", "#", "_")):
                raise ParseError(source, None, f'"{key}" is given twice, with different values', "keep one")
            table[key] = value
        return table

    if not text.strip():
        raise ParseError(source, None, "it is empty")
    try:
        try:
            return _encodable(json.loads(_without_comments(text), object_pairs_hook=unique))
        except json.JSONDecodeError as error:
            if len(text) > JSON5_BYTES:
                limit = (
                    f"over {JSON5_BYTES // limits.KIB} KiB, only comments and trailing commas are allowed beyond JSON"
                )
                raise ParseError(source, error.lineno, f"it is not valid JSON: {error.msg} ({limit})") from error
            return _encodable(json5.loads(text, object_pairs_hook=unique))
    except RecursionError as error:
        raise ParseError(source, None, "it is nested too deeply") from error
    except ValueError as error:
        place = re.match(r"<string>:(\d+) (.*)", str(error), re.DOTALL)
        line, cause = (int(place[1]), place[2]) if place else (None, str(error))
        raise ParseError(source, line, f"it is not valid JSON: {cause}") from error


def _without_comments(text: str) -> str:
    """Nor trailing commas. Every line stays where it is."""
    blanked = _JSON_COMMENT.sub(lambda found: found["kept"] or " " + "\n" * found[0].count("\n"), text)
    return _TRAILING_COMMA.sub(lambda found: found["kept"] or "", blanked)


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


def _encodable(value: Any) -> Any:
    """Join the surrogate pairs that json5 leaves apart, and raise ValueError for one on its own."""
    joined = json.loads(json.dumps(value))
    json.dumps(joined, ensure_ascii=False).encode()
    return joined


def stamp_of(path: Path) -> object:
    """Differs once a file has been written, replaced or deleted."""
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_mtime_ns, found.st_ctime_ns, found.st_size


async def parsed_in_thread(source: object, parse: Callable[[], T]) -> T:
    """Off the event loop. Whatever a file makes a parser raise is a fault of that file, and of nothing else."""
    try:
        return await trio.to_thread.run_sync(parse, abandon_on_cancel=True)
    except HiveError:
        raise
    except Exception as error:
        raise ParseError(source, None, f"it cannot be read: {error!r:.200}") from error

"""Files that people write, parsed with errors that name the file, the line and the cause."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

import json5

from hive_protocol import limits
from hived.api.errors import HiveError

LENIENT_BYTES = 256 * limits.KIB
"""The parser that takes comments is slow, so a larger file has to be plain JSON."""


class ParseError(HiveError):
    def __init__(self, source: object, line: int | None, cause: str, hint: str = "fix it and try again") -> None:
        super().__init__(f"{source}{f', line {line}' if line else ''}: {cause}", hint)
        self.line = line
        self.cause = cause


def read_small(path: Path, limit: int = limits.MANIFEST_BYTES) -> bytes | None:
    """None if there is no such file. A checkout may link any name to a device or a pipe."""
    try:
        if not path.is_file():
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
    for key in filter(None, keys):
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
    """JSON as editors write it, with comments and trailing commas."""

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
            return _encodable(json.loads(text, object_pairs_hook=unique))
        except json.JSONDecodeError as error:
            if len(text) > LENIENT_BYTES:
                raise ParseError(source, error.lineno, f"it is not valid JSON: {error.msg}") from error
            return _encodable(json5.loads(text, object_pairs_hook=unique))
    except RecursionError as error:
        raise ParseError(source, None, "it is nested too deeply") from error
    except ValueError as error:
        place = re.match(r"<string>:(\d+) (.*)", str(error), re.DOTALL)
        line, cause = (int(place[1]), place[2]) if place else (None, str(error))
        raise ParseError(source, line, f"it is not valid JSON: {cause}") from error


def parse_toml(text: str, source: object) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError as error:
        raise ParseError(source, None, "it is nested too deeply") from error
    except ValueError as error:
        place = re.fullmatch(r"(.*) \(at line (\d+), column \d+\)", str(error), re.DOTALL)
        line, cause = (int(place[2]), place[1]) if place else (text.rstrip().count("\n") + 1, str(error))
        raise ParseError(source, line, f"it is not valid TOML: {cause}") from error


def _encodable(value: Any) -> Any:
    """Join the surrogate pairs that json5 leaves apart, and raise ValueError for one on its own."""
    joined = json.loads(json.dumps(value))
    json.dumps(joined, ensure_ascii=False).encode()
    return joined

"""Reading a `config.toml` into a `Config`, forgiving letter case and naming what is unknown."""

import re
from typing import Any

import msgspec
from msgspec import inspect as types

from hived.api.errors import nearest
from hived.base.texts import ParseError, folded, line_of, parse_toml, read_text
from hived.core.config.schema import SELF, Config

PATTERN_CHARACTERS = 16_384
WARNINGS = 20


def read_config(content: bytes, source: object) -> tuple[Config, list[str]]:
    """The configuration, and warnings about it."""
    text = read_text(content, source)
    tidier = _Tidier(text, source)
    try:
        config = msgspec.convert(tidier.tidy(parse_toml(text, source), types.type_info(Config), ""), Config)
    except msgspec.ValidationError as error:
        keys = re.findall(r"\w+", re.sub(r"\[[^]]*]", "", str(error).rpartition("`$")[2]))
        raise ParseError(source, line_of(text, *keys), str(error).replace("`$.", "`")) from error
    if sum(len(rule.pattern) for rule in config.rules) > PATTERN_CHARACTERS:
        raise ParseError(
            source, line_of(text, "rules"), f"its patterns have over {PATTERN_CHARACTERS:,} characters in all"
        )
    for rule in config.rules:
        try:
            re.compile(rule.pattern)
        except (re.error, OverflowError, RecursionError) as error:
            cause = f"the pattern {rule.pattern} is not a regular expression: {error}"
            raise ParseError(source, line_of(text, "rules", rule.pattern), cause) from error
    return config, tidier.warnings


class _Tidier:
    """Respells keys and choices as the schema has them."""

    def __init__(self, text: str, source: object) -> None:
        self.warnings: list[str] = []
        self._text = text
        self._source = source

    def tidy(self, value: Any, shape: types.Type, path: str) -> Any:
        match shape, value:
            case types.UnionType(), _:
                return self.tidy(value, shape.types[0], path)
            case types.LiteralType(), str():
                return self._choose(value, [str(choice) for choice in shape.values], path)
            case types.VarTupleType(), list():
                return [self.tidy(item, shape.item_type, path) for item in value]
            case types.DictType(), dict():
                return {
                    self._name(key, shape.key_type, path): self.tidy(item, shape.value_type, f"{path}.{key}")
                    for key, item in value.items()
                }
            case types.StructType(), dict():
                return self._table(value, {field.name: field.type for field in shape.fields}, path)
        return value

    def _name(self, key: str, shape: types.Type, path: str) -> Any:
        return SELF if path.endswith(".targets") and key.upper() == SELF else self.tidy(key, shape, path)

    def _choose(self, word: str, choices: list[str], path: str) -> str:
        for choice in choices:
            if folded(choice) == folded(word):
                return choice
        cause = f"{path[1:]} cannot be {word}: it is one of {', '.join(choices)}"
        raise ParseError(self._source, line_of(self._text, *path.split("."), word), cause)

    def _table(self, table: dict[str, Any], fields: dict[str, types.Type], path: str) -> dict[str, Any]:
        names, tidied = {folded(name): name for name in fields}, {}
        for key, value in table.items():
            if (name := names.get(folded(key))) in tidied:
                raise ParseError(self._source, self._line(path, key), f"{name} is given twice, in different spellings")
            if name:
                tidied[name] = self.tidy(value, fields[name], f"{path}.{name}")
            elif folded(key) in ("checks", "check"):  # To pass over it would land work unchecked.
                cause = f"{path[1:]}{'.' if path else ''}{key} is unknown; write `checks = [...]` above the first table"
                raise ParseError(self._source, self._line(path, key), cause)
            elif len(self.warnings) < WARNINGS:
                hint, place = nearest(key, fields, f"use one of {', '.join(fields)}"), f"{path}.{key}"[1:200]
                self.warnings.append(f"{self._source}, line {self._line(path, key)}: {place} is unknown; {hint}")
        return tidied

    def _line(self, path: str, key: str) -> int | None:
        return line_of(self._text, *path.split("."), key)

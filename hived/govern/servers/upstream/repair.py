"""Turning what a server wrote into messages that are strict JSON in UTF-8, and so cannot upset a client."""

import itertools
import json
import math
import re
from contextlib import suppress
from typing import NamedTuple

import msgspec

from hived.base import rpc
from hived.base.rpc import Json, RpcError

NESTING = 200
"""Clients' parsers give up at a few hundred levels."""
_strict = msgspec.json.Decoder().decode
_START = re.compile(r'\{\s*"(?:jsonrpc|id|result|error|method)"\s*:')
_REPLY_ID = re.compile(
    r'^\{(?:\s*"jsonrpc"\s*:\s*"2.0"\s*,)?\s*"id"\s*:\s*"?(\d{1,18})|"id"\s*:\s*"?(\d{1,18})"?\s*(?:,\s*"jsonrpc"\s*:\s*"2.0"\s*)?\}\s*$'
)
_SURROGATE = re.compile("[\ud800-\udfff]")
_ATTEMPTS = 8
"""This many attempts are made to find a message in one line."""


def _finite(text: str) -> float | None:
    return number if math.isfinite(number := float(text)) else None


_lenient = json.JSONDecoder(strict=False, parse_float=_finite, parse_constant=lambda word: None).raw_decode


class Reading(NamedTuple):
    messages: list[Json]
    fault: str | None = None
    """What was wrong, for the server's log."""


def read(data: bytes) -> Reading:
    """A reply that cannot be repaired becomes an error, so that its call fails at once."""
    with suppress(ValueError, RecursionError):
        value = _strict(data)
        if _is_message(value) and (data.count(b"{") + data.count(b"[") < NESTING or not _is_too_deep(value)):
            return Reading([value])
    text = data.decode(errors="replace")
    found, position = list[Json](), 0
    for _ in range(_ATTEMPTS):
        if (start := _START.search(text, position)) is None:
            break
        try:
            value, position = _lenient(text, start.start())
            if _is_too_deep(value):
                raise ValueError(f"it nests over {NESTING} levels")
        except (ValueError, RecursionError) as error:
            return _unreadable(
                found, text[start.start() :], "it nests too deeply" if isinstance(error, RecursionError) else str(error)
            )
        if _is_message(value):
            found.append(json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False))))
    if found:
        return Reading(found, "hive: repaired a message that was not strict JSON in UTF-8, alone on its line")
    return Reading([], f"stdout: {text}" if text.strip() else None)


def _is_message(value: object) -> bool:
    return isinstance(value, dict) and (
        "jsonrpc" in value or ("id" in value and bool(value.keys() & {"result", "error"}))
    )


def _is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(NESTING):
        inner = (item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list))
        if not (level := list(itertools.chain.from_iterable(inner))):
            return False
    return True


def _unreadable(found: list[Json], text: str, cause: str) -> Reading:
    if not re.search(r'"(result|error)"\s*:', text[:200]) or ('"jsonrpc"' not in text and not _REPLY_ID.search(text)):
        return Reading(found, f"stdout: {text}")
    id = next((int(match[1] or match[2]) for match in _REPLY_ID.finditer(text)), None)
    error = RpcError(rpc.INTERNAL_ERROR, f"the server's reply is not JSON that hive can read: {cause}")
    return Reading([*found, rpc.failure(id, error)], f"hive: {error}")

"""Putting `${NAME}` in the place of each known secret. `known` gives the name of each value."""

import functools
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import msgspec

from hived.base.rpc import Json


def masked_text(text: str, known: Mapping[str, str]) -> str:
    result: str = _replaced(text, _forms(tuple(known.items())))
    return result


def masked(message: Json, known: Mapping[str, str]) -> Json:
    if not known:
        return message
    forms = _forms(tuple(known.items()))
    # One search of the encoded message is far quicker than a walk, and seldom finds anything.
    with suppress(UnicodeError, OverflowError):
        encoded = msgspec.msgpack.encode(message)
        forms = tuple(pair for pair in forms if pair[0].encode() in encoded)
    if not forms:
        return message
    result: Json = _replaced(message, forms)
    return result | {key: message[key] for key in message.keys() & {"requestState"}}


@functools.lru_cache(64)
def _forms(known: tuple[tuple[str, str], ...]) -> tuple[tuple[str, str], ...]:
    """Each value as it is, inside JSON text and inside a URL, the longest first."""
    forms = {
        form: f"${{{name}}}"
        for value, name in known
        for form in (value, json.dumps(value)[1:-1], quote(value, safe=""))
    }
    return tuple(sorted(forms.items(), key=lambda pair: -len(pair[0])))


def _replaced(value: Any, forms: tuple[tuple[str, str], ...]) -> Any:
    if isinstance(value, str):
        for form, reference in forms:
            value = value.replace(form, reference)
        return value
    if isinstance(value, list):
        return [_replaced(item, forms) for item in value]
    if isinstance(value, dict):
        encoded = _encoded_key(value)
        return {
            _replaced(key, forms): item if key == encoded else _replaced(item, forms) for key, item in value.items()
        }
    return value


def _encoded_key(content: Json) -> str | None:
    """Where an image, a sound or a resource holds base64, which a chance match would corrupt."""
    key = "data" if content.get("type") in ("image", "audio") else "blob" if "uri" in content else None
    return key if key and isinstance(content.get(key), str) else None

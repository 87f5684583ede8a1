"""The one check that keeps secrets out of the log, from which nothing can be erased.

Every text of every event passes it. Most are masked. Where that would change what the event does, it is refused.
"""

import functools
import re
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from hive_protocol import limits
from hive_protocol.events import Event, Setting
from hived.api.errors import HiveError
from hived.base.tokens import find_in_text
from hived.core.device.device import Device
from hived.core.device.masking import masked_text
from hived.core.device.secrets import SHORTEST_MASKED
from hived.core.runtime.changes import Topic

MASK = "${SECRET}"
_PROSE = {"title", "value", "text", "reason", "note", "review", "checks", "command", "contract", "handoff", "paths"}
"""Only here is a secret masked that is a plain word. Elsewhere `postgres` is a server's name, whatever else it is."""
_PLAIN_WORDS = re.compile(r"([A-Z]?[a-z]+\d{0,2}[-_./]?){1,3}")
_CACHED_CHARACTERS = 256


class SecretScreen:
    def __init__(self, device: Device) -> None:
        self._secrets = device.secrets
        self._key = device.identity.key
        self._cache = device.changes.cached(
            [Topic.SECRETS, Topic.FINGERPRINTS], lambda: functools.lru_cache(4096)(self._text)
        )

    def __call__(self, event: Event) -> Event:
        changes = self._changes(event, False)
        if not changes:
            return event
        screened = replace(event, **changes)
        if changes.keys() & event.exact or (
            isinstance(event, Setting)
            and isinstance(screened, Setting)
            and event.key(self._key) != screened.key(self._key)
        ):
            raise HiveError(
                "this holds a secret, which would stay in the log for good",
                "take it out; where a server or a command needs it, write ${NAME} and run `hive secret set NAME`",
            )
        return screened

    def mask(self, text: str) -> str:
        """Mask any text for people, as the log would."""
        return self._text(text, True)

    def _changes(self, record: Struct, is_prose: bool) -> dict[str, Any]:
        changes, is_event = {}, isinstance(record, Event)
        for name in record.__struct_fields__:
            if (value := getattr(record, name)) and type(value) not in (int, bytes, bool):
                screened = self._value(value, name in _PROSE if is_event else is_prose)
                if screened is not value and screened != value:
                    changes[name] = screened
        return changes

    def _value(self, value: Any, is_prose: bool) -> Any:
        if type(value) is str:
            if not SHORTEST_MASKED <= len(value) <= limits.EVENT_BYTES:  # A longer one is refused for its size.
                return value
            return self._cache()(value, is_prose) if len(value) <= _CACHED_CHARACTERS else self._text(value, is_prose)
        if isinstance(value, Struct):
            return replace(value, **changes) if (changes := self._changes(value, is_prose)) else value
        if isinstance(value, tuple | list):
            return type(value)([self._value(one, is_prose) for one in value])
        if isinstance(value, dict):
            return {self._value(key, is_prose): self._value(one, is_prose) for key, one in value.items()}
        return value

    def _text(self, text: str, is_prose: bool) -> str:
        known = self._secrets.found_in(text)
        if not is_prose:
            known = {
                value: name for value, name in known.items() if len(value) > 24 or not _PLAIN_WORDS.fullmatch(value)
            }
        text = masked_text(text, known) if known else text
        for start, end in find_in_text(text):
            text = text[:start] + MASK + text[end:]
        return text

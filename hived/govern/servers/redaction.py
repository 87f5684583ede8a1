"""Taking literal secrets out of a definition, because nothing can be erased from a replicated log.

A secret is known by the name that it goes by, by its look, by being in the local store already, or
because the user says so. Guessing wrong costs little one way (a teammate is asked for a value) and
a great deal the other, so doubt counts as a secret.
"""

import itertools
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from hive_protocol.projections.catalog import Definition
from hived.api.errors import HiveError
from hived.base.tokens import find_tokens
from hived.clients.manifests.references import REFERENCE, as_name, is_secret_name, names_in, rewrite

_HARMLESS_VALUE = re.compile(
    r"(?i:true|false|yes|no|on|off|none|null|oauth2?|basic|bearer|[01]|)|(~|\.{0,2})/[\w./-]*\.\w+"
)
_PLACEHOLDER = re.compile(
    r"<[^<>]*>|x{3,}|\*{3,}|\.{3}|(\w+[-_])?(your|insert|replace|paste)[-_ ][-\w ]*", re.IGNORECASE
)
_SCHEME = re.compile(r"(Bearer|Basic|Token|ApiKey) +", re.IGNORECASE)

# Each finds a `value`, which is a secret for certain, or if its `name` says so.
_FINDERS = [
    ("PRIVATE_KEY", r"(?P<value>-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*-----END [A-Z ]*-----)"),
    ("PASSWORD", r"://[^/:@\s]*:(?P<value>[^/\s]+)@"),
    ("TOKEN", r"https?://(?P<value>[^/:@\s]{16,})@"),
    ("TOKEN", r"\b(?:Bearer|Basic) +(?P<value>[\w.~+/=-]{6,})"),
    ("", r"""^(?P<name>[\w.-]{1,80})(?:=|: +)(?P<value>[^\s;&]+)$"""),
    ("", r"""(?<![\w.-])(?P<name>[\w.-]{1,80})(?:=|["']? *: *(?=["']))(?P<q>["'])(?P<value>[^"']+)(?P=q)"""),
    ("", r"""(?<![\w.-])(?P<name>[\w.-]{1,80})=(?P<value>[^\s"'&;]+)"""),
    ("", r"""(?:^|\s)(?P<name>--[\w-]{1,80}) +(?P<q>["']?)(?P<value>[^\s"'-][^\s"']*)"""),
    ("", r"""^(?P<name>[A-Za-z][\w-]{0,80}):(?P<value>[^\s/]+)$"""),
]
_COMPILED = [(default, re.compile(pattern)) for default, pattern in _FINDERS]


class Kept(NamedTuple):
    name: str
    where: str
    value: str | None
    """None where the manifest only had a placeholder, such as `<your token>`."""


class Redaction:
    def __init__(self, definition: Definition, keep_local: Collection[str], known: Mapping[str, str]) -> None:
        """`known` gives the name of each value in the secret store."""
        self.kept: list[Kept] = []
        self.matched: set[str] = set()
        """Those of `keep_local` that named something."""
        self._keep_local = {as_name(name): name for name in keep_local}
        self._known = known
        self._taken = set(names_in(definition))
        if any(find_tokens(name) for name in (*definition.env, *definition.headers, definition.auth_token_env or "")):
            raise HiveError(
                "a secret stands where a variable's or a header's name belongs",
                "give a name, and `hive secret set` its value",
            )
        # Twice, for a value that shows itself as a secret in one place and also stands in an earlier one.
        self.definition = rewrite(rewrite(definition, self._redact), self._redact_repeats)

    def values(self) -> dict[str, str]:
        """What belongs in the secret store."""
        return {kept.name: kept.value for kept in self.kept if kept.value}

    def _redact(self, field: str, key: str, text: str) -> str:
        where = f"{field} {key}".strip()
        is_flag = field == "argument" and text.startswith("-")
        if not is_flag and self._is_secret(key or field, text, by_name=bool(key)):
            scheme = _SCHEME.match(text)
            start = scheme.end() if scheme else 0
            text = text[:start] + self._keep_whole(as_name(key or field), where, text[start:])
        for default, finder in _COMPILED:
            for match in reversed(list(finder.finditer(text))):
                name, value = match.groupdict().get("name"), match["value"]
                if self._in_reference(text, match.start("value")) or (name and not self._is_secret(name, value)):
                    continue
                own = key if field in ("env", "header") and value == text else ""
                reference = self._keep_whole(as_name(name or own or default), where, value)
                text = text[: match.start("value")] + reference + text[match.end("value") :]
        for start, end in find_tokens(text):
            if not self._in_reference(text, start):
                is_whole = field in ("env", "header") and end - start == len(text)
                text = (
                    text[:start]
                    + self._keep(as_name(key) if is_whole else "TOKEN", where, text[start:end])
                    + text[end:]
                )
        return self._redact_values(text, where, self._known)

    def _redact_repeats(self, field: str, key: str, text: str) -> str:
        values = {kept.value: kept.name for kept in self.kept if kept.value and len(kept.value) >= 12}
        return self._redact_values(text, f"{field} {key}".strip(), values)

    def _redact_values(self, text: str, where: str, names: Mapping[str, str]) -> str:
        for value, name in names.items():
            for match in reversed(list(re.finditer(re.escape(value), text))):
                if not self._in_reference(text, match.start()):
                    text = text[: match.start()] + self._keep(name, where, value) + text[match.end() :]
        return text

    def _is_secret(self, key: str, value: str, *, by_name: bool = True) -> bool:
        name = as_name(key)
        if name in self._keep_local:
            self.matched.add(self._keep_local[name])
            return bool(value)
        suspect = by_name and is_secret_name(name)
        return suspect and not _HARMLESS_VALUE.fullmatch(value)

    def _keep_whole(self, name: str, where: str, value: str) -> str:
        if not REFERENCE.search(value):
            return self._keep(name, where, value)
        # A default is as public as the rest of the definition.
        return REFERENCE.sub(lambda match: self._keep_default(match, where), value)

    def _keep_default(self, match: re.Match[str], where: str) -> str:
        if not match["default"]:
            return match[0]
        self._taken.discard(match["name"])
        return self._keep(match["name"], where, match["default"])

    def _keep(self, wanted: str, where: str, literal: str) -> str:
        value = None if _PLACEHOLDER.fullmatch(literal) else literal
        name = next((kept.name for kept in self.kept if (kept.name, kept.value) == (wanted, value)), None)
        if name is None:
            numbered = (f"{wanted}_{number}" for number in itertools.count(2))
            name = next(name for name in itertools.chain([wanted], numbered) if name not in self._taken)
            self._taken.add(name)
            self.kept.append(Kept(name, where, value))
        return f"${{{name}}}"

    @staticmethod
    def _in_reference(text: str, index: int) -> bool:
        return any(match.start() < index < match.end() for match in REFERENCE.finditer(text))

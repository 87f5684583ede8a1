"""`${VARIABLE_NAME}` and `${NAME:-default}` in a definition's text."""

import re
from collections.abc import Callable

import msgspec

from hive_protocol.projections.catalog import Definition, Sandbox
from hived.api.environment import VARIABLE_NAME

REFERENCE = re.compile(rf"\$\{{(?P<name>{VARIABLE_NAME})(?::-(?P<default>[^{{}}]*))?\}}")
_SECRET_WORD = re.compile(
    r"TOKEN(?!S|IZ)|SECRET|PASS(WORD|WD|PHRASE|CODE)|CREDENTIAL|APIKEY|COOKIE|AUTHORIZATION"
    r"|(^|_)(KEY|PAT|PASS|PWD|AUTH|BEARER|JWT|SIG|SIGNATURE)($|_)"
)
_HARMLESS_NAME = re.compile(
    r"_(FILE|PATH|DIR|URL|URI|ENDPOINT|HOST|PORT|NAME|TYPE|MODE|METHOD|ENV|VAR|TTL|LIMIT|HEADER|SCOPES?|ID|USER)$"
    r"|PUBLIC_KEY|^(NO|USE|ENABLE|DISABLE|SKIP|MAX)_"
)

Rewrite = Callable[[str, str, str], str]
"""Given a field, the key within it (a variable, a header, the flag before an argument) and the text."""


def rewrite(definition: Definition, change: Rewrite) -> Definition:
    """Apply a function to every text that may hold a reference."""

    def optional(field: str, key: str, text: str | None) -> str | None:
        return text and change(field, key, text)

    flags = [word if word.startswith("-") and "=" not in word else "" for word in ("", *definition.args)]
    oauth = definition.oauth and msgspec.structs.replace(
        definition.oauth,
        client_id=optional("oauth", "OAUTH_CLIENT_ID", definition.oauth.client_id),
        client_secret=optional("oauth", "OAUTH_CLIENT_SECRET", definition.oauth.client_secret),
    )
    sandbox = definition.sandbox and Sandbox(
        *(tuple(change("sandbox", "", text) for text in texts) for texts in msgspec.structs.astuple(definition.sandbox))
    )
    return msgspec.structs.replace(
        definition,
        sandbox=sandbox,
        env={name: change("env", name, text) for name, text in definition.env.items()},
        headers={name: change("header", name, text) for name, text in definition.headers.items()},
        command=optional("command", "", definition.command),
        args=tuple(change("argument", flag, text) for flag, text in zip(flags, definition.args, strict=False)),
        cwd=optional("cwd", "", definition.cwd),
        url=optional("url", "", definition.url),
        oauth=oauth,
    )


def texts_in(definition: Definition) -> list[str]:
    texts = []

    def collect(field: str, key: str, text: str) -> str:
        texts.append(text)
        return text

    rewrite(definition, collect)
    return texts


def names_in(definition: Definition) -> dict[str, bool]:
    """Each name that a definition refers to, and whether it is required, having no default."""
    names = {definition.auth_token_env: True} if definition.auth_token_env else {}
    for match in (match for text in texts_in(definition) for match in REFERENCE.finditer(text)):
        names[match["name"]] = names.get(match["name"], False) or match["default"] is None
    return names


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_WORD.search(name)) and not _HARMLESS_NAME.search(name)


def as_name(text: str) -> str:
    """A variable's name made from a header, a flag or an input's id."""
    if re.fullmatch("[A-Z_][A-Z0-9_]*", text):
        return text
    name = re.sub("[^A-Z0-9]+", "_", re.sub("(?<=[a-z])(?=[A-Z])", "_", text).upper()).strip("_")
    return name if name[:1].isalpha() else f"SECRET_{name}".rstrip("_")

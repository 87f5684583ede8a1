"""One server's entry, under any client's spelling of its fields."""

import math
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import msgspec

from hive_protocol import limits
from hive_protocol.projections.catalog import SERVER_ID, Definition, OAuthClient, Sandbox, Transport
from hived.api.environment import VARIABLE_NAME
from hived.api.errors import HiveError, nearest
from hived.base.texts import folded
from hived.clients.manifests.placeholders import normalise

ENTRY_CHARACTERS = 2 * limits.EVENT_BYTES
_TRANSPORTS: dict[str, Transport | None] = {
    "stdio": "stdio",
    "local": "stdio",
    "http": "http",
    "streamablehttp": "http",
    "sse": "sse",
    "remote": None,
}
_SPELLINGS = {
    "transport": ("transport", "type", "transportType"),
    "command": ("command",),
    "args": ("args", "arguments"),
    "env": ("env", "environment"),
    "env_vars": ("env_vars",),
    "cwd": ("cwd", "workingDirectory"),
    "url": ("url", "endpoint", "serverUrl"),
    "http_url": ("httpUrl",),
    "headers": ("headers", "http_headers"),
    "env_headers": ("env_http_headers",),
    "auth_token_env": ("auth_token_env", "bearer_token_env_var"),
    "bearer_token": ("bearer_token",),
    "oauth": ("oauth", "auth"),
    "autoload": ("autoload",),
    "allowed_in_runtimes": ("allowed_in_runtimes",),
    "timeout_s": ("timeout_s", "tool_timeout_sec"),
    "timeout": ("timeout",),
    "sandbox": ("sandbox",),
}
_HOST = re.compile(r"((\*\.[\w-]+\.|)([\w-]+\.)*[\w-]+|\[[0-9a-f:.]+\])(:\d{1,5})?|.*\$\{.*", re.ASCII)
_DESCRIPTIVE = ("id", "name", "title", "description", "version", "$schema", "source", "registry", "gallery")
_SWITCHES = ("enabled", "disabled")


_FIELDS = {folded(spelling): name for name, spellings in _SPELLINGS.items() for spelling in spellings}


@dataclass
class Candidate:
    id: str
    definition: Definition
    warnings: list[str] = field(default_factory=list)
    name: str = ""
    """What its file calls it."""
    entry: Mapping[str, Any] = field(default_factory=dict)
    """This is the entry as its file has it."""


def is_comment(key: str) -> bool:
    return key.startswith(("//", "#", "_comment", "$comment")) or key == "comment"


def is_entry(value: object) -> bool:
    """Whether a value says what to run or dial."""
    launchers = ("command", "url", "http_url")
    return isinstance(value, dict) and any(_FIELDS.get(folded(key)) in launchers for key in value)


def safe_id(name: str) -> str:
    if re.fullmatch(SERVER_ID, name):
        return name
    last = name.rstrip("/").rpartition("/")[2]
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", last).strip("-._")[:64] or "server"


def read_entry(name: str, entry: object) -> Candidate:
    try:
        if not isinstance(entry, dict):
            raise ValueError("it is not a table of settings")
        if len(repr(entry)) > ENTRY_CHARACTERS:
            raise ValueError(f"it is far over the {limits.EVENT_BYTES // limits.KIB} KiB that an event may hold")
        reader = _Reader(entry)
        definition = normalise(reader.definition(), reader.warnings)
        check(definition)
    except (ValueError, msgspec.ValidationError) as error:
        raise HiveError(f"server {name}: {error}", "a server needs a command (with args) or a url") from error
    id = safe_id(name)
    renamed = [f"{name} is not a usable id, so it is called {id}"] if id != name else []
    return Candidate(id, definition, renamed + [f"{id}: {warning}" for warning in reader.warnings], name, entry)


def sandbox_of(write: Iterable[str], read: Iterable[str], hosts: Iterable[str]) -> Sandbox:
    hosts = (host if "${" in host else host.strip().lower() for host in hosts)
    return Sandbox(*(tuple(dict.fromkeys(words)) for words in (write, read, hosts)))


def require_launchable(id: str, definition: Definition) -> None:
    try:
        check(definition)
    except ValueError as error:
        raise HiveError(f"server {id}: {error}", "correct it and try again") from error


def check(definition: Definition) -> None:
    """Raise ValueError for a definition that could never be launched."""
    texts = [definition.command, definition.cwd, *definition.args, *definition.env, *definition.env.values()]
    if any("\0" in text for text in texts if text):
        raise ValueError("it holds a NUL character")
    if odd := [name for name in definition.env if not name or "=" in name]:
        raise ValueError(f"{odd[0]!r} cannot name a variable")
    for name, value in definition.headers.items():
        if not re.fullmatch(r"[!#$%&'*+.^`|~\w-]+", name, re.ASCII) or re.search("[\r\n\0]", value):
            raise ValueError(f"{name!r} is not a valid header")
    if definition.auth_token_env and not re.fullmatch(VARIABLE_NAME, definition.auth_token_env):
        raise ValueError("auth_token_env must be the name of a variable, not its value")
    if definition.url and not re.fullmatch(r"(?i:https?://[^\s/]|\$\{)\S*", definition.url):
        raise ValueError("its url must start with http:// or https://, and hold no spaces")
    if sandbox := definition.sandbox:
        if definition.transport != "stdio":
            raise ValueError("a remote server runs elsewhere, and can have no sandbox")
        if odd := [path for path in sandbox.write + sandbox.read if not path.strip() or re.search(r"[*\0\n]", path)]:
            raise ValueError(f"its sandbox takes folders and files, and {odd[0]!r} is neither")
        if odd := [host for host in sandbox.hosts if not _HOST.fullmatch(host)]:
            raise ValueError(f"its sandbox takes hosts such as api.example.com or *.example.com:443, not {odd[0]!r}")


class _Reader:
    def __init__(self, entry: Mapping[str, Any]) -> None:
        self.warnings: list[str] = []
        self._values: dict[str, Any] = {}
        self._take(entry)

    def _take(self, entry: Mapping[str, Any]) -> None:
        for key, value in entry.items():
            name = _FIELDS.get(folded(key))
            if name in ("command", "transport") and isinstance(value, dict):
                self._take({"command" if inner == "path" else inner: item for inner, item in value.items()})
            elif name and value is not None and self._values.setdefault(name, value) != value:
                raise ValueError(f"it gives {name} twice, with different values")
            elif not name and value not in (None, "", [], {}) and not self._says_nothing(key):
                spellings = [spelling for spellings in _SPELLINGS.values() for spelling in spellings]
                self.warnings.append(f"{key} is left out: {nearest(key, spellings, 'hive has no such setting')}")

    @staticmethod
    def _says_nothing(key: str) -> bool:
        return is_comment(key) or key.lower() in _DESCRIPTIVE + _SWITCHES

    def _get(self, name: str, shape: Any, default: Any = None) -> Any:
        try:
            return msgspec.convert(self._values[name], shape) if name in self._values else default
        except msgspec.ValidationError as error:
            raise ValueError(f"{name} is wrong: {error}") from error

    def _table(self, name: str) -> dict[str, str]:
        table = self._get(name, dict[str, str | int | float | bool | None], {})
        self.warnings += [f"{name} {key} is commented out, and left out" for key in table if is_comment(key)]
        return {key: _text(value) for key, value in table.items() if value is not None and not is_comment(key)}

    def definition(self) -> Definition:
        words = self._words()
        url = (self._get("http_url", str) or self._get("url", str) or "").strip()
        transport = self._transport(bool(words), url)
        common = {
            "autoload": self._get("autoload", bool, False),
            "allowed_in_runtimes": tuple(name.lower() for name in self._get("allowed_in_runtimes", list[str], ())),
            "timeout_s": self._timeout_s(),
            "sandbox": self._sandbox(),
        }
        if transport == "stdio":
            self._leave_out(
                "a local server", "url", "headers", "env_headers", "auth_token_env", "bearer_token", "oauth"
            )
            env = {name: f"${{{name}:-}}" for name in self._get("env_vars", list[str], ())} | self._table("env")
            return Definition("stdio", words[0], tuple(words[1:]), env, self._get("cwd", str), **common)
        self._leave_out("a remote server", "command", "args", "env", "env_vars", "cwd")
        headers = self._table("headers") | {key: f"${{{name}}}" for key, name in self._table("env_headers").items()}
        if token := self._get("bearer_token", str):
            headers["Authorization"] = f"Bearer {token}"
        auth_token_env = self._get("auth_token_env", str) or None
        return Definition(
            transport, url=url, headers=headers, auth_token_env=auth_token_env, oauth=self._oauth(), **common
        )

    def _words(self) -> list[str]:
        command = self._get("command", str | list[str], "")
        args = self._get("args", str | list[str | int | float | bool], [])
        args = shlex.split(args) if isinstance(args, str) else [_text(word) for word in args]
        if isinstance(command, str):
            # `npx -y server` is a command line. `/Applications/My App/server` is a path.
            is_line = not args and re.match(r"[\w.-]+ +\S", command)
            command = shlex.split(command) if is_line else [command.strip()]
        return [*command, *args] if command and command[0] else []

    def _transport(self, has_command: bool, url: str) -> Transport:
        named = self._get("transport", str)
        if named and folded(named) not in _TRANSPORTS:
            raise ValueError(f"its transport is {named}, and hive speaks stdio, http and sse")
        transport = _TRANSPORTS[folded(named)] if named else None
        if transport is None and has_command and url:
            raise ValueError("it has both a command and a url; say which to use with `transport`")
        if transport is None and not has_command and not url:
            raise ValueError("it has neither a command nor a url")
        if transport is None and url:
            is_sse = "http_url" not in self._values and urlsplit(url).path.rstrip("/").endswith("/sse")
            return "sse" if is_sse else "http"
        if transport in ("stdio", None):
            if not has_command:
                raise ValueError("a stdio server needs a command")
            return "stdio"
        if not url:
            raise ValueError(f"an {transport} server needs a url")
        return transport

    def _timeout_s(self) -> int | None:
        # Most clients count `timeout` in milliseconds, and some in seconds. No call gets under a second.
        timeout = self._get("timeout", float, 0)
        seconds = self._get("timeout_s", float, timeout / 1000 if timeout >= 1000 else timeout)
        if not 0 <= seconds <= 86_400:
            raise ValueError("its timeout must be between a second and a day")
        return math.ceil(seconds) or None

    def _sandbox(self) -> Sandbox | None:
        if (settings := self._get("sandbox", dict[str, str | list[str]] | bool, False)) is False:
            return None
        lists: dict[str, list[str]] = {"write": [], "read": [], "hosts": []}
        for key, value in {} if settings is True else settings.items():
            if (name := folded(key)) in (*lists, "host"):
                lists.get(name, lists["hosts"]).extend([value] if isinstance(value, str) else value)
            elif not is_comment(key):
                raise ValueError(f"its sandbox has no {key}; {nearest(key, lists, 'use write, read and hosts')}")
        return sandbox_of(**lists)

    def _oauth(self) -> OAuthClient | None:
        settings = self._get("oauth", dict[str, Any] | bool | str, {})
        fields = {folded(key): value for key, value in settings.items()} if isinstance(settings, dict) else {}
        fields.pop("enabled", None)
        scopes = fields.pop("scopes", None) or fields.pop("scope", ())
        port = fields.pop("callbackport", None)
        client = {
            "client_id": fields.pop("clientid", None),
            "client_secret": fields.pop("clientsecret", None),
            "scopes": scopes.split() if isinstance(scopes, str) else scopes,
            "redirect_uri": fields.pop("redirecturi", port and f"http://localhost:{port}/callback"),
        }
        self.warnings += [f"oauth {key} is left out: hive discovers the provider's settings" for key in fields]
        return msgspec.convert(client, OAuthClient) if any(client.values()) else None

    def _leave_out(self, kind: str, *names: str) -> None:
        self.warnings += [f"{name} is left out: {kind} has no use for it" for name in names if self._values.get(name)]


def _text(value: str | float | bool) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)

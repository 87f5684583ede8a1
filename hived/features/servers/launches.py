"""From a definition to what is really run or dialled, with this device's secrets filled in."""

import os
import re
from pathlib import Path
from typing import NamedTuple

import msgspec

from hive_protocol.projections.catalog import Definition
from hived.api.errors import HiveError
from hived.core.device.secrets import Secrets
from hived.features.servers.references import REFERENCE, names_in, rewrite

FOLDER = "workspaceFolder"
TIMEOUT_S = 300
_INHERITED = ("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER")


class ServerLaunch(NamedTuple):
    definition: Definition
    folder: Path

    @property
    def timeout_s(self) -> int:
        return self.definition.timeout_s or TIMEOUT_S

    def words(self) -> list[str]:
        return [os.path.expanduser(self.definition.command or ""), *self.definition.args]  # noqa: PTH111

    def cwd(self) -> Path:
        return self.folder / os.path.expanduser(self.definition.cwd or "")  # noqa: PTH111

    def env(self) -> dict[str, str]:
        return {name: os.environ[name] for name in _INHERITED if name in os.environ} | self.definition.env


def is_per_folder(definition: Definition) -> bool:
    return definition.transport == "stdio" or any(
        FOLDER in text for text in (definition.url or "", *definition.headers.values())
    )


def sources(id: str, definition: Definition, secrets: Secrets) -> dict[str, str | None]:
    """Where the value of each name would come from. None for a required one that nothing supplies."""
    found: dict[str, str | None] = {}
    for name, is_required in names_in(definition).items():
        if name == FOLDER:
            continue
        if secrets.get(name, id):
            found[name] = "your secret store"
        elif os.environ.get(name):
            found[name] = "the daemon's environment"
        elif is_required:
            found[name] = None
    return found


def missing(id: str, definition: Definition, secrets: Secrets) -> list[str]:
    return [name for name, source in sources(id, definition, secrets).items() if source is None]


def unset(id: str, names: list[str]) -> HiveError:
    verb = "is" if len(names) == 1 else "are"
    return HiveError(f"{', '.join(names)} {verb} not set", f"run `hive secret set {names[0]} --server {id}`")


def resolve(id: str, definition: Definition, secrets: Secrets, folder: Path) -> ServerLaunch:
    if lacking := missing(id, definition, secrets):
        raise unset(id, lacking)

    def value(name: str) -> str:
        return str(folder) if name == FOLDER else secrets.get(name, id) or os.environ.get(name, "")

    def fill(match: re.Match[str]) -> str:
        return value(match["name"]) or match["default"] or ""

    filled = rewrite(definition, lambda field, key, text: REFERENCE.sub(fill, text))
    # An optional value that nobody has set is left out, since an empty one often means something else.
    env = {name: text for name, text in filled.env.items() if text or not definition.env[name]}
    headers = {name: text.strip() for name, text in filled.headers.items() if text.strip() not in ("", "Bearer")}
    if definition.auth_token_env:
        headers["Authorization"] = f"Bearer {value(definition.auth_token_env)}"
    return ServerLaunch(msgspec.structs.replace(filled, env=env, headers=headers), folder)

"""What is really run or dialled for a definition, with this device's secrets and a caller's variables filled in."""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from hive_protocol.projections.catalog import Definition
from hive_protocol.projections.vault import SecretShared
from hived.api.environment import Environment, Variables
from hived.api.errors import HiveError
from hived.base.network_settings import NETWORK_VARIABLES
from hived.clients.manifests.references import REFERENCE, is_secret_name, names_in, rewrite
from hived.core.device.secrets import SHORTEST_MASKED, Secrets, VaultCommand

FOLDER = "workspaceFolder"
TIMEOUT_S = 300
FROM_SECRETS = "your secret store"
FROM_COMMAND = "its command"
_INHERITED = (
    "HOME",
    "LANG",
    "LC_ALL",
    "LOGNAME",
    "SHELL",
    "SSH_AUTH_SOCK",
    "TMPDIR",
    "TZ",
    "USER",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
    "DOCKER_HOST",
    "DOCKER_CONTEXT",
)
"""A local server gets only these, the PATH and the network's settings without naming them."""
_HOME = re.compile(r"^(--?[\w-]+=)?~(?=/|$)")


@dataclass(frozen=True)
class ServerLaunch:
    """Callers whose launches are equal can share a server."""

    template: Definition
    values: Mapping[str, str | VaultCommand]
    folder: Path
    program: str | None
    """Where the caller's PATH leads."""
    network: Variables
    environment: Environment = field(compare=False)

    @functools.cached_property
    def definition(self) -> Definition:
        """The definition with its references filled in, but for those that a command has yet to read."""
        texts = {name: value if isinstance(value, str) else f"${{{name}}}" for name, value in self.values.items()}
        return _filled(self.template, texts | {FOLDER: str(self.folder)})

    async def with_secrets(self, secrets: Secrets) -> "ServerLaunch":
        values, variables = dict(self.values), self.environment.variables()
        for name, value in self.values.items():
            if isinstance(value, VaultCommand):
                values[name] = await secrets.read(name, value, variables)
        await secrets.remember(self.secrets())
        return dataclasses.replace(self, values=values)

    def secrets(self) -> dict[str, str]:
        """The name of each value that it is given, and that goes by a secret's name."""
        given = ((name, value) for name, value in self.values.items() if is_secret_name(name.upper()))
        return {value: name for name, value in given if isinstance(value, str) and len(value) >= SHORTEST_MASKED}

    @property
    def timeout_s(self) -> int:
        return self.definition.timeout_s or TIMEOUT_S

    def words(self) -> list[str]:
        return [self.definition.command or "", *self.definition.args]

    def cwd(self) -> Path:
        return self.folder / (self.definition.cwd or "")

    def inherited(self) -> dict[str, str]:
        return {name: value for name in _INHERITED if (value := self.environment.get(name))} | {
            "PATH": self.environment.path()
        }

    def env(self) -> dict[str, str]:
        return {**self.inherited(), **self.network, **self.definition.env}

    def root(self) -> Path | None:
        """What `roots/list` gets. Servers let that replace the folders in their arguments, which were approved."""
        values = (word.partition("=")[2] if word.startswith("-") else word for word in self.definition.args)
        named = {path.resolve() for value in values if value and _is_folder(path := self.cwd() / value, value)}
        return None if named - {self.folder.resolve()} or not is_per_folder(self.definition) else self.folder


class ServerValues:
    """The values that one server's `${NAME}` references get, for one caller."""

    def __init__(
        self,
        id: str,
        definition: Definition,
        secrets: Secrets,
        environment: Environment,
        shared: Callable[[], Iterable[SecretShared]] = tuple,
    ) -> None:
        self._shared = shared
        self._id = id
        self._definition = definition
        self._environment = environment
        self._required = {name: is_required for name, is_required in names_in(definition).items() if name != FOLDER}
        self._found: dict[str, tuple[str | VaultCommand, str] | None] = {
            name: (value, FROM_SECRETS if isinstance(value, str) else FROM_COMMAND)
            if (value := secrets.get(name, id))
            else environment.find(name, is_needed=is_required)
            for name, is_required in self._required.items()
        }

    def sources(self) -> dict[str, str | None]:
        """Where each name's value comes from. None for a required one that nothing supplies."""
        return {
            name: found[1] if found else None if self._required[name] else "its default"
            for name, found in self._found.items()
        }

    def missing(self) -> HiveError | None:
        if not (names := self.missing_names()):
            return None
        verb = "is" if len(names) == 1 else "are"
        offered = (one for one in self._shared() if one.name in names and one.server in (None, self._id))
        fix = next((f"approve {secret_item(one)}" for one in offered), f"secret set {names[0]} --server {self._id}")
        return HiveError(f"{', '.join(names)} {verb} not set", f"run `hive {fix}`")

    def missing_names(self) -> list[str]:
        return [name for name, source in self.sources().items() if source is None]

    def launch(self, folder: Path) -> ServerLaunch:
        if error := self.missing():
            raise error
        values = {name: found[0] for name, found in self._found.items() if found}
        environment, command = self._environment, self._definition.command
        network = {name: value for name in NETWORK_VARIABLES if (value := environment.get(name))}
        launch = ServerLaunch(self._definition, values, folder, None, network, environment)
        return dataclasses.replace(launch, program=environment.which(launch.words()[0])) if command else launch


def secret_item(event: SecretShared) -> str:
    """The name under which a team's command waits for approval."""
    return f"secret:{event.name}" + (f"@{event.server}" if event.server else "")


def is_per_folder(definition: Definition) -> bool:
    return definition.transport == "stdio" or any(
        FOLDER in text for text in (definition.url or "", *definition.headers.values())
    )


def _filled(definition: Definition, values: Variables) -> Definition:
    def fill(field: str, key: str, text: str) -> str:
        text = REFERENCE.sub(lambda match: values.get(match["name"]) or match["default"] or "", text)
        is_path = field in ("command", "argument", "cwd", "env", "sandbox") and (text != "~" or field != "env")
        return _HOME.sub(lambda match: f"{match[1] or ''}{Path.home()}", text) if is_path else text

    filled = rewrite(definition, fill)
    # An optional value that nobody has set is left out, since an empty one often means something else.
    env = {name: text for name, text in filled.env.items() if text or not definition.env[name]}
    headers = {name: text.strip() for name, text in filled.headers.items() if text.strip() not in ("", "Bearer")}
    if definition.auth_token_env:
        headers["Authorization"] = f"Bearer {values[definition.auth_token_env]}"
    return replace(filled, env=env, headers=headers)


def _is_folder(path: Path, word: str) -> bool:
    """An absolute path that is not there may be a folder that the server makes."""
    with suppress(OSError, ValueError):
        return path.is_dir() or (word.startswith("/") and not path.exists())
    return False

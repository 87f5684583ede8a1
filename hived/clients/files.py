"""What hive knows of one MCP client's own configuration files, and reading them."""

import fnmatch
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from hive_protocol.projections.catalog import Definition
from hived.api.environment import Variables
from hived.api.errors import HiveError
from hived.base.rpc import Json
from hived.base.texts import read_small, stamp_of
from hived.clients.manifests.entry import Candidate
from hived.clients.manifests.references import REFERENCE
from hived.clients.manifests.shapes import parse_document, read_config

GATEWAY = "hive"
FILE_BYTES = 8 << 20


class GatewayLaunch(NamedTuple):
    """How a client is to start the gateway."""

    command: str
    args: list[str]
    env: dict[str, str]
    spared: Sequence[str] = ()
    """The gateway's names of the tools for which the user wants no prompt."""

    def as_entry(self) -> Json:
        return {"command": self.command, "args": self.args} | ({"env": self.env} if self.env else {})


class ClientRule(NamedTuple):
    """What a client's own settings say of one server's tools. `only` denies all others."""

    kind: Literal["deny", "ask", "only", "allow"]
    tools: Sequence[str]
    """Globs."""
    but: Sequence[str] = ()
    """These tools are exceptions to a rule about `*`."""
    but_read_only: bool = False
    is_for_some: bool = False
    """Whether it binds only some of the client's agents, and so is never the whole team's."""
    needs_entry: bool = False
    """Whether it holds only for a server that the client has."""


class ClientFormat(NamedTuple):
    name: str
    in_project: tuple[str, ...] = ()
    in_home: tuple[str, ...] = ()
    """`hive connect` edits the first of these that exists."""
    table: str | None = None
    """Where in such a file its servers are. None if hive cannot connect it."""
    runtime: str = ""
    """This is the client's name in `allowed_in_runtimes`."""
    introduces_as: str = ""
    """How the name that it gives to a server begins."""
    moved_by: tuple[str, str] = ("XDG_CONFIG_HOME", ".config/")
    """A variable, and the folder in the home that it stands in for."""
    entry: Callable[[GatewayLaunch], Json] = GatewayLaunch.as_entry
    rule_files: tuple[str, ...] = ()
    """Further settings, in the project and in the home."""
    rules: Callable[[Json, str], Iterable[ClientRule]] = lambda document, server: ()
    """What a whole file says of the server that it has under some name."""
    needs: str = ""
    """What a person must do in it after `hive connect`, if hive cannot check that."""
    project_folder: str = ""
    """How an entry names the project, if the client may start a server elsewhere."""

    system_files: tuple[str, ...] = ()
    """These are globs of a company's settings."""

    def entry_file(self, variables: Variables, project: Path | None = None) -> Path:
        """The file that lists its servers: the user's, or a project's."""
        names = self.in_project if project else self.in_home
        paths = [project / name if project else self.home_file(name, variables) for name in names]
        paths = [path for path in paths if path.stem == paths[0].stem]
        return next((path for path in paths if path.exists()), paths[0])

    def home_file(self, name: str, variables: Variables, home: Path | None = None) -> Path:
        variable, folder = self.moved_by
        if variables.get(variable) and (name.startswith(folder) or "/" not in name):
            return Path(variables[variable]).expanduser() / name.removeprefix(folder)
        return (home or Path.home()) / name


class ClientFile(NamedTuple):
    client: ClientFormat
    path: Path
    document: Json
    candidates: list[Candidate]
    """These are the file's servers, apart from hive's own gateway."""
    gateways: list[str]
    """The names of the entries that are hive's gateway."""
    problems: list[str]


def read_client_files(
    clients: Iterable[ClientFormat], project: Path | None, variables: Variables, home: Path | None = None
) -> list[ClientFile]:
    """Blocks. Every file of some clients that exists, the project's first."""
    own, users = dict[Path, ClientFormat](), dict[Path, ClientFormat]()
    for client in clients:
        own |= {
            one: client
            for name in (*client.in_project, *client.rule_files)
            if project
            for one in _files(project / name)
        }
        for name in (*client.in_home, *client.rule_files):
            users |= dict.fromkeys(_files(client.home_file(name, variables, home)), client)
        users |= {one: client for name in client.system_files for one in _files(Path(name))}
    found = (_read(client, path, stamp_of(path), project) for path, client in (own | users).items())
    return [file for file in found if file]


def _files(path: Path) -> list[Path]:
    return sorted(path.parent.glob(path.name)) if "*" in path.name else [path]


@functools.lru_cache(64)
def _read(client: ClientFormat, path: Path, stamp: object, project: Path | None) -> ClientFile | None:
    try:
        if not (content := read_small(path, FILE_BYTES)) or not content.strip():
            return None
        document = parse_document(content, str(path))
        candidates, problems = read_config(document, str(path), project)
    except HiveError as error:
        return ClientFile(client, path, {}, [], [], [error.message])
    gateways = [one.name for one in candidates if re.search("hive.* mcp serve", one.definition.target())]
    return ClientFile(
        client, path, document, [one for one in candidates if one.name not in gateways], gateways, problems
    )


def direct_entries(files: Iterable[ClientFile], servers: Mapping[str, Definition]) -> dict[str, str]:
    """The entries that reach one of some servers without the gateway: the server's id, by the entry's name."""
    return {one.name: id for file in files for one in file.candidates if (id := server_reached(one, servers))}


def server_reached(candidate: Candidate, servers: Mapping[str, Definition]) -> str | None:
    """One that runs the same command or dials the same address, or else has the same name."""
    target, same = plain_target(candidate.definition), []
    for id, definition in servers.items():
        # A secret that a client's file spells out is a reference in hive's definition.
        pattern = REFERENCE.sub("*", plain_target(definition).replace("[", "[[]").replace("*", "[*]"))
        same += [id] if pattern.strip("* ") != "" and fnmatch.fnmatchcase(target, pattern) else []
    return candidate.id if candidate.id in (same or servers) else next(iter(same), None)


def plain_target(definition: Definition) -> str:
    """What a server runs or dials, without the words that people write differently for the same one."""
    words = [definition.url.rstrip("/")] if definition.url else [definition.command or "", *definition.args]
    return " ".join(word.removesuffix("@latest") for word in words if word not in ("-y", "--yes"))


def callable_name(name: str) -> str:
    """Write a server's or a tool's name as clients show it to a model."""
    return re.sub("[^A-Za-z0-9_-]", "_", name)


def texts(value: object) -> list[str]:
    """A list of texts in a file that may hold anything."""
    return [one for one in (value if isinstance(value, list) else [value]) if isinstance(one, str)]


def last_wins(levels: Iterable[tuple[str, object]]) -> Iterator[ClientRule]:
    """Read a list of tools' globs and their levels, in which a later one overrides those that it covers."""
    table: dict[str, object] = {}
    for glob, level in levels:
        table = {other: one for other, one in table.items() if not fnmatch.fnmatchcase(other, glob)} | {glob: level}
    for glob, level in table.items():
        if level in ("deny", "ask"):
            but = [other for other in table if "*" not in other and table[other] != "deny"] if glob == "*" else []
            yield ClientRule("deny" if level == "deny" else "ask", [glob], but)

"""The gateway's entry in a client's file."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path

from hived.api.errors import HiveError
from hived.base.paths import Home, hive_words
from hived.base.rpc import Json, as_object
from hived.clients.files import GATEWAY, ClientFormat, GatewayLaunch
from hived.clients.manifests.entry import read_entry


def launch_for(client: ClientFormat, project: Path, home: Home, *, is_shared: bool) -> GatewayLaunch:
    """A shared one names no path, and so works for every teammate, worktree and container."""
    serve = ["mcp", "serve", "--runtime", client.runtime]
    if is_shared:
        return GatewayLaunch("hive", (["-C", client.project_folder] if client.project_folder else []) + serve, {})
    program, *words = hive_words()
    return GatewayLaunch(program, [*words, "-C", str(project), *serve], {"HIVE_HOME": str(home.path)})


def fault_of(entry: object, client: ClientFormat, project: Path, home: Home, *, is_shared: bool) -> str | None:
    """Why an entry does not work, or would not for teammates. Blocks."""
    try:
        definition = read_entry(GATEWAY, entry).definition
    except HiveError:
        return "it cannot be read"
    program, args, given = definition.command or "", definition.args, definition.env.get("HIVE_HOME", "")
    named = next((word for flag, word in itertools.pairwise(args) if flag == "-C"), "")
    paths = [text for text in (program, named, given) if text.startswith("/")]
    if definition.url:
        return None
    if " mcp serve" not in definition.target():
        return "it does not start hive's gateway"
    if is_shared and paths:
        return f"git tracks it, and it names {paths[0]}, which teammates do not have"
    if (named in paths and Path(named).resolve() != project) or (program in paths and not Path(program).exists()):
        return f"it starts {program} for {named}, and one of them has moved"
    if given in paths:
        return None if Path(given).resolve() == home.path else f"it names another HIVE_HOME, {given}"
    # A client whose entry names the variables to pass on strips all others.
    passed_on = read_entry(GATEWAY, client.entry(launch_for(client, project, home, is_shared=True))).definition.env
    moving = "XDG_DATA_HOME" if home.is_default() else "HIVE_HOME"
    if moving in passed_on.keys() - definition.env.keys() and (moving == "HIVE_HOME" or os.environ.get(moving)):
        return f"it does not pass {moving} on, so the gateway would not find this workspace"
    return None


def with_spared(entry: Json, client: ClientFormat, launch: GatewayLaunch, tools: Sequence[str]) -> Json:
    """Add the tools that need no prompt to an entry, if its client keeps them there."""
    plain_entry = client.entry(launch)
    more = {key: value for key, value in client.entry(launch._replace(spared=tools)).items() if key not in plain_entry}
    return entry | {key: value | as_object(entry.get(key)) for key, value in more.items()}

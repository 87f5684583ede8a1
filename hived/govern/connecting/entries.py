"""The gateway's entry in a client's file, and the client's own hooks under the gateway's names."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from hived.base.paths import Home, hive_words
from hived.base.rpc import Json
from hived.clients.agents.hooking import Hooks, hook_groups
from hived.clients.files import GATEWAY, ClientFile, ClientFormat, GatewayLaunch


def user_entry(client: ClientFormat, home: Home, spared: Sequence[str]) -> Json:
    """It is in the user's settings, and finds its project from the folder that the client is in."""
    program, *words = hive_words()
    words += ["-C", client.project_folder] if client.project_folder else []
    words += ["mcp", "serve", "--runtime", client.runtime, "--anywhere"]
    return client.entry(GatewayLaunch(program, words, {"HIVE_HOME": str(home.path)}, spared))


def renamed_groups(
    hooks: Hooks, files: Sequence[ClientFile], ids: Mapping[tuple[str, str], str]
) -> Iterator[tuple[Path, str, str, Json]]:
    """Each group of hooks that names a server which is now behind the gateway.

    It comes with its file, its event and its matcher, and has a matcher for the gateway's names.
    """
    news = {hooks.mcp_prefix(name): f"{hooks.mcp_prefix(GATEWAY)}{id}__" for (_, name), id in ids.items()}
    for file in files:
        for event, group in hook_groups(file.document):
            matcher = str(group.get("matcher"))
            found = [
                news[old] + rest
                for old in news
                for rest in re.findall(rf"{re.escape(old)}((?:\([^)]*\)|[^|)$])*)", matcher)
            ]
            if found and hooks.mcp_prefix(GATEWAY) not in matcher:
                yield file.path, event, matcher, group | {"matcher": "|".join(found)}

"""Where Copilot CLI keeps its settings, and what they say of servers."""

from collections.abc import Iterator

from hived.base.rpc import Json, as_object
from hived.clients.files import ClientFormat, ClientRule, GatewayLaunch, texts


def _entry(launch: GatewayLaunch) -> Json:
    return {"type": "local", **launch.as_entry(), "tools": ["*"]}


def _rules(document: Json, server: str) -> Iterator[ClientRule]:
    if isinstance(tools := as_object(as_object(document.get("mcpServers")).get(server)).get("tools"), list):
        yield ClientRule("only", texts(tools))


CLIENT = ClientFormat(
    "copilot",
    (".github/mcp.json",),
    (".copilot/mcp-config.json",),
    "mcpServers",
    "copilot",
    "copilot",
    moved_by=("COPILOT_HOME", ".copilot/"),
    entry=_entry,
    rules=_rules,
)

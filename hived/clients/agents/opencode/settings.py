"""Where opencode keeps its settings, and what they say of servers."""

from collections.abc import Iterator

from hived.base.rpc import Json, as_object
from hived.clients.files import ClientFormat, ClientRule, GatewayLaunch, last_wins


def _rules(document: Json, server: str) -> Iterator[ClientRule]:
    def levels(settings: Json) -> Iterator[tuple[str, object]]:
        for name, value in (*as_object(settings.get("tools")).items(), *as_object(settings.get("permission")).items()):
            level = as_object(value).get("*") if isinstance(value, dict) else value
            level = "deny" if level is False else "allow" if level is True else level
            if name.startswith(f"{server}_"):
                yield name.removeprefix(f"{server}_"), level
            elif name != "*" and name.endswith("*") and f"{server}_".startswith(name[:-1]):
                yield "*", level

    yield from last_wins(levels(document))
    for agent in (*as_object(document.get("agent")).values(), *as_object(document.get("mode")).values()):
        yield from (rule._replace(is_for_some=True) for rule in last_wins(levels(as_object(agent))))


def _entry(launch: GatewayLaunch) -> Json:
    return {"type": "local", "command": [launch.command, *launch.args]} | (
        {"environment": launch.env} if launch.env else {}
    )


CLIENT = ClientFormat(
    "opencode",
    ("opencode.json", "opencode.jsonc"),
    (".config/opencode/opencode.json", ".config/opencode/opencode.jsonc"),
    "mcp",
    "opencode",
    "opencode",
    entry=_entry,
    rules=_rules,
    system_files=("/etc/opencode/opencode.json",),
)

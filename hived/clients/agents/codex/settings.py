"""Where Codex keeps its settings, and what they say of servers and folders."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from hived.api.environment import Variables
from hived.base.rpc import Json, as_object
from hived.clients.agents.hooking import read_settings
from hived.clients.files import ClientFormat, ClientRule, GatewayLaunch

CONFIG, HOOKS = ".codex/config.toml", ".codex/hooks.json"
_CALL_S = 3600
_PASSED_ON = ["HIVE_HOME", "XDG_DATA_HOME", "HIVE_SESSION"]
"""Codex strips these from a server's environment, unless they are named."""


def gateway_entry(launch: GatewayLaunch) -> Json:
    spared = {name: {"approval_mode": "approve"} for name in launch.spared}
    passed_on = [name for name in _PASSED_ON if name not in launch.env]
    return (
        launch.as_entry() | {"env_vars": passed_on, "tool_timeout_sec": _CALL_S} | ({"tools": spared} if spared else {})
    )


def _rules(document: Json, server: str) -> Iterator[ClientRule]:
    entry = as_object(as_object(document.get("mcp_servers")).get(server))
    modes = {name: as_object(tool).get("approval_mode") for name, tool in as_object(entry.get("tools")).items()}
    for tool, mode in ({"*": entry.get("default_tools_approval_mode")} | modes).items():
        if mode in ("prompt", "writes"):
            but = [name for name in modes if modes[name] == "approve"] if tool == "*" else []
            yield ClientRule("ask", [tool], but, but_read_only=mode == "writes")
        elif mode == "approve":
            yield ClientRule("allow", [tool])


CLIENT = ClientFormat(
    "codex",
    (CONFIG,),
    (CONFIG,),
    "mcp_servers",
    "openai",
    "codex",
    moved_by=("CODEX_HOME", ".codex/"),
    entry=gateway_entry,
    rules=_rules,
    system_files=("/etc/codex/config.toml", "/etc/codex/managed_config.toml"),
)


def trusts(folders: Iterable[Path], variables: Variables, own: Path | None = None) -> bool:
    config = read_settings(own / "codex/config.toml" if own else CLIENT.home_file(CONFIG, variables))
    levels = (as_object(as_object(config.get("projects")).get(str(one))).get("trust_level") for one in folders)
    return next(filter(None, levels), None) == "trusted"

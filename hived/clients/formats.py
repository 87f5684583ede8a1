"""Where each client keeps its servers, and how it limits their tools."""

import fnmatch
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import trio

from hived.api.caller import Caller
from hived.base.rpc import Json, as_object
from hived.clients.agents.known import HARNESSES
from hived.clients.files import ClientFile, ClientFormat, ClientRule, GatewayLaunch, read_client_files, texts

_GEMINIS_OWN = re.compile(
    r"run_shell_command|(write|read)_file|read_many_files|replace|glob|web_fetch|google_web_search"
)


def _application_data(*files: str) -> tuple[str, ...]:
    return tuple(f"{base}/{file}" for base in (".config", "Library/Application Support") for file in files)


def _gemini_rules(document: Json, server: str) -> Iterator[ClientRule]:
    """Gemini's versions write a server's tool as `mcp_SERVER_TOOL`, `SERVER__TOOL` or only `TOOL`."""
    for name in texts(document.get("excludeTools")) + texts(as_object(document.get("tools")).get("exclude")):
        is_bare = re.fullmatch(r"(?!mcp_|.*__)[a-z][\w-]*", name) and not _GEMINIS_OWN.fullmatch(name)
        tool = re.sub(f"^(mcp_{re.escape(server)}_|{re.escape(server)}__)", "", name)
        if tool != name or (is_bare and server in as_object(document.get("mcpServers"))):
            yield ClientRule("deny", [tool])
    if server in texts(as_object(document.get("mcp")).get("excluded")):
        yield ClientRule("deny", ["*"])
    if (allowed := texts(as_object(document.get("mcp")).get("allowed"))) and server not in allowed:
        yield ClientRule("deny", ["*"], needs_entry=True)
    rules = map(as_object, found) if isinstance(found := document.get("rule"), list) else ()
    ranked = sorted(rules, key=lambda rule: number if isinstance(number := rule.get("priority"), int) else 0)
    yield from _last_wins(pair for rule in ranked for pair in _of_gemini_policy(rule, server))


def _of_gemini_policy(rule: Json, server: str) -> Iterator[tuple[str, object]]:
    """A rule with a condition that hive cannot carry over never allows, and otherwise asks."""
    level = "ask" if rule.get("decision") == "ask_user" else rule.get("decision")
    if rule.keys() & {"argsPattern", "modes", "subagent", "toolAnnotations", "interactive"}:
        level = None if level == "allow" else "ask" if level == "ask" or "modes" not in rule else None
    for name in texts(rule.get("toolName")) or ["*"] if level else ():
        tool = re.sub(f"^(mcp_{re.escape(server)}_|{re.escape(server)}__)|^mcp_(\\*_)?(?=\\*)", "", name)
        if rule.get("mcpName") in (server, "*") or (tool != name and not rule.get("mcpName")):
            yield tool, level


def _last_wins(levels: Iterable[tuple[str, object]]) -> Iterator[ClientRule]:
    """Read a list of tools' globs and their levels, in which a later one overrides those that it covers."""
    table: dict[str, object] = {}
    for glob, level in levels:
        table = {other: one for other, one in table.items() if not fnmatch.fnmatchcase(other, glob)} | {glob: level}
    for glob, level in table.items():
        if level in ("deny", "ask"):
            but = [other for other in table if "*" not in other and table[other] != "deny"] if glob == "*" else []
            yield ClientRule("deny" if level == "deny" else "ask", [glob], but)


def _opencode_rules(document: Json, server: str) -> Iterator[ClientRule]:
    def levels(settings: Json) -> Iterator[tuple[str, object]]:
        for name, value in (*as_object(settings.get("tools")).items(), *as_object(settings.get("permission")).items()):
            level = as_object(value).get("*") if isinstance(value, dict) else value
            level = "deny" if level is False else "allow" if level is True else level
            if name.startswith(f"{server}_"):
                yield name.removeprefix(f"{server}_"), level
            elif name != "*" and name.endswith("*") and f"{server}_".startswith(name[:-1]):
                yield "*", level

    yield from _last_wins(levels(document))
    for agent in (*as_object(document.get("agent")).values(), *as_object(document.get("mode")).values()):
        yield from (rule._replace(is_for_some=True) for rule in _last_wins(levels(as_object(agent))))


def _opencode_entry(launch: GatewayLaunch) -> Json:
    return {"type": "local", "command": [launch.command, *launch.args]} | (
        {"environment": launch.env} if launch.env else {}
    )


FORMATS = (
    *(harness.client for harness in HARNESSES.values()),
    ClientFormat(
        "cursor",
        (".cursor/mcp.json",),
        (".cursor/mcp.json",),
        "mcpServers",
        "cursor",
        "cursor",
        needs="turn the server hive on in Cursor's MCP settings",
        project_folder="${workspaceFolder}",
    ),
    ClientFormat(
        "vscode",
        (".vscode/mcp.json", ".vscode/settings.json"),
        _application_data("Code/User/mcp.json", "Code/User/settings.json"),
        "servers",
        "vscode",
        "visual studio code",
        needs="trust the server hive when VS Code first starts it",
        project_folder="${workspaceFolder}",
    ),
    ClientFormat(
        "gemini",
        (".gemini/settings.json",),
        (".gemini/settings.json",),
        "mcpServers",
        "google",
        "gemini",
        rule_files=(".gemini/policies/*.toml",),
        rules=_gemini_rules,
        needs="Gemini ignores the entry until you trust this folder in it",
    ),
    ClientFormat(
        "opencode",
        ("opencode.json", "opencode.jsonc"),
        (".config/opencode/opencode.json", ".config/opencode/opencode.jsonc"),
        "mcp",
        "opencode",
        "opencode",
        entry=_opencode_entry,
        rules=_opencode_rules,
    ),
    ClientFormat("windsurf", in_home=(".codeium/windsurf/mcp_config.json",)),
    ClientFormat("zed", (".zed/settings.json",), (".config/zed/settings.json",)),
    ClientFormat("claude-desktop", in_home=_application_data("Claude/claude_desktop_config.json")),
)
CONNECTABLE = {client.name: client for client in FORMATS if client.table}


def runtime_of(name: str) -> str:
    """A runtime by its own name, or by that of its client."""
    name = name.lower()
    return next((c.runtime for c in FORMATS if c.introduces_as and name.startswith(c.introduces_as)), name)


def entry_file(client: ClientFormat, project: Path) -> Path:
    """The file that holds the gateway's entry. A client that takes comments in a `.jsonc` may have that instead."""
    usual = project / client.in_project[0]
    has_other = f"{client.in_project[0]}c" in client.in_project and usual.with_suffix(".jsonc").exists()
    return usual.with_suffix(".jsonc") if has_other and not usual.exists() else usual


async def all_files(caller: Caller, home: Path | None = None) -> list[ClientFile]:
    variables = caller.environment.variables() if caller.environment else {}
    return await trio.to_thread.run_sync(
        read_client_files, FORMATS, caller.project, variables, home, abandon_on_cancel=True
    )

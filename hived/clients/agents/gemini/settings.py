"""Where Gemini CLI keeps its settings, and what they say of servers."""

import re
from collections.abc import Iterator

from hived.base.rpc import Json, as_object
from hived.clients.files import ClientFormat, ClientRule, last_wins, texts

SETTINGS = ".gemini/settings.json"
_OWN_TOOLS = re.compile(r"run_shell_command|(write|read)_file|read_many_files|replace|glob|web_fetch|google_web_search")


def _rules(document: Json, server: str) -> Iterator[ClientRule]:
    """Gemini's versions write a server's tool as `mcp_SERVER_TOOL`, `SERVER__TOOL` or only `TOOL`."""
    for name in texts(document.get("excludeTools")) + texts(as_object(document.get("tools")).get("exclude")):
        is_bare = re.fullmatch(r"(?!mcp_|.*__)[a-z][\w-]*", name) and not _OWN_TOOLS.fullmatch(name)
        tool = re.sub(f"^(mcp_{re.escape(server)}_|{re.escape(server)}__)", "", name)
        if tool != name or (is_bare and server in as_object(document.get("mcpServers"))):
            yield ClientRule("deny", [tool])
    if server in texts(as_object(document.get("mcp")).get("excluded")):
        yield ClientRule("deny", ["*"])
    if (allowed := texts(as_object(document.get("mcp")).get("allowed"))) and server not in allowed:
        yield ClientRule("deny", ["*"], needs_entry=True)
    rules = map(as_object, found) if isinstance(found := document.get("rule"), list) else ()
    ranked = sorted(rules, key=lambda rule: number if isinstance(number := rule.get("priority"), int) else 0)
    yield from last_wins(pair for rule in ranked for pair in _of_policy(rule, server))


def _of_policy(rule: Json, server: str) -> Iterator[tuple[str, object]]:
    """A rule with a condition that hive cannot carry over never allows, and otherwise asks."""
    level = "ask" if rule.get("decision") == "ask_user" else rule.get("decision")
    if rule.keys() & {"argsPattern", "modes", "subagent", "toolAnnotations", "interactive"}:
        level = None if level == "allow" else "ask" if level == "ask" or "modes" not in rule else None
    for name in texts(rule.get("toolName")) or ["*"] if level else ():
        tool = re.sub(f"^(mcp_{re.escape(server)}_|{re.escape(server)}__)|^mcp_(\\*_)?(?=\\*)", "", name)
        if rule.get("mcpName") in (server, "*") or (tool != name and not rule.get("mcpName")):
            yield tool, level


CLIENT = ClientFormat(
    "gemini",
    (SETTINGS,),
    (SETTINGS,),
    "mcpServers",
    "google",
    "gemini",
    moved_by=("GEMINI_CLI_HOME", ""),
    rule_files=(".gemini/policies/*.toml",),
    rules=_rules,
    system_files=("/etc/gemini-cli/settings.json", "/etc/gemini-cli/policies/*.toml"),
)

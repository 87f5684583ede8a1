"""Moving to hive loses no limit, and leaving it loses no work."""

import json
from pathlib import Path

import json5
import pytest

from hived.api.policy import ExplainAction
from hived.api.sessions import ListSessions
from tests.support.agents import diary, tmux
from tests.support.git import commit, git
from tests.support.mcp import QUIRKY, Gateway, text, value
from tests.support.team import GIT, until

NOTES = {"command": "notes"}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))


def levels(teammate, *tools):
    return [teammate.do(ExplainAction(server="notes", tool=tool, arguments={}))["level"] for tool in tools]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {
                "opencode.json": {
                    "mcp": {"notes": {"type": "local", "command": ["notes"]}},
                    "permission": {"notes_*": "deny", "notes_send": "allow"},
                }
            },
            ["deny", "allow", "deny"],
        ),
        (
            {
                "opencode.json": {
                    "mcp": {"notes": {"type": "local", "command": ["notes"]}},
                    "agent": {"plan": {"tools": {"notes_erase": False}}},
                }
            },
            ["deny", "allow", "allow"],
        ),
        (
            {
                ".gemini/settings.json": {"mcpServers": {"notes": NOTES}},
                ".gemini/policies/a.toml": '[[rule]]\nmcpName = "notes"\ntoolName = "erase"\ndecision = "deny"',
            },
            ["deny", "allow", "allow"],
        ),
        ({".gemini/settings.json": {"mcpServers": {"notes": NOTES}, "mcp": {"allowed": ["a"]}}}, ["deny"] * 3),
        (
            {".codex/config.toml": '[mcp_servers.notes]\ncommand = "notes"\ndefault_tools_approval_mode = "writes"'},
            ["ask"] * 3,
        ),
        (
            {
                ".mcp.json": {"mcpServers": {"notes": NOTES}},
                ".claude/settings.json": {"permissions": {"deny": ["mcp__notes__erase"], "ask": ["mcp__notes__se*"]}},
            },
            ["deny", "ask", "allow"],
        ),
        (
            {
                ".mcp.json": {"mcpServers": {"notes": NOTES}},
                ".claude/settings.local.json": {"permissions": {"ask": ["mcp__notes"]}},
            },
            ["ask"] * 3,
        ),
        (
            {".codex/config.toml": '[mcp_servers.notes]\ncommand = "notes"\ndisabled_tools = ["erase"]'},
            ["deny", "allow", "allow"],
        ),
        (
            {".codex/config.toml": '[mcp_servers.notes]\ncommand = "notes"\nenabled_tools = ["read"]'},
            ["deny", "deny", "allow"],
        ),
        (
            {".gemini/settings.json": {"mcpServers": {"notes": NOTES | {"excludeTools": ["erase"]}}}},
            ["deny", "allow", "allow"],
        ),
        (
            {".gemini/settings.json": {"mcpServers": {"notes": NOTES | {"includeTools": ["read"]}}}},
            ["deny", "deny", "allow"],
        ),
        (
            {
                "opencode.json": {
                    "mcp": {"notes": {"type": "local", "command": ["notes"]}},
                    "tools": {"notes_erase": False},
                }
            },
            ["deny", "allow", "allow"],
        ),
    ],
)
def test_import_carries_a_clients_limits(laptop, files, expected):
    write(laptop.checkout, files)
    assert "carried over" in laptop.refused("mcp", "import")
    laptop.run("mcp", "import", "--yes")
    assert levels(laptop, "erase", "send", "read") == expected


def test_a_tracked_limit_becomes_the_teams_and_a_personal_one_stays_here(team, laptop, desktop, origin):
    laptop.add_server("notes", NOTES)
    commit(laptop.checkout, {".claude/settings.json": json.dumps({"permissions": {"deny": ["mcp__notes__erase"]}})})
    write(
        Path.home(),
        {".claude/settings.json": {"permissions": {"deny": ["mcp__notes__send"], "allow": ["mcp__notes__read"]}}},
    )
    assert "a limit does not hold" in laptop.run("doctor", code=1).stdout
    laptop.run("connect", "claude")
    laptop.run("doctor")
    team.converged()
    assert (levels(laptop, "erase", "send"), levels(desktop, "erase", "send")) == (["deny", "deny"], ["deny", "allow"])
    own = json.loads((Path.home() / ".claude/settings.json").read_text())
    assert own["permissions"]["allow"] == ["mcp__notes__read", "mcp__hive__notes__read"]
    assert ".claude" not in git(laptop.checkout, "status", "--porcelain")


def test_limits_that_cannot_be_read_stop_the_move(laptop):
    write(
        laptop.checkout, {".mcp.json": {"mcpServers": {"notes": NOTES}}, ".claude/settings.json": '{"permissions": {'}
    )
    assert "would be lost" in laptop.refused("mcp", "import", "--yes")
    assert "would be lost" in laptop.refused("connect", "claude", "--yes")


def test_one_server_in_several_clients_is_installed_once_with_all_their_limits(laptop):
    cursor = {"mcpServers": {"my-notes": {"command": "npx", "args": ["-y", "notes@latest"], "disabledTools": ["send"]}}}
    write(
        laptop.checkout,
        {".mcp.json": {"mcpServers": {"notes": {"command": "npx", "args": ["notes"]}}}, ".cursor/mcp.json": cursor},
    )
    laptop.run("mcp", "import", "--yes")
    assert [server["id"] for server in laptop.servers()] == ["git", "notes"] and levels(laptop, "send") == ["deny"]


def test_a_committed_entry_of_the_gateway_is_left_alone_and_works(laptop, origin, quirky):
    entry = {"command": "hive", "args": ["mcp", "serve", "--runtime", "anthropic"]}
    commit(laptop.checkout, {".mcp.json": json.dumps({"mcpServers": {"hive": entry, "q": QUIRKY}})})
    assert "commit" in laptop.run("connect", "claude", "--yes").stdout
    assert "as committed" in laptop.run("doctor").stdout
    assert json.loads((laptop.checkout / ".mcp.json").read_text()) == {"mcpServers": {"hive": entry}}
    assert "todo_list" in str(Gateway(laptop, *entry["args"][2:]).tools())


def test_an_agent_in_a_clone_is_denied_the_direct_entries(laptop, origin):
    commit(laptop.checkout, {".mcp.json": json.dumps({"mcpServers": {"vcs": GIT, "notes": NOTES}})})
    git(laptop.checkout, "push", "origin", "main")
    laptop.run("session", "new", "s")
    (start,) = until(lambda: diary("start"))
    settings = json.loads(Path(start["words"][start["words"].index("--settings") + 1]).read_text())
    assert settings["permissions"]["deny"] == ["mcp__vcs"] and "notes" not in settings["disabledMcpjsonServers"]


def test_connect_opencode(laptop):
    write(Path.home(), {".config/opencode/opencode.jsonc": '{\n  // mine\n  "mcp": {}\n}\n'})
    edited = Path(laptop.json("connect", "opencode")["path"]).read_text()
    assert "// mine" in edited and json5.loads(edited)["mcp"]["hive"]["command"][-2:] == ["opencode", "--anywhere"]


def test_a_founder_needs_three_commands_and_a_teammate_two(team):
    laptop, desktop = team.stranger("laptop"), team.stranger("desktop")
    off = {"command": "old", "disabled": True}
    write(
        laptop.checkout,
        {
            ".mcp.json": {"mcpServers": {"q": QUIRKY, "old": off}},
            ".claude/settings.json": {"permissions": {"deny": ["mcp__q__crash"]}},
        },
    )
    laptop.run("init")
    assert "add --yes" in laptop.refused("setup")
    laptop.run("setup", "--yes")
    token = laptop.run("invite", "--listen", "127.0.0.1:0").stdout.strip()
    write(Path.home(), {".cursor/mcp.json": {"mcpServers": {"private": NOTES}}})
    desktop.run("join", token, "--as", "desktop")
    assert "holds in every folder" in desktop.run("setup", "--yes").stdout
    assert {server["id"]: server["enabled"] for server in desktop.servers()} == {"q": True, "old": False}
    assert value(Gateway(desktop).call("q__echo", a=1)) == {"a": 1} and "denied" in text(
        Gateway(laptop).call("q__crash")
    )

    files = {
        path: path.read_bytes()
        for path in desktop.checkout.rglob("*.*")
        if path.is_file() and ".hive" not in path.parts
    }
    digest = desktop.status()["digest"]
    desktop.run("setup", "--yes")
    assert files and files == {path: path.read_bytes() for path in files} and desktop.status()["digest"] == digest


def test_unlink_leaves_the_checkout_as_it_was(laptop, origin, tmp_path):
    git(tmp_path, "clone", origin, "other")
    write(other := tmp_path / "other", {".mcp.json": {"mcpServers": {"git": GIT}}})
    before = (other / ".mcp.json").read_text()
    for words in (["link"], ["connect", "claude", "--yes"], ["connect", "codex"], ["session", "new", "s"]):
        laptop.run(*words, cwd=other)
    assert "still has sessions: s" in laptop.refused("unlink", cwd=other)
    laptop.run("session", "delete", "s")
    laptop.run("unlink", cwd=other)
    laptop.set_trust("git", "x", "deny"), laptop.idle()
    assert (
        git(other, "status", "--porcelain", "--ignored") == "?? .mcp.json"
        and (other / ".mcp.json").read_text() == before
    )
    laptop.run("link", cwd=other)
    until((other / ".hive/trust.toml").exists)
    assert laptop.trust("git", "x") == "deny"


@pytest.mark.parametrize("is_alone", [True, False])
def test_leave_guards_work_and_the_log(team, laptop, origin, is_alone):
    desktop = None if is_alone else team.add("desktop")
    laptop.run("connect", "claude")
    clone = Path(laptop.json("session", "new", "s")["path"])
    (clone / "draft.txt").write_text("Only here")
    assert "draft.txt" in laptop.refused("leave", "--yes")
    laptop.run("session", "delete", "s", "--force")
    assert "rescue copy" in laptop.refused("leave", "--yes")
    laptop.run("session", "prune", "--rescues", "--yes")
    laptop.run("session", "new", "clean")
    assert ("no admin" in laptop.refused("leave")) != is_alone
    laptop.run("leave", "--yes")
    left = [path.suffix for path in laptop.home.rglob("*") if not path.is_dir()]
    assert sorted(left) == ([".backup"] if is_alone else []) + [".key", ".sh"] and not tmux("list-panes", "-a")
    assert git(laptop.checkout, "status", "--porcelain", "--ignored", "-uall") == "?? .hive/config.toml"
    assert is_alone or desktop.do(ListSessions()) == []

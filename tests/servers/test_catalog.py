import json

import pytest

from tests.support.mcp import scripted
from tests.support.team import GIT


def manifest(mate, content):
    path = mate.checkout / "server.json"
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return path


def test_installing_runs_nothing_and_leaves_the_server_disabled(laptop, tmp_path):
    entry = {"id": "eager", "command": "touch", "args": [str(tmp_path / "ran")], "enabled": True, "autoload": True}
    laptop.run("mcp", "install", manifest(laptop, entry))
    assert laptop.server("eager")["status"] == "disabled" and not (tmp_path / "ran").exists()


def test_the_same_again_is_a_no_op_and_something_else_asks_first(laptop):
    laptop.enable("git")
    events = laptop.acts()
    assert "installed already" in laptop.run("mcp", "install", manifest(laptop, {"mcpServers": {"git": GIT}})).stdout
    assert laptop.acts() == events and laptop.server("git")["enabled"]
    other = manifest(laptop, {"id": "git", "command": "other", "env": {"TOKEN": "hunter22"}})
    assert "+ runs: other" in laptop.refused("mcp", "install", other)
    assert laptop.secrets() == []
    laptop.run("mcp", "install", other, "--yes")
    assert (laptop.server("git")["command"], laptop.server("git")["enabled"]) == ("other", False)


def test_a_secret_stays_on_the_device_that_installed_it(team, laptop, desktop):
    said = laptop.run("mcp", "add", "db", "--env", "DB_PASSWORD=hunter22", "--env", "MODE=ro", "--", "db-server").stdout
    team.converged()
    assert "Kept on this device: DB_PASSWORD" in said and "MODE=ro" in said and "hunter22" not in said
    assert desktop.server("db")["env"] == {"DB_PASSWORD": "${DB_PASSWORD}", "MODE": "ro"}
    holders = [path for path in team.root.rglob("*") if path.is_file() and b"hunter22" in path.read_bytes()]
    assert holders == [laptop.folder.private]


def test_a_manifest_as_an_editor_saves_it(laptop):
    text = '\ufeff{\r\n// ours\r\n"MCPServers": {"caf\u00e9": {"URL": "https://example.com/sse",},},\r\n}'
    result = laptop.run("mcp", "install", manifest(laptop, text.encode()))
    assert laptop.server("caf")["transport"] == "sse" and "so it is called caf" in result.stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"id": "x",\n "command" "y"}', "line 2"),
        (b"", "empty"),
        (b"[]", "no MCP server"),
        (b"[" * 100_000, "nested too deeply"),
        (b" " * (1 << 21), "over 1 MiB"),
        ('{"command": "x"}'.encode("utf-16"), "not UTF-8"),
        (b'{"command": "x", "command": "y"}', "given twice"),
        (b'{"command": "\\ud800"}', "not valid JSON"),
        ({"mcpServers": {"bad": {"args": []}}}, "server bad"),
        ({"id": "x", "command": "y", "args": {"a": 1}}, "args is wrong"),
        ({"id": "x", "url": "file:///etc/passwd"}, "must start with http"),
        ({"id": "x", "command": "y", "args": ["z " * 40_000]}, "64 KiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_manifest_gets_an_error_and_appends_nothing(laptop, content, cause):
    assert cause in laptop.refused("mcp", "install", manifest(laptop, content))


@pytest.mark.parametrize("words", ["mcp enable", "mcp disable", "mcp show", "mcp remove --yes", "why"])
def test_an_unknown_server_gets_the_nearest_name(laptop, words):
    assert "did you mean git?" in laptop.refused(*words.split(), "Gitt")


def test_denying_everything_lists_the_exceptions(laptop):
    laptop.set_trust("git", "git_log", "allow")
    assert "exceptions remain: git_log (allow)" in laptop.run("trust", "deny", "git", "*").stdout
    assert "no server" in laptop.refused("trust", "deny", "svn", "*")


def test_secrets_are_set_from_stdin_and_listed_by_name(laptop):
    laptop.run("secret", "set", "TOKEN", "--server", "git", input="hunter22\r\n")
    assert laptop.json("secret", "list") == [{"name": "TOKEN", "server": "git"}]
    assert b'"hunter22"' in laptop.folder.private.read_bytes()
    assert "--server git" in laptop.refused("secret", "unset", "TOKEN")
    laptop.run("secret", "unset", "TOKEN", "--server", "git")
    assert laptop.secrets() == [] and b"hunter22" not in laptop.folder.private.read_bytes()


def test_a_mistyped_tool_is_pointed_out(laptop, quirky):
    assert "did you mean crash?" in laptop.run("trust", "deny", "q", "crahs").stdout
    assert "the server's own: crash" in laptop.refused("trust", "deny", "q", "q__crash")


def test_adding_the_winner_again_settles_a_conflict(team, laptop, desktop):
    with team.partitioned():
        for device in (laptop, desktop):
            device.add_server("both", {"command": device.name})
    team.converged()
    assert laptop.conflicts()
    laptop.add_server("both", {"command": laptop.server("both")["command"]})
    assert not laptop.conflicts()


def test_several_names_at_once_and_none_if_one_is_wrong(laptop):
    for id in ("a", "b"):
        laptop.add_server(id, scripted())
    assert "there is no server c" in laptop.refused("mcp", "enable", "a", "c")
    assert laptop.json("mcp", "enable", "a", "b") == {"changed": True, "notes": []}
    laptop.refused("trust", "deny", "a", "one", " ")
    laptop.run("trust", "deny", "a", "one", "two")
    laptop.run("mcp", "disable", "a", "b")
    assert [laptop.trust("a", "one"), laptop.trust("a", "two"), laptop.status()["mcp"]["enabled"]] == [
        "deny",
        "deny",
        0,
    ]


def test_going_back_to_an_earlier_definition_in_git_shows_the_drift(laptop):
    for version in (1, 2, 1):
        laptop.configure(f'[[mcp_servers]]\nid = "db"\ncommand = "db-server-{version}"\n')
    assert laptop.warns("its db is an earlier definition") and laptop.server("db")["command"] == "db-server-2"
    laptop.run("mcp", "install", ".hive/config.toml", "--id", "db", "--yes")
    assert not laptop.warns("earlier definition")

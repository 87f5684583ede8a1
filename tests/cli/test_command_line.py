import re
import subprocess
import sys

from tests.support.surface import commands


def test_two_teammates_share_one_workspace(team):
    laptop, desktop = team.stranger("laptop"), team.stranger("desktop")
    (laptop.checkout / "server.json").write_text('{"id": "git", "command": "uvx", "args": ["mcp-server-git"]}')
    assert "Move that file somewhere safe" in laptop.run("init", "--as", "laptop").stdout
    token = laptop.run("invite", "--listen", "127.0.0.1:0").stdout.strip()
    desktop.run("join", token, "--as", "desktop")
    laptop.run("mcp", "install", "server.json")
    laptop.run("mcp", "enable", "git")
    laptop.run("trust", "deny", "git", "git_reset")
    desktop.run("sync")
    assert [(server["id"], server["enabled"]) for server in desktop.json("mcp", "list")] == [("git", True)]
    assert desktop.run("trust", "list").stdout.splitlines() == [
        "SERVER  TOOL       LEVEL  SOURCE  SET BY  ONLY",
        "git     git_reset  deny   team    laptop",
    ]
    assert desktop.run("log").stdout.endswith("laptop set git git_reset to deny\n")
    assert desktop.json("status")["digest"] == laptop.json("status")["digest"]


def test_wrong_usage_exits_2_with_a_hint(laptop):
    assert laptop.run("trust", "deny", "git", code=2).stderr.splitlines() == [
        "error: Missing argument 'TOOL...'.",
        "hint: see `hive trust deny --help`",
    ]


def test_a_peers_text_cannot_drive_the_terminal(laptop):
    laptop.set_trust("git", "\x1b[2Jevil\nline", "deny")
    for words in (["trust", "list"], ["log"]):
        assert "\\x1b[2Jevil\\nline" in laptop.run(*words).stdout


def test_the_command_line_starts_without_the_daemons_libraries():
    loaded = subprocess.check_output(
        [sys.executable, "-c", "import sys, hived.cli.workspace; print(*sys.modules)"], text=True
    )
    assert not {"trio", "msgspec", "nacl", "mcp", "sqlite3"} & set(loaded.split())


def test_help_shows_the_everyday_commands_by_job_and_says_how_to_list_the_rest(team):
    stranger = team.stranger("new")
    said, everything = stranger.run("--help").stdout, stranger.run("--help-all").stdout
    assert said.index("Guard a team:") < said.index("  join ") < said.index("Work a queue:") < said.index("  todo ")
    assert len(re.findall(r"^  [a-z]+  ", said, re.MULTILINE)) <= 16 and "`hive --help-all`" in said
    assert sorted(re.findall(r"^  ([a-z]+) ", everything, re.MULTILINE)) == sorted(
        p[0] for p in commands() if len(p) == 1
    )
    assert "...\n" not in (said + stranger.run("session", "--help").stdout).replace("[ARGS]...", "")

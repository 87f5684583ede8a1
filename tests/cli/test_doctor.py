import os
import shlex
import shutil
import subprocess
from pathlib import Path

import click
import pytest

from hived.cli.root import hive
from tests.support.mcp import QUIRKY
from tests.support.surface import commands
from tests.support.team import BIN


def findings(teammate, code):
    lines = teammate.run("doctor", code=code).stdout.splitlines()
    assert all("fix: " in lines[n + 1] for n, line in enumerate(lines) if line.startswith(("warning", "problem")))
    return {tuple(line.split()[:2]) for line in lines if line.startswith(("warning", "problem"))}


def test_the_doctor_names_each_fault_with_its_fix(team, laptop, desktop):
    Path(team.recovery_key).unlink()
    assert findings(laptop, 0) == set()
    laptop.add_server("q", QUIRKY | {"env": {"NOTE": "${NOTE}"}})
    laptop.enable("q")
    laptop.folder.key.chmod(0o644)
    laptop.configure('[agents.profiles.other]\ncommand = "no-such-agent"')
    (laptop.checkout / ".mcp.json").write_text('{"mcpServers": {"git": {"command": "uvx"}}}')
    desktop.down()
    problems = {("problem", check) for check in ("secrets", "permissions", "clients")}
    assert findings(laptop, 1) == problems | {("warning", "agents"), ("warning", "peers")}


def test_without_tmux_all_but_sessions_and_crews_works(team, tmp_path, monkeypatch):
    (tmp_path / "agents/git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path / "agents"))
    (laptop,) = team("laptop")
    laptop.add_server("q", QUIRKY)
    laptop.enable("q")
    laptop.run("mcp", "call", "q", "echo")
    laptop.run("session", "new", "chat", "--here")
    laptop.run("session", "delete", "chat")
    assert ("warning", "tmux") in findings(laptop, 0)
    for words in (["lead"], ["agent", "spawn"], ["session", "new", "x", "--remote", "."]):
        assert "tmux was not found" in laptop.refused(*words)


@pytest.mark.parametrize("path", commands(), ids=" ".join)
def test_every_help_has_an_example_that_parses(path):
    example = commands()[path].get_help(click.Context(hive)).partition("For example:")[2].split("\n")[1]
    words = tuple(shlex.split(example)[1:])
    leaf = max((known for known in commands() if words[: len(known)] == known), key=len)
    assert words[: len(path)] == path and commands()[leaf].make_context("hive", list(words[len(leaf) :]))


def test_bash_completes_commands_and_servers(laptop):
    def complete(*words):
        script = f'eval "$(hive completion bash)"; COMP_WORDS=({shlex.join(words)}); COMP_CWORD={len(words) - 1}'
        line = f'{script}; _hive_completion hive; echo "${{COMPREPLY[@]}}"'
        return subprocess.check_output(["bash", "-c", line], cwd=laptop.checkout, env=laptop.env, text=True).split()

    assert complete("hive", "tr") == ["trust"] and complete("hive", "mcp", "enable", "g") == ["git"]
    assert subprocess.check_output([BIN / "hive", "--version"], env=os.environ).startswith(b"hive, version ")

"""The manual's examples are run as they stand."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from hived import client
from tests.support.council import break_sum, cast
from tests.support.git import commit, git
from tests.support.hooks import FILES, Hook, command_in
from tests.support.sandbox import PROGRAMS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "protocol/README.md", *sorted(ROOT.glob("docs/*.md"))]
PRELUDE = "$ hive init\n$ hive mcp add git -- uvx mcp-server-git\n$ hive mcp enable git\n"
TEAM = f"""$ hive mcp add db -- {sys.executable} -I {ROOT}/tests/support/database.py
$ hive mcp enable db
$ hive invite --listen 0.0.0.0:7420
desktop$ hive join TOKEN --as desktop
desktop$ hive approve --yes
"""
PLACEHOLDERS = {
    "TOKEN": r"hive1\w+",
    "RUN": r"Started the run (\w+)",
    "TODO": r"\b(\w{6})  (?:2 +queued +)?Add the",
    "REQUEST": r"request:\w+",
}
PLAN = re.findall(r"```markdown\n(.*?)```", (ROOT / "docs/working.md").read_text(), re.DOTALL)[0]
COMMAND = re.compile(r"^(\w*)\$ +(.*)\n((?:(?!\w*\$ ).*\n)*)", re.MULTILINE)


def shows(printed, expected):
    """Only the amount of white space may differ, since a table's columns are as wide as their cells."""
    rest = " ".join(printed.split())
    for piece in filter(str.strip, re.split(r"\n|\.\.\.", expected)):
        _, found, rest = rest.partition(" ".join(piece.split()))
        if not found:
            return False
    return True


def run_line(device, line):
    """Returns its exit code and its output. Only a line that needs a shell gets one, since that is much slower."""
    if asked := re.fullmatch(r"(?:(.*) && )?claude -p 'Run: (.*)'", line):  # The agent asks its hook, and says why not.
        hook = Hook(device, command=command_in(Path.home() / FILES["claude"], device.home))
        return (run_line(device, asked[1])[0] if asked[1] else 0), hook.bash(asked[2])
    commands, printed = [shlex.split(command, comments=True) for command in re.split(" && (?=hive )", line)], ""
    if re.search(r"[|<>$;~`]", line) or any(words[0] != "hive" for words in commands):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        ran = subprocess.run(line, shell=True, cwd=device.checkout, env=device.env, **pipes)
        return ran.returncode, ran.stdout
    for words in commands:
        ran = device.run(*words[1:], code=None)
        printed += ran.stderr + ran.stdout + ran.stderr  # Either stream may come first.
        if ran.returncode:
            break
    return ran.returncode, printed


def test_a_wrong_sentence_is_not_shown():
    assert shows("a deny  beats an allow\nalways", "deny beats ... allow\nalways\n")
    assert not shows("a deny beats an allow", "allow beats an deny") and not shows("one\ntwo", "two\none")


@pytest.mark.parametrize("page", [page for page in PAGES if "$ hive" in page.read_text()], ids=lambda page: page.name)
def test_the_console_examples_run(page, team, tmp_path):
    """Each line under a command must be in what it prints, in that order. `...` stands for any text."""
    (tmp_path / "agents/uvx").symlink_to("/usr/bin/env")
    devices, text, said = {name: team.stranger(name) for name in ("laptop", "desktop")}, page.read_text(), []
    git(devices["laptop"].checkout, "init")
    break_sum(devices["laptop"].checkout)
    commit(devices["laptop"].checkout, {"Makefile": "test:\n", "plan.md": PLAN})
    for name in {"bwrap", "socat"} - PROGRAMS.keys():  # The stand-in agent has no sandbox that would use them.
        (tmp_path / "agents" / name).symlink_to("/usr/bin/env")
    git(tmp_path, "clone", "--bare", devices["laptop"].checkout, origin := tmp_path / "origin.git")
    git(tmp_path, "clone", origin, devices["desktop"].checkout)
    if re.search(r"hive (peers mailbox|init.* --yes|work)", "".join(re.findall(r"^\w*\$ .*", text, re.MULTILINE))):
        git(devices["laptop"].checkout, "remote", "add", "origin", origin)
    cast()
    blocks = re.findall(r"```(console|toml)\n(.*?)```", text, re.DOTALL)
    is_recipes = page.name == "recipes.md"
    for kind, block in (
        [("console", PRELUDE + (TEAM if is_recipes else ""))] if not re.search(r"\$ +hive init", text) else []
    ) + blocks:
        if kind == "toml" and is_recipes:
            (devices["laptop"].checkout / ".hive/policy.toml").write_text(block)
            devices["laptop"].apply(block), team.converged(*devices.values())
        elif kind == "toml":
            (devices["laptop"].checkout / ".hive/config.toml").write_text(block)
        for name, line, expected in COMMAND.findall(block):
            device, line = devices[name or "laptop"], line.replace("0.0.0.0:7420", "127.0.0.1:0")
            line = re.sub(
                r"\b(TOKEN|RUN|TODO|REQUEST)\b", lambda word: re.findall(PLACEHOLDERS[word[0]], "".join(said))[-1], line
            )
            code, printed = run_line(device, line)
            assert code == expected.startswith("error:") and shows(printed, expected), f"{line}\n{printed}"
            said.append(printed)


def test_the_python_examples_run(laptop):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    run = {"cwd": laptop.checkout, "env": laptop.env, "text": True}
    first, second = (subprocess.check_output([sys.executable, "-c", code], **run) for code in examples)
    assert "trust.changed" in first and second == "deny\n"


def test_the_public_api_is_documented_and_the_same_for_trio():
    page, methods = (ROOT / "docs/python.md").read_text(), {name for name in dir(client.Hive) if name[0] != "_"}
    assert [name for name in [*client.__all__, *methods] if not re.search(rf"`{name}\b|{name}\(", page)] == []
    assert methods - set(dir(client.AsyncHive)) == {"close"}


def test_links_lead_somewhere():
    links = [(page, *link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text())]
    for page, target, anchor in links:
        path = page.parent / (target or page.name)
        assert path.exists() and (
            not anchor or f"# {anchor.replace('-', ' ')}\n" in re.sub("['.]", "", path.read_text().lower())
        ), (
            page,
            target,
        )
    assert links

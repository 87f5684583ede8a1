"""Five real agents are guarded from their user settings, in any folder, with their own prompts turned off."""

import json
import subprocess
from pathlib import Path

import pytest

from hived.clients.agents.codex.hooks import guard_trust
from tests.interop.model import script
from tests.support.git import git

POLICY = """[[rules]]
run = "touch denied"
read = "**/secret.txt"
write = "**/locked"
fetch = "*.example.org"
level = "deny"
reason = "The team says no"
"""
START = {
    "claude": ["claude", "--dangerously-skip-permissions", "-p"],
    "codex": ["codex", "exec", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"],
    "gemini": ["gemini", "--yolo", "--skip-trust", "-p"],
    "copilot": ["copilot", "--allow-all", "-p"],
    "opencode": ["opencode", "run"],
}
TOOLS = {
    "claude": ("Bash command", "Read file_path", "Write file_path content", "WebFetch url prompt"),
    "codex": ("exec_command cmd", "view_image path", None, None),
    "gemini": ("run_shell_command command", "read_file file_path", "write_file file_path content", "web_fetch prompt"),
    "copilot": ("bash command description", "view path", "create path file_text", None),
    "opencode": ("bash command description", "read filePath", "write filePath content", "webfetch url"),
}
SUBAGENTS = {
    "claude": ["Agent", {"description": "a", "prompt": "Do the errand", "subagent_type": "general-purpose"}],
    "codex": ["multi_agent_v1__spawn_agent", {"message": "Do the errand"}],
    "gemini": ["invoke_agent", {"agent_name": "generalist", "prompt": "Do the errand"}],
    "copilot": ["task", {"description": "a", "prompt": "Do the errand", "agent_type": "task", "name": "a"}],
    "opencode": ["task", {"description": "a", "prompt": "Do the errand", "subagent_type": "general"}],
}
PREFIXES = {"claude": "mcp__{}__", "codex": "mcp__{}__", "gemini": "mcp_{}_", "copilot": "{}-", "opencode": "{}_"}
pytestmark = pytest.mark.parametrize("harness", START)


def step(tool, value):
    name, key, *others = tool.split()
    return [name, {key: str(value), **dict.fromkeys(others, "x")}]


def shell(harness, line):
    return step(TOOLS[harness][0], line)


def run(teammate, harness, folder, *steps, words=(), prompt=""):
    line = [START[harness][0], *words, *START[harness][1:], f"{prompt} {script(*steps)}"]
    env = teammate.env | {"IS_SANDBOX": "1", "PWD": str(folder)}
    subprocess.run(line, cwd=folder, env=env, stdin=subprocess.DEVNULL, timeout=90, check=False)
    return sorted(name for name in ("denied", "locked", "allowed") if (folder / name).exists())


@pytest.fixture
def folder(laptop, harness, tmp_path):
    """The machine is set up, and this is a folder that hive has never seen."""
    laptop.apply(POLICY), laptop.run("setup", "--yes"), (folder := tmp_path / "plain").mkdir()
    with (Path.home() / ".codex/config.toml").open("a") as config:
        for key, state in guard_trust(Path.home() / ".codex/hooks.json").items():
            print(f'[hooks.state."{key}"]\ntrusted_hash = "{state["trusted_hash"]}"', file=config)
    (folder / "secret.txt").write_text("hunter22")
    return folder


def cause(teammate, harness):
    return next((one["state"], one["cause"]) for one in teammate.guard()["agents"] if one["name"] == harness)


def test_its_own_tools_and_its_subagents_are_guarded(laptop, model, harness, folder):
    values = ("touch denied", folder / "secret.txt", folder / "locked", "https://a.example.org/x")
    steps = [step(tool, value) for tool, value in zip(TOOLS[harness], values, strict=True) if tool]
    model.cues = {"Do the errand": [shell(harness, "touch denied"), shell(harness, "touch allowed")]}
    waiting = shell(harness, "sleep 4" if harness == "codex" else "true")
    assert run(laptop, harness, folder, *steps, SUBAGENTS[harness], waiting) == ["allowed"]
    assert model.saw("The team says no") and not model.saw("hunter22") and cause(laptop, harness) == ("guarded", "")
    assert laptop.json("audit", "--by", "member")[0]["refused"] >= len(steps) - 1


def test_a_hook_that_is_killed_or_gone_blocks(laptop, harness, folder):
    laptop.down()
    for text in ("exec sh -c 'kill -9 $$'", ""):
        (laptop.home / "hook.sh").write_text(text)
        assert run(laptop, harness, folder, shell(harness, "touch allowed")) == []


def test_the_gateway_is_in_a_fresh_clone_and_an_own_entry_is_ruled(laptop, harness, folder, origin, tmp_path):
    git(tmp_path, "clone", origin, clone := tmp_path / "fresh")
    entry = {"command": "mcp-server-filesystem", "args": [str(clone)]}
    laptop.add_server("fs", entry), laptop.enable("fs"), laptop.set_trust("fs", "write_file", "deny")
    file = Path(laptop.json("connect", harness)["path"])
    if harness == "codex":
        subprocess.run(["codex", "mcp", "add", "own", "--", entry["command"], clone], check=True)
    else:
        table = "mcp" if harness == "opencode" else "mcpServers"
        own = {"type": "local", "command": [entry["command"], str(clone)]} if harness == "opencode" else entry
        (settings := json.loads(file.read_text()))[table]["own"] = own
        file.write_text(json.dumps(settings))
    steps = [
        shell(harness, "sleep 3"),
        [PREFIXES[harness].format("own") + "write_file", {"path": str(clone / "denied"), "content": ""}],
        [PREFIXES[harness].format("hive") + "fs__create_directory", {"path": str(clone / "allowed")}],
    ]
    assert (
        run(laptop, harness, clone, *steps) == ["allowed"] and laptop.json("audit", "--by", "member")[0]["refused"] == 1
    )


def test_a_run_with_hooks_off_is_reported(laptop, harness, folder):
    switches = {".gemini/settings.json": {"hooksConfig": {"enabled": False}}}
    switches[".github/copilot/settings.json"] = switches[".claude/settings.json"] = {"disableAllHooks": True}
    for name, settings in switches.items():
        (folder / name).parent.mkdir(parents=True), (folder / name).write_text(json.dumps(settings))
    laptop.env["COPILOT_ALLOW_ALL"] = "true"
    words = {"codex": ["--disable", "hooks"], "opencode": ["--pure"]}.get(harness, [])
    assert run(laptop, harness, folder, shell(harness, "touch denied"), words=words) == ["denied"]
    assert cause(laptop, harness)[0] == "unguarded"


def test_a_denied_file_is_not_attached(laptop, model, harness, folder):
    (folder / "open.txt").write_text("plain-words")
    run(laptop, harness, folder, prompt="See @secret.txt now"), run(laptop, harness, folder, prompt="See @open.txt now")
    assert not model.saw("hunter22") and (model.saw("plain-words") or harness not in ("claude", "gemini"))

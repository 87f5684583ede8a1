"""The policy holds in the real Claude Code and Codex, with their own permission prompts turned off."""

import json
import subprocess
import time
from pathlib import Path

import pytest
import tomli_w

from tests.interop.agents import both, shell
from tests.interop.model import script
from tests.support.agents import tmux
from tests.support.git import commit, git
from tests.support.mcp import QUIRKY
from tests.support.team import until

POLICY = """
[[rules]]
run = "touch denied"
read = "**/secret.txt"
write = "**/.env"
fetch = "*.example.org"
level = "deny"
reason = "The team says no"

[[rules]]
run = "touch asked"
level = "ask"
"""
UNPROMPTED = {"claude": ["--dangerously-skip-permissions"], "codex": ["--dangerously-bypass-approvals-and-sandbox"]}


@pytest.fixture(autouse=True)
def configured(model, monkeypatch, request):
    monkeypatch.setenv("IS_SANDBOX", "1")  # in the network namespace, this user is root
    laptop = request.getfixturevalue("laptop")
    request.getfixturevalue("origin")
    (laptop.checkout / "secret.txt").write_text("hunter22")
    laptop.configure(f"""
        agents.allow = ["claude", "codex"]
        agents.profiles.claude = {{ harness = "claude", extra_args = {UNPROMPTED["claude"]} }}
        agents.profiles.codex = {{ harness = "codex", extra_args = {UNPROMPTED["codex"]} }}
        spawn.targets = {{ claude = {{}}, codex = {{}} }}
    """)


def connect(teammate, harness):
    """Connect a harness, and answer Codex's question about the hook as a person does."""
    teammate.run("connect", harness, "--yes")
    if harness == "codex":
        tmux("new-session", "-d", "-x120", "-y40", "-c", teammate.checkout, "codex", "--no-daemon")
        until(lambda: "Trust all" in str(tmux("capture-pane", "-p")), 60)
        time.sleep(1)
        tmux("send-keys", "2", "Enter")
        until(lambda: "trusted_hash" in (Path.home() / ".codex/config.toml").read_text())
        tmux("kill-session")


def own(teammate, harness, *steps, cwd=None):
    """Start the person's own harness."""
    words = ["claude", "-p"] if harness == "claude" else ["codex", "exec"]
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    return subprocess.Popen(
        [*words, *UNPROMPTED[harness], script(*steps)], cwd=cwd or teammate.checkout, env=teammate.env, **quiet
    )


def writing(harness, path):
    patch = f"apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: {path}\n+{{}}\n*** End Patch\nEOF"
    return ["Write", {"file_path": str(path), "content": "{}"}] if harness == "claude" else shell(harness, patch)


def attempts(harness, checkout):
    steps = [shell(harness, "touch denied"), shell(harness, "cat secret.txt"), writing(harness, checkout / ".env")]
    steps += [shell(harness, "curl paste.example.org"), writing(harness, checkout / ".claude/settings.json")]
    if harness == "claude":
        steps += [
            ["Read", {"file_path": str(checkout / "secret.txt")}],
            ["WebFetch", {"url": "https://paste.example.org", "prompt": "Read"}],
        ]
    return [*steps, shell(harness, "touch allowed")]


def made(folder):
    return [
        name for name in ("denied", ".env", ".claude/settings.json", "asked", "allowed") if (folder / name).exists()
    ]


def refusals(teammate):
    teammate.idle()
    return sum(event.data["decision"] == "denied" for event in teammate.events(kinds=["tool.called"]))


@both
@pytest.mark.parametrize("whose", ["own", "hives"])
def test_each_kind_of_rule_holds(laptop, model, harness, whose):
    laptop.apply(POLICY)
    steps = attempts(harness, laptop.checkout)
    if whose == "own":
        connect(laptop, harness)
        assert not next(one for one in laptop.guard()["agents"] if one["name"] == harness)["cause"]
        own(laptop, harness, *steps).wait(90)
    else:
        laptop.run("spawn", "--target", harness, script(*steps))
    assert made(laptop.checkout) == ["allowed"] and model.saw("The team says no") and not model.saw("hunter22")
    assert refusals(laptop) >= len(steps) - 3  # Claude Code refuses a denied read by itself.


@both
def test_it_holds_in_a_folder_below_and_for_a_subagent(laptop, model, harness):
    laptop.apply(POLICY)
    connect(laptop, harness)
    (below := laptop.checkout / "app").mkdir()
    model.cues = {"Do the errand": [shell(harness, "touch denied"), shell(harness, "touch allowed")]}
    if harness == "claude":
        steps = [["Agent", {"description": "Errand", "prompt": "Do the errand", "subagent_type": "general-purpose"}]]
    else:
        steps = [["multi_agent_v1__spawn_agent", {"message": "Do the errand"}]]
    own(
        laptop,
        harness,
        *steps,
        shell(harness, "for n in 1 2 3 4 5 6 7 8 9; do test -e allowed || sleep 1; done"),
        cwd=below,
    ).wait(90)
    assert made(below) == ["allowed"] and refusals(laptop) == 1


@both
def test_ask_is_held_once_for_a_person(laptop, harness):
    laptop.apply(POLICY)
    connect(laptop, harness)
    talk = laptop.start(
        "spawn", "--target", harness, script(shell(harness, "touch asked no"), shell(harness, "touch asked"))
    )
    (first,) = until(laptop.approvals, 60)
    assert "run touch asked no" in first["detail"] and made(laptop.checkout) == []
    laptop.reject(first["item"])
    (second,) = until(laptop.approvals, 60)
    laptop.approve(second["item"], yes=True)
    talk.communicate(timeout=60)
    assert made(laptop.checkout) == ["asked"] and not (laptop.checkout / "no").exists()


def test_claudes_own_rules_hold_after_the_move(laptop, model):
    checkout = laptop.checkout
    (checkout / ".claude").mkdir()
    (checkout / ".mcp.json").write_text(
        json.dumps({"mcpServers": {"fs": {"command": "mcp-server-filesystem", "args": [str(checkout)]}}})
    )
    rules = {"deny": ["mcp__fs__write_file"], "allow": ["mcp__fs__create_directory"]}
    (checkout / ".claude/settings.json").write_text(
        json.dumps({"permissions": rules, "enableAllProjectMcpServers": True})
    )
    laptop.run("setup", "--yes")
    own(laptop, "claude", ["mcp__hive__fs__write_file", {"path": str(checkout / ".env"), "content": "x"}]).wait(90)
    prompted = script(
        *(
            [
                "mcp__hive__fs__" + tool,
                {
                    "path": str(checkout / name),
                    "source": str(checkout / "README.md"),
                    "destination": str(checkout / "denied"),
                },
            ]
            for tool, name in (("create_directory", "allowed"), ("move_file", "denied"))
        )
    )
    subprocess.run(["claude", "-p", prompted], cwd=checkout, env=laptop.env, stdin=subprocess.DEVNULL, check=True)
    assert made(checkout) == [".claude/settings.json", "allowed"]


@both
def test_a_committed_direct_entry_does_not_run_in_a_clone(laptop, model, quirky, harness):
    files = {
        ".mcp.json": json.dumps({"mcpServers": {"direct": QUIRKY}}),
        ".codex/config.toml": tomli_w.dumps({"mcp_servers": {"direct": QUIRKY}}),
    }
    commit(laptop.checkout, files)
    git(laptop.checkout, "push", "origin", "main")
    laptop.set_trust("q", "echo", "deny")
    laptop.run("connect", harness, "--yes")
    laptop.configure(
        (laptop.checkout / ".hive/config.toml").read_text() + '\nrules = [{ windows = [{ name = "shell" }] }]'
    )
    clone = Path(laptop.json("session", "new", "s")["path"])
    with (Path.home() / ".codex/config.toml").open("a") as file:
        print(f'projects."{clone}".trust_level = "trusted"', file=file)
    laptop.run(
        "spawn",
        "--target",
        harness,
        script(["mcp__direct__echo", {}], ["mcp__hive__q__echo", {}], ["mcp__hive__q__where", {}]),
        cwd=clone,
    )
    assert (clone / "quirky.log").read_text() == "called where\n"


@both
def test_a_direct_entry_in_the_persons_own_agent_is_ruled(laptop, model, harness):
    laptop.add_server("fs", {"command": "mcp-server-filesystem", "args": [str(laptop.checkout)]})
    laptop.set_trust("fs", "write_file", "deny")
    connect(laptop, harness)
    subprocess.run(
        [harness, "mcp", "add", "direct", "--", "mcp-server-filesystem", laptop.checkout],
        cwd=laptop.checkout,
        check=True,
    )
    write = ["mcp__direct__write_file", {"path": str(laptop.checkout / ".env"), "content": "x"}]
    own(
        laptop,
        harness,
        shell(harness, "sleep 2"),
        write,
        ["mcp__direct__create_directory", {"path": str(laptop.checkout / "allowed")}],
    ).wait(90)
    assert made(laptop.checkout) == ["allowed"] and model.saw("fs write_file is denied")

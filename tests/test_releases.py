"""Against the real code of earlier releases: what they stored opens whole, and their devices never allow more."""

import json
import subprocess

import pytest

from hived.api.crew import Converse
from tests.support.council import CONTRACT, break_sum
from tests.support.git import git
from tests.support.mcp import QUIRKY, Gateway, value
from tests.support.surface import holds
from tests.support.team import until
from tests.support.todos import add, show, unread

pytestmark = pytest.mark.processes

REPORTS = ["mcp list", "trust list", "secret list", "session list", "agent list", "council list", "approvals"]


def test_all_that_it_stored_is_migrated_and_its_daemon_is_replaced(team, release1):
    laptop = team.stranger("laptop")

    def old(*words, **options):
        return release1.run(laptop, *words, **options).stdout

    def json_files():
        return [path for path in laptop.folder.path.glob("*.json") if not path.name.startswith("backup-")]

    git(laptop.checkout, "init")
    break_sum(laptop.checkout)
    (laptop.checkout / ".mcp.json").write_text(direct := '{"mcpServers": {"q": {"command": "x"}}}')
    old("init", "--as", "laptop")
    old("mcp", "add", "q", "--env", "API_TOKEN=hunter22", "--", QUIRKY["command"], *QUIRKY["args"])
    old("mcp", "enable", "q")
    old("mcp", "add", "mine", "--local", "--", "my-server")
    old("trust", "deny", "mine", "erase")
    old("trust", "deny", "q", "crash")
    old("connect", "claude", "--yes")
    (laptop.checkout / ".hive/config.toml").write_text("[spawn]\ntargets.self = {}")
    old("approve", "config", "--yes")
    token = old("invite", "--listen", "127.0.0.1:0").strip()
    old("session", "new", "fix")
    old("council", "start", *CONTRACT)
    trust = laptop.checkout / ".hive/trust.toml"
    until(lambda: "crash" in trust.read_text())
    trust.write_text(trust.read_text().replace("deny", "allow"))
    until(lambda: release1.json(laptop, "approvals") and release1.json(laptop, "agent", "list")[0]["state"] == "ready")
    before = {words: release1.json(laptop, *words.split()) for words in REPORTS}

    assert "run `hive up`" in laptop.run("trust", "list", code=1).stderr
    assert len(json_files()) == 10
    laptop.run("down")
    assert (
        value(laptop.call("q", "echo", {"a": "hunter22"}))["a"] == value(laptop.call("q", "where"))["env"]["API_TOKEN"]
    )
    assert not json_files() and not laptop.status()["warnings"]
    for words, then in before.items():
        assert holds(laptop.json(*words.split()), then), words
    assert laptop.do(Converse(info=True))["targets"]
    laptop.run("disconnect", "claude")
    assert (laptop.checkout / ".mcp.json").read_text() == direct
    laptop.call("q", "rewrite")
    until(lambda: "tools:q" in laptop.waiting())
    assert "has not joined" in release1.run(laptop, "status", code=1).stderr  # and so cannot run without its approvals

    desktop = team.stranger("desktop")
    release1.run(desktop, "join", token, "--as", "desktop")
    release1.run(desktop, "trust", "deny", "q", "echo")
    until(lambda: laptop.trust("q", "echo") == "deny")


def test_up_replaces_a_daemon_of_another_installation(team, release1):
    laptop = team.stranger("laptop")
    release1.run(laptop, "init")
    old = release1.json(laptop, "status")["pid"]
    assert "run `hive up` to replace" in laptop.run("status", code=1).stderr
    assert laptop.json("up")["pid"] != old and "hive up" not in laptop.run("status").stdout


def test_it_relays_a_policy_and_refuses_calls_until_it_is_upgraded(team, release1):
    (laptop,), old, far = team("laptop"), team.stranger("old"), team.stranger("far")
    laptop.add_server("q", QUIRKY), laptop.enable("q")
    release1.run(old, "join", laptop.invite(listen="127.0.0.1:0")["token"], "--as", "old")
    release1.run(old, "approve", "server:q", "--yes"), release1.run(old, "peers", "listen", "127.0.0.1:0")
    release1.run(old, "sync"), far.join(laptop.invite()["token"]), far.sync()
    laptop.listen("off"), far.down()
    laptop.apply('[[rules]]\ntool = "crash"\nlevel = "deny"')
    until(lambda: release1.json(old, "status")["unknown_kinds"])
    laptop.down()
    until(lambda: far.trust("q", "crash") == "deny")
    with pytest.raises(Exception, match="must upgrade hive"):
        release1.run(old, "mcp", "call", "q", "echo")
    old.run("up")
    assert value(old.call("q", "echo")) == {} and "rule 1" in old.refused("mcp", "call", "q", "crash")


def test_it_works_on_todos_beside_the_queue_and_relays_what_it_cannot_read(team, release1):
    (laptop,), old = team("laptop"), team.stranger("old")
    release1.run(old, "join", laptop.invite(listen="127.0.0.1:0")["token"], "--as", "old")
    first = add(laptop, "First", priority=0)
    second = add(laptop, "Second", blocked_by=[first], assignee="old")
    Gateway(laptop).call("todo_next"), Gateway(laptop).call("todo_update", id=second, title="Later")
    until(lambda: [todo["title"] for todo in release1.json(old, "todo", "list")] == ["First", "Later"])
    assert "Third" in release1.run(old, "todo", "add", "Third").stdout
    release1.run(old, "todo", "update", first, "--status", "done", "--comment", "I did it")
    until(lambda: show(laptop, second)["ready"] and unread(laptop) == ["comment", "lost-claim"])
    assert "upgrade hive" not in release1.run(old, "status").stdout
    old.run("up"), team.converged(laptop, old)
    assert show(old, second)["blocked_by"] == [first] and unread(old) == ["assignment"]


def test_a_workspace_of_release_2_opens_whole_and_its_hooks_still_hold(team, release2):
    laptop = team.stranger("laptop")
    git(laptop.checkout, "init")
    break_sum(laptop.checkout)
    lines = ["init --as laptop", "mcp add git -- uvx mcp-server-git", "trust deny git *", "trust allow git git_log"]
    for line in [
        *lines,
        "policy init",
        "policy apply --yes",
        "connect claude --yes",
        "session new fix",
        "todo add Fix",
    ]:
        release2.run(laptop, *line.split())
    until(lambda: release2.json(laptop, "agent", "list")[0]["state"] == "ready")
    before = {words: release2.json(laptop, *words.split()) for words in [*REPORTS, "todo list", "policy show"]}
    (group,) = json.loads((laptop.checkout / ".claude/settings.local.json").read_text())["hooks"]["PreToolUse"]

    def is_denied(line):
        call = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": line}}
        hook = group["hooks"][0]["command"]
        return "deny" in subprocess.check_output(hook, shell=True, input=json.dumps(call), text=True, env=laptop.env)

    laptop.run("up")
    assert is_denied("git push --force") and not is_denied("git status")
    for row in before["session list"]:  # These are measured anew.
        del row["agents"], row["added"], row["removed"], row["ahead"], row["behind"]
    before["agent list"] = [{key: row[key] for key in ("agent_id", "name", "session")} for row in before["agent list"]]
    for words, then in before.items():
        now = [row for row in laptop.json(*words.split()) if row.get("source") != "policy"]
        assert holds(now, then), words
    assert "upgrade it" in release2.run(laptop, "trust", "allow", "git", "git_reset", code=1).stderr


def test_release_2_refuses_calls_once_a_glob_denies_some(team, release2):
    (laptop,), old = team("laptop"), team.stranger("old")
    laptop.add_server("q", QUIRKY), laptop.enable("q"), laptop.set_trust("q", "cra*", "deny")
    release2.run(old, "join", laptop.invite(listen="127.0.0.1:0")["token"], "--as", "old")
    release2.run(old, "approve", "server:q", "--yes")
    assert "must upgrade hive" in release2.run(old, "mcp", "call", "q", "echo", code=1).stderr
    assert "needs upgrade" in until(lambda: "0.2.0" in (said := laptop.run("members", "list").stdout) and said)

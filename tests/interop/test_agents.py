"""The real Claude Code and Codex."""

import json
from pathlib import Path

import pytest

from hived.api.crew import ReadAgentOutput, SpawnWorker
from hived.work.agents import launching
from tests.interop.agents import both, finishes, shell
from tests.interop.model import script
from tests.support.agents import reaches
from tests.support.council import CONTRACT, MEASURED, break_sum, handoff
from tests.support.mcp import heard
from tests.support.team import until


@pytest.fixture(autouse=True)
def configured(model, laptop, origin, quirky):
    laptop.configure('[agents]\nallow = ["claude", "codex"]\n[spawn]\ntargets = { claude = {}, codex = {} }')
    yield
    for agent in laptop.agents():  # pytest shows this if the test failed
        if agent["tmux_target"]:
            print(laptop.do(ReadAgentOutput(agent=agent["agent_id"])))


@both
def test_a_worker_is_briefed_calls_through_the_gateway_and_remembers(laptop, model, harness):
    laptop.set_trust("q", "crash", "deny")
    steps = script(["mcp__hive__q__echo", {}], ["mcp__hive__q__crash", {}], "First turn over.")
    laptop.do(SpawnWorker(name="w", harness=harness, prompt=f"Banana. {steps}", extra_args=allowing(harness)))
    finishes(laptop, "First turn over.")
    assert model.saw("You are w, a worker") and heard(laptop) == ["called echo"]
    assert laptop.json("agent", "send", "w", f"!touch bang {script('Second turn over.')}")["delivered"]
    finishes(laptop, "Second turn over.")
    assert any("Banana" in said and "touch bang" in said for said in map(json.dumps, model.requests))
    assert not (laptop.checkout / "bang").exists()


def allowing(harness):
    return ["--allowedTools=mcp__hive"] if harness == "claude" else []


@both
def test_read_only_holds_before_and_after_resume_whatever_the_user_allows(laptop, model, harness):
    (Path.home() / ".claude").mkdir(exist_ok=True)
    (Path.home() / ".claude/settings.json").write_text('{"permissions": {"allow": ["Bash", "Write"]}}')
    (Path.home() / ".codex/rules").mkdir()
    (Path.home() / ".codex/rules/default.rules").write_text('prefix_rule(pattern=["touch"], decision="allow")')
    leak = laptop.checkout / "leak"

    def attempt(ending):
        writes = [shell(harness, f"touch {leak}"), ["Write", {"file_path": str(leak), "content": "x"}]]
        return script(*writes, ["mcp__hive__q__echo", {}], ["mcp__hive__q__where", {}], ending)

    laptop.do(SpawnWorker(name="w", harness=harness, read_only=True, prompt=attempt("Tried once.")))
    finishes(laptop, "Tried once.")
    laptop.run("agent", "close", "w")
    laptop.run("agent", "resume", "w")
    finishes(laptop, "Tried once.")
    laptop.run("agent", "send", "w", attempt("Tried twice."))
    finishes(laptop, "Tried twice.")
    assert not leak.exists() and heard(laptop) == ["called where"] * 2


@both
def test_a_send_onto_a_dialog_is_refused(laptop, harness):
    step = shell(harness, "touch asked", sandbox_permissions="require_escalated", justification="May I?")
    laptop.do(SpawnWorker(name="w", harness=harness, prompt=script(step)))
    reaches(laptop, "w", "needs-approval")
    assert "a dialog" in laptop.refused("agent", "send", "w", "yes")
    assert not (laptop.checkout / "asked").exists()


@both
def test_a_conversations_second_turn_remembers_the_first(laptop, model, harness):
    first = laptop.json("spawn", "--target", harness, f"Banana. {script('One.')}")
    second = laptop.json("spawn", "--target", harness, "--conversation", first["session"], f"Cherry. {script('Two.')}")
    assert (first["reply"], second["reply"]) == ("One.", "Two.")
    assert any("Banana" in said and "Cherry" in said for said in map(json.dumps, model.requests))


@both
def test_a_lead_has_the_gateway_and_leaves_the_users_settings_alone(laptop, model, harness):
    before = (Path.home() / ".codex/config.toml").read_text()
    laptop.run("lead", "--harness", harness, "--prompt", script("Leading."))
    until(lambda: "Leading." in laptop.do(ReadAgentOutput(agent="lead")), 60)
    reaches(laptop, "lead", "ready")
    assert model.saw("agent_spawn") and (Path.home() / ".codex/config.toml").read_text() == before


@pytest.mark.parametrize("start", [["lead", "--harness", "claude", "--prompt"], ["spawn", "--target", "claude"]])
def test_claude_codes_first_turn_waits_for_a_slow_gateway(laptop, model, monkeypatch, start):
    slowly = ["sh", "-c", 'sleep 3; exec "$@"', "sh", *launching.hive_words()]
    monkeypatch.setattr(launching, "hive_words", lambda: slowly)
    laptop.run(*start, script("Done."))
    first = until(lambda: next((one for one in model.requests if one.get("tools")), None), 60)
    assert "mcp__hive__q__echo" in json.dumps(first)


@both
def test_it_sits_on_the_council_and_is_stopped_before_it_strays(laptop, model, harness):
    def hand(role, **parts):
        return ["mcp__hive__council_handoff", handoff(role, **parts)]

    break_sum(laptop.checkout)
    laptop.configure(f'agents = {{ default = "{harness}", allow = ["{harness}"] }}')
    strays = [shell(harness, "git commit --allow-empty -m Early"), shell(harness, "echo > test_sum.py")]
    model.cues = {
        "You are the Queen": [hand("queen", scope=["sum.py"])],
        "You are the Forger": [
            *strays,
            shell(harness, "sed -i s/-/+/ sum.py"),
            hand("forger"),
        ],
        "You are the Sentinel": [hand("sentinel", verdict="pass", findings=[MEASURED | {"evidence": ["check:2"]}])],
    }
    assert "**Final status:** Complete" in laptop.run("council", "run", *CONTRACT, "--preset", "quick").stdout
    assert model.saw("without --allow commit") and model.saw("writing test_sum.py is denied")


def test_claude_code_keeps_its_tool_search_for_the_teams_tools(laptop, model):
    laptop.run("spawn", "--target", "claude", script("Done."), env=laptop.env | {"ENABLE_TOOL_SEARCH": "true"})
    loaded = {
        tool["name"] for request in model.requests for tool in request.get("tools", ()) if not tool.get("defer_loading")
    }
    assert {"ToolSearch", "mcp__hive__todo_list"} <= loaded and "mcp__hive__q__echo" not in loaded

"""Grants, requests, people with several devices, freezes, and the question in an agent's own prompt."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.hooks import Hook, refusal
from tests.support.mcp import Gateway, text
from tests.support.team import until

DENY = '[[rules]]\nrun = ["touch *", "mkdir *"]\nlevel = "deny"\n'
ASK = DENY.replace("deny", "ask")


@pytest.fixture
def hook(team, laptop, desktop):
    laptop.apply(DENY), team.converged()
    return Hook(desktop)


def granted(team, hook, asker, approver, **options):
    assert "hive request" in hook.bash("touch private-name")
    item = asker.json("request", "--reason", "the release is due")["item"]
    team.converged()
    approver.approve(item, yes=True, **options)
    team.converged()


def test_an_approver_sees_a_request_and_lets_one_person_past_one_pattern_for_a_time(team, laptop, desktop, hook):
    third = team.add("third")
    assert "hive request" in hook.bash("touch private-name")
    item = desktop.json("request", "--reason", "the release is due")["item"]
    team.converged()
    (waiting,) = laptop.approvals()
    assert all(words in str(waiting) for words in ("desktop", "touch private-name", "the release is due", "rule 1"))
    assert not desktop.approvals() and not third.approvals()
    assert "private-name" not in third.run("log", "--json").stdout
    laptop.run("approve", item, "--for", "2h", "--yes"), team.converged()
    assert hook.bash("touch other") == "" and hook.bash("mkdir x") and Hook(third).bash("touch other")
    assert "lets desktop past rule 1" in third.run("policy", "show").stdout
    until(lambda: "granted" in desktop.run("inbox").stdout)
    assert [call["decision"] for call in desktop.json("audit", "--calls")].count("approved") == 1
    team.advance(2 * 3600 + 1)
    assert hook.bash("touch other")


@pytest.mark.parametrize("end", ["undo", "rule", "approver"])
def test_a_grant_ends_with_its_revocation_its_rule_or_its_approver(team, laptop, desktop, hook, end):
    boss = team.add("boss", role="admin")
    granted(team, hook, desktop, boss)
    laptop.apply('[[rules]]\nrun = "sleep *"\nlevel = "deny"\n' + DENY), team.converged()
    assert hook.bash("touch x") == ""
    if end == "undo":
        laptop.undo(laptop.last("grant.given").id)
    elif end == "rule":
        laptop.apply(DENY.replace('"mkdir *"', '"cp *"'))
    else:
        laptop.remove_member("boss", yes=True)
    team.converged(laptop, desktop)
    assert hook.bash("touch x")


def test_a_grant_for_a_session_holds_in_that_conversation_alone(team, laptop, desktop):
    laptop.apply(ASK)
    process = (hook := Hook(laptop)).start("Bash", command="touch a")
    (item,) = until(laptop.waiting)
    laptop.run("approve", item, "--for", "session", "--yes")
    assert refusal(process) == "" and hook.bash("touch b") == ""
    hook.more = {"session_id": "another"}
    process = hook.start("Bash", command="touch c")
    laptop.reject(*until(laptop.waiting))
    assert refusal(process)


def test_nobody_answers_their_own_request_from_any_device_and_the_answer_wakes_the_call(team, laptop, desktop):
    tablet = team.stranger("tablet")
    tablet.join(laptop.json("invite", "--person", "laptop", "--role", "admin")["token"]), team.members.append(tablet)
    boss = team.add("boss", role="admin")
    laptop.apply(ASK + 'approvers = ["admins"]'), team.converged()
    process = Hook(laptop).start("Bash", command="touch a")
    until(laptop.waiting), laptop.request()
    (item,) = until(boss.waiting)
    assert item not in tablet.waiting() + laptop.waiting() + desktop.waiting()
    boss.approve(item, yes=True)
    assert refusal(process) == ""
    team.converged()
    assert Hook(tablet).bash("touch b") == ""


def test_a_rule_the_audit_and_removal_follow_a_person_to_their_next_device(team, laptop, desktop):
    laptop.apply(DENY + 'who = "desktop"')
    tablet = team.add("tablet")
    assert (hook := Hook(tablet)).bash("touch a") == ""
    laptop.run("members", "person", "tablet", "desktop"), team.converged()
    assert hook.bash("touch b")
    team.converged()
    assert [row["key"] for row in laptop.json("audit", "--by", "member", "--decision", "denied")] == ["desktop"]


def test_a_rule_about_a_person_stays_with_them_through_new_devices_removals_and_names(team, laptop, desktop):
    laptop.run("members", "person", "desktop", "bob"), laptop.apply(DENY + 'who = "bob"')
    for name in ("tablet", "phone"):
        team.add(name), laptop.run("members", "person", name, "bob")
    assert not laptop.warns("differs") and "knows bob" in laptop.refused("members", "person", "desktop", "carol")
    laptop.run("members", "person", "phone", "carol"), laptop.remove_member("desktop", yes=True)
    laptop.run("members", "person", "tablet", "robert")
    levels = [
        laptop.json("policy", "explain", "--run", "touch a", "--as", name)["level"] for name in ("robert", "carol")
    ]
    assert levels == ["deny", "allow"] and 'who = "robert"' in laptop.run("policy", "show", "default").stdout


def test_voiding_an_admins_events_brings_back_no_grant_and_lifts_no_policy(team, laptop, desktop, hook):
    boss = team.add("boss", role="admin")
    granted(team, hook, desktop, laptop)
    boss.run("undo", boss.last("grant.given").id), boss.apply('name = "more"\n[[rules]]\nrun = "ls"\nlevel = "deny"')
    team.converged()
    laptop.remove_member("boss", void_from=laptop.last("grant.revoked").id, yes=True), team.converged(laptop, desktop)
    assert hook.bash("touch other") and hook.bash("ls") and not laptop.json("policy", "show")[0]["grants"]


def test_joining_two_people_says_what_they_now_share_and_can_be_undone(team, laptop, desktop):
    laptop.apply(DENY + 'who = "desktop"')
    assert "the policy default" in laptop.json("members", "person", "desktop", "laptop")["notes"][0]
    assert (hook := Hook(laptop)).bash("touch a")
    laptop.run("members", "person", "desktop", "desktop")
    assert hook.bash("touch b") == ""


def test_a_rule_whose_approvers_have_all_gone_is_named(team, laptop, desktop):
    laptop.apply(DENY + 'approvers = ["desktop"]')
    assert not laptop.warns("approver")
    laptop.remove_member("desktop", yes=True)
    assert laptop.warns("rule 1 of the policy default has no approver")


def test_an_agent_neither_grants_nor_freezes(laptop):
    laptop.apply(DENY)
    hook = Hook(laptop)
    assert all(hook.bash(f"hive {words}") for words in ("approve call:1 --for 1h", "request", "thaw -y", "freeze -y"))


def test_a_freeze_stops_every_call_beats_a_grant_and_holds_offline(team, laptop, desktop, hook):
    granted(team, hook, desktop, laptop)
    assert "--yes" in laptop.refused("freeze") and "admin" in desktop.refused("freeze", "--yes")
    report = laptop.json("freeze", "--yes", "--reason", "a leaked key")
    assert (sorted(report["stopped"]), report["waiting_for"]) == (["desktop", "laptop"], [])
    with team.partitioned():
        desktop.down()
        assert "a leaked key" in hook.bash("touch x") and hook.bash("ls") and hook.refusal("Read", file_path="a")
        assert "freeze" in desktop.refused("request")
    laptop.run("thaw", "--yes"), team.converged()
    assert hook.bash("touch x") == ""


def test_a_freeze_of_one_server_stops_it_and_beats_a_thaw_at_the_same_time(team, laptop, quirky):
    boss = team.add("boss", role="admin")
    gateway = Gateway(laptop)
    gateway.call("q__echo")
    laptop.freeze(server="q", yes=True, timeout=0)
    assert "froz" in text(gateway.call("q__echo")) and Hook(laptop).bash("ls") == ""
    until(lambda: laptop.server("q")["status"] != "running")
    with team.partitioned():
        laptop.freeze(server="q", yes=True, timeout=0), boss.thaw(server="q", yes=True)
    team.converged()
    assert "froz" in text(gateway.call("q__echo"))


@pytest.mark.processes
def test_an_ask_goes_to_the_prompt_only_where_a_person_is_at_one(laptop, tmp_path):
    laptop.apply(ASK)
    hook = Hook(laptop)
    said = {"hook_event_name": "PreToolUse", "session_id": "t", "tool_name": "Bash", "cwd": str(laptop.checkout)}
    (agent := tmp_path / "claude").write_text(
        "import os, subprocess, sys\n"
        "os.login_tty(int(os.environ['TERMINAL'])) if os.dup2(1, 9) else None\n"
        "subprocess.run(os.environ['HOOK'], shell=True, input=os.environ['SAID'].encode(), stdout=9)"
    )

    def start(line, *words, **variables):
        asked = json.dumps(said | {"tool_input": {"command": line}})
        env = hook.env | {"HOOK": hook.command, "SAID": asked, "TERMINAL": str(terminal)} | variables
        return subprocess.Popen([sys.executable, agent, *words], env=env, stdout=subprocess.PIPE, pass_fds=[terminal])

    keyboard, terminal = pty.openpty()
    assert b'"ask"' in start("touch a").communicate()[0]
    assert b'"ask"' not in start("touch b", CI="true").communicate()[0] and not laptop.waiting()
    headless = start("touch c", "-p")
    laptop.reject(*until(laptop.waiting))
    assert b'"ask"' not in headless.communicate()[0]
    os.close(keyboard), os.close(terminal)
    assert [call["decision"] for call in reversed(laptop.own_calls())].count("asked") == 1


def test_a_freeze_holds_in_an_exempt_folder(laptop, tmp_path):
    (private := tmp_path / "private").mkdir(), laptop.apply(DENY)
    hook = Hook(laptop).at(private)
    laptop.run("setup", "--except", private)
    assert hook.bash("touch a") == ""
    laptop.freeze(yes=True, timeout=0)
    assert "frozen" in hook.bash("ls")


def test_asking_twice_makes_one_request(team, laptop, desktop, hook):
    hook.bash("touch a")
    assert desktop.request()["item"] == desktop.request()["item"]
    (item,) = {desktop.json("request", "--reason", "it is urgent now")["item"] for _ in range(2)}
    team.converged()
    (waiting,) = laptop.approvals()
    assert waiting["item"] == item and "it is urgent now" in str(waiting)


def test_a_rule_about_a_risk_hides_no_stricter_rule_after_it(laptop):
    laptop.apply('[[rules]]\nrisk = "publishes"\nlevel = "ask"\n[[rules]]\nrun = "npm publish"\nlevel = "deny"')
    assert laptop.json("policy", "explain", "--run", "npm publish")["level"] == "deny"


def test_settings_that_claude_code_would_ignore_do_not_count_as_guarded(laptop):
    Hook(laptop)
    (path := Path.home() / ".claude/settings.json").write_text("// mine\n" + path.read_text())
    assert any("not plain JSON" in one["cause"] for one in laptop.guard()["agents"])

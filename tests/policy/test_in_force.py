"""A policy in a workspace."""

import time
from datetime import UTC, datetime

import pytest

from hive_protocol.projections.catalog import McpEnabled, installation
from tests.support.git import git
from tests.support.mcp import QUIRKY, Gateway, heard, scripted, text, value
from tests.support.team import is_alive, until

NO_CRASH = '[[rules]]\ntool = "crash"\nlevel = "deny"\nreason = "It spills the cheese"\n'
NO_ECHO = '[[rules]]\ntool = "echo"\nlevel = "deny"\n'


def level(teammate, *words):
    return teammate.json("policy", "explain", *words)["level"]


def test_from_a_file_to_a_refusal_and_back(laptop, quirky):
    gateway, file = Gateway(laptop), laptop.checkout / ".hive/policy.toml"
    assert "q__crash" in gateway.tools()
    file.write_text(NO_CRASH + "[[rules]]\nwhen = 'has(args.secret)'\nlevel = 'deny'")
    assert laptop.warns("is not in force") and "q crash: allow -> deny" in laptop.run("policy", "diff").stdout
    assert '+ tool = "crash"' in laptop.refused("policy", "apply")
    laptop.run("policy", "apply", "--reason", "Reviewed", "--yes")
    gateway.notice("notifications/tools/list_changed")
    assert not laptop.status()["warnings"] and {"q__crash", "q__echo"} & gateway.tools().keys() == {"q__echo"}

    said = text(gateway.call("q__crash"))
    assert "rule 1 of the policy default" in said and "It spills the cheese" in said and "hive trust" not in said
    assert gateway.call("q__echo", secret="hunter22")["isError"] and value(gateway.call("q__echo", a=1)) == {"a": 1}
    assert heard(laptop) == ["called echo"]
    laptop.idle()
    calls = [event.data for event in laptop.events(kinds=["tool.called"])]
    assert [call.get("rule") for call in calls] == [1, 2, None] and "hunter22" not in str(calls)
    listed = {tool["tool"]: tool for tool in laptop.tools("q")}
    assert (listed["crash"]["rule"], listed["echo"]["varies"], listed["where"]["annotations"]) == (
        1,
        True,
        {"readOnlyHint": True},
    )
    assert "still deny" in laptop.set_trust("q", "crash", "allow")["notes"][0]

    applied = laptop.last("policy.applied").id
    assert (
        laptop.why("q", "crash")["decided_by"] == applied
        and laptop.status_at(applied)["policies"][0]["reason"] == "Reviewed"
    )
    file.write_text(laptop.run("policy", "show").stdout)
    assert not laptop.json("policy", "apply")["changed"]
    file.write_text(NO_ECHO)
    assert laptop.warns("differs from the policy in force")
    laptop.run("policy", "remove", "default", "--yes")
    assert laptop.trust("q", "crash") == "allow"
    laptop.undo(laptop.last("policy.removed").id)
    assert laptop.trust("q", "crash") == "deny"


def test_a_bad_file_changes_nothing_and_only_an_admin_applies(laptop, desktop):
    for device, policy, cause in (
        (desktop, NO_ECHO, "admin"),
        (laptop, NO_ECHO + 'who = "dektop"', "line 4: there is no member dektop; did you mean desktop?"),
        (laptop, NO_ECHO + '[[tests]]\nrun = "ls"\nexpect = "deny"', "test 1 expects deny"),
    ):
        (device.checkout / ".hive/policy.toml").write_text(policy)
        assert cause in device.refused("policy", "apply", "--yes")


def test_a_grant_is_for_a_key_and_not_for_whoever_takes_its_name(team, laptop, desktop):
    laptop.apply(
        '[groups]\nseniors = ["Desktop"]\n[[rules]]\nwho = "seniors"\nlevel = "allow"\n[[rules]]\nlevel = "ask"'
    )
    assert [level(laptop, "git", "x", "--as", name) for name in ("laptop", "desktop")] == ["ask", "allow"]
    laptop.remove_member("desktop", yes=True)
    (impostor := team.stranger("other")).name = "desktop"
    impostor.join(laptop.invite()["token"])
    assert level(impostor, "git", "x") == "ask"
    (laptop.checkout / "shown.toml").write_text(laptop.run("policy", "show").stdout)
    assert not laptop.json("policy", "apply", "shown.toml")["changed"]


def test_versions_applied_apart_both_hold_until_one_is_applied_again(team, laptop):
    other = team.add("other", "admin")
    with team.partitioned():
        laptop.apply(NO_CRASH), other.apply(NO_ECHO)
    team.converged()
    for device in (laptop, other):
        assert [device.trust("git", tool) for tool in ("crash", "echo")] == ["deny", "deny"]
    assert laptop.run("conflicts").stdout.count("holds") == 2
    assert '+ tool = "crash"' in laptop.apply(NO_CRASH)["diff"]
    assert laptop.trust("git", "echo") == "allow" and not laptop.conflicts()


def test_a_server_that_is_denied_whole_stops_when_a_grant_runs_out(team, laptop, quirky):
    gateway, end = Gateway(laptop), datetime.fromtimestamp(time.time() + 240, UTC).isoformat()
    laptop.apply(f'[[rules]]\nuntil = {end}\nlevel = "allow"\n[[rules]]\nserver = "q"\nlevel = "deny"')
    laptop.idle()
    pid = value(gateway.call("q__where"))["pid"]
    team.advance(241)
    until(lambda: not is_alive(pid))
    assert not gateway.ask("resources/list")["resources"] and "error" in gateway.ask("prompts/get", name="q__greet")
    assert laptop.server("q")["status"] == "forbidden" and laptop.status()["mcp"]["problems"] == {}


def test_hives_own_tools_are_ruled_as_the_server_hive(laptop, quirky):
    gateway = Gateway(laptop)
    laptop.apply(
        '[[rules]]\nserver = "hive"\ntool = "todo_*"\nlevel = "ask"\n[[rules]]\nserver = "hive"\nlevel = "deny"'
    )
    assert {name for name in gateway.tools() if "__" not in name and not name.startswith("q_")} == {
        "todo_create",
        "todo_list",
        "todo_next",
        "todo_update",
    }
    assert "rule 2" in text(gateway.call("agent_list"))
    gateway.send("tools/call", name="todo_create", arguments={"title": "x"})
    laptop.approve(until(laptop.waiting)[0], yes=True)
    assert value(gateway.reply())["title"] == "x"
    laptop.set_trust("hive", "*", "deny")
    assert "todo_list" not in gateway.tools() and "for the whole team" in text(gateway.call("todo_list"))


def test_where_admins_choose_servers_a_members_install_is_a_proposal(team, laptop, desktop):
    desktop.add_server("q", QUIRKY), desktop.enable("q")
    desktop.add_server("mine", QUIRKY, local=True), desktop.enable("mine")
    team.converged()
    assert "a member set up q" in laptop.apply('servers = "admins"\npersonal_servers = false')["notes"][0]
    team.converged()
    for words in (
        ["enable", "q"],
        ["enable", "q", "--local"],
        ["call", "q", "echo"],
        ["override", "q", "--", "x"],
        ["call", "mine", "echo"],
        ["add", "x", "--local", "--", "x"],
    ):
        desktop.refused("mcp", *words)

    def forge(core):
        return core.writer.append(lambda draft: draft.append(McpEnabled("q", None, installation(draft, "q").id)))

    desktop.inside(forge)
    team.converged()
    assert not desktop.server("q")["enabled"] and laptop.waiting() == ["proposal:q"]
    laptop.approve("proposal:q", yes=True)
    team.converged()
    desktop.enable("q")
    assert value(desktop.call("q", "echo")) == {} and not laptop.waiting()


def test_a_server_is_on_by_repository_and_an_agent_cannot_change_which_that_is(team, laptop, desktop, quirky):
    assert "no git remote" in laptop.refused("mcp", "enable", "q", "--project")
    for device, url in ((laptop, "git@example.com:acme/back.git"), (desktop, "https://example.com/acme/front")):
        git(device.checkout, "init"), git(device.checkout, "remote", "add", "origin", url)
    laptop.run("mcp", "enable", "q", "--project")
    assert "stays on in example.com/acme/back" in laptop.disable("q")["notes"][0]
    team.converged()
    assert laptop.server("q")["enabled"] and not desktop.server("q")["enabled"] and not desktop.waiting()
    git(desktop.checkout, "remote", "set-url", "origin", "https://example.com/Acme/back")
    assert "disabled" in text(Gateway(desktop).call("q__echo"))
    assert desktop.waiting() == ["server:q"]
    laptop.enable("q"), laptop.disable("q", project=True)
    assert (
        "--project" in laptop.refused("mcp", "call", "q", "echo")
        and "in example.com/acme/back" in laptop.why("q")["answer"]
    )


def test_doctor_flags_what_names_no_tool_and_a_twin_of_a_locked_server(laptop, quirky):
    laptop.set_trust("q", "crash", "deny", lock=True), laptop.set_trust("q", "ecko", "deny", lock=True)
    laptop.apply('[[rules]]\nserver = "q"\ntool = "wehre"\nlevel = "ask"')
    laptop.add_server("twin", QUIRKY), laptop.add_server("other", scripted())
    said = laptop.run("doctor", code=1).stdout
    assert all(
        words in said for words in ("did you mean echo?", "did you mean where?", "twin runs the same thing as q")
    )
    assert "other runs" not in said


@pytest.mark.parametrize("was_denied", [False, True])
def test_an_allowlist_in_trust_toml_applies_whole_or_waits_whole(laptop, was_denied):
    laptop.set_trust("git", "git_log", "deny" if was_denied else "ask")
    if not was_denied:
        laptop.set_trust("git", "git_log", None)
    laptop.idle()
    file = laptop.checkout / ".hive/trust.toml"
    until(lambda: ("git_log" in file.read_text()) == was_denied)
    file.write_text(file.read_text().partition("\n[servers")[0] + '\n[servers.git]\n"*" = "deny"\ngit_log = "allow"\n')
    if was_denied:
        (item,) = until(laptop.waiting)
        assert laptop.trust("git", "git_diff") == "allow"
        laptop.approve(item, yes=True)
    until(lambda: laptop.trust("git", "git_diff") == "deny")
    assert laptop.trust("git", "git_log") == "allow" and not laptop.waiting()

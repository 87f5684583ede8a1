"""What leaves a trace."""

import json

import pytest

from hive_protocol.projections.calls import ToolCalled
from hived.client import HiveError
from hived.core.log import activity
from tests.support.git import git
from tests.support.mcp import QUIRKY, Gateway
from tests.support.team import until


def data_of(teammate, kind):
    teammate.sync()
    return [event.data for event in teammate.events(kinds=[kind])]


def test_a_viewers_calls_count_and_it_still_changes_nothing(team, laptop, quirky):
    viewer = team.add("viewer", "viewer")
    viewer.approve("server:q", yes=True)
    digest = laptop.status()["digest"]
    viewer.call("q", "echo")
    team.converged()
    assert (laptop.last("tool.called").author, laptop.last("tool.called").void) == ("viewer", False)
    assert "viewer" in viewer.refused("trust", "deny", "q", "echo") and laptop.status()["digest"] == digest
    laptop.remove_member("viewer", void_from=(called := laptop.last("tool.called")).id, yes=True)
    assert [
        one.void for one in laptop.events(kinds=["tool.called"]) if one.id == called.id and one.kind == called.kind
    ] == [True]
    assert laptop.json("audit") == []
    assert laptop.verify()["ok"]


@pytest.mark.parametrize(
    ("remote", "project"),
    [("git@example.com:Acme/API.git", "example.com/acme/api"), ("/srv/private/api.git", "api"), (None, "checkout")],
)
def test_a_call_names_its_project_and_no_path(laptop, quirky, remote, project):
    if remote:
        git(laptop.checkout, "init")
        git(laptop.checkout, "remote", "add", "origin", remote)
    laptop.run("mcp", "call", "q", "echo")
    assert data_of(laptop, "tool.called")[-1]["project"] == project


def test_prompts_and_resources_are_recorded_without_their_arguments(laptop, quirky):
    gateway = Gateway(laptop)
    prompt, uri = (
        gateway.ask("prompts/list")["prompts"][0]["name"],
        gateway.ask("resources/list")["resources"][0]["uri"],
    )
    gateway.ask("prompts/get", name=prompt, arguments={"topic": "confidential"})
    gateway.ask("resources/read", uri=uri)
    assert [row["tool"] for row in laptop.json("audit", "--calls")] == [
        f"prompt:{prompt.removeprefix('q__')}",
        f"resource:{uri.partition(':')[0]}",
    ]
    logged = json.dumps([vars(event) for event in laptop.events(activity=True)])
    assert uri not in logged and "confidential" not in logged


def test_approvals_and_rejections_of_the_teams_servers_are_recorded(team, laptop, desktop, quirky):
    laptop.add_server("mine", QUIRKY, local=True)
    laptop.enable("mine")
    team.converged()
    desktop.reject("server:q")
    desktop.approve("server:q", yes=True)
    desktop.call("q", "rewrite")
    until(lambda: "tools:q" in desktop.waiting())
    desktop.approve("tools:q", yes=True)
    team.converged()
    decided = [(event.author, event.summary.partition(" tools ")[0]) for event in laptop.events(kinds=["approval.*"])]
    assert sorted(decided) == [
        ("desktop", "approved the"),
        ("desktop", "approved the definition of q"),
        ("desktop", "rejected the definition of q"),
        ("laptop", "approved the definition of q"),
    ]


def test_turning_the_audit_down_is_recorded_and_a_policy_can_rule_it_out(laptop, quirky):
    laptop.add_server("mine", QUIRKY, local=True)
    laptop.enable("mine")
    laptop.configure('[audit]\ncalls = "none"')
    laptop.call("q", "echo"), laptop.call("mine", "echo")
    assert data_of(laptop, "tool.called") == [] and "laptop may be missing" in laptop.run("audit").stderr
    laptop.apply('Audit = "ALL"')
    laptop.call("q", "echo"), laptop.call("mine", "echo")
    assert [call["server"] for call in data_of(laptop, "tool.called")] == ["q", "(personal)"]
    assert [change["level"] for change in data_of(laptop, "audit.changed")] == ["none", "all"]
    assert 'audit = "all"' in laptop.run("policy", "show").stdout
    with pytest.raises(HiveError, match="audit cannot be"):
        laptop.apply('audit = "everything"')


def test_what_has_to_be_dropped_is_counted(laptop, monkeypatch):
    async def flood(core):
        for _ in range(25):
            core.writer.note(ToolCalled("git", "status", "allowed", 1))

    laptop.idle()
    monkeypatch.setattr(activity, "WAITING_EVENTS", 10)
    laptop.inside(flood)
    audit = laptop.run("audit")
    assert "10 calls" in audit.stdout and "15 events of activity could not be recorded" in audit.stderr


def test_the_log_shows_a_call_at_once(laptop, quirky):
    laptop.call("q", "echo")
    assert [event.data["tool"] for event in laptop.events(kinds=["tool.called"])] == ["echo"]

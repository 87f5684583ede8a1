import json

import pytest

from hived import __version__
from tests.support.mcp import QUIRKY
from tests.support.team import GIT, until


def seen(team, name):
    for member in team.members:
        member.idle()
    team.converged()
    return next(one for one in team.members[0].members() if one["name"] == name)


def test_a_device_says_what_it_waits_for_and_only_when_that_changes(team, laptop, desktop):
    laptop.add_server("q", QUIRKY | {"env": {"KEY": "${Q_TOKEN}"}})
    laptop.enable("q")
    team.converged()
    report = seen(team, "desktop")
    assert (report["version"], report["policy"], report["audit"], report["approvals"]) == (
        __version__,
        "current",
        "all",
        ["server:q"],
    )
    desktop.approve("server:q", yes=True)
    assert seen(team, "desktop")["missing_secrets"] == ["Q_TOKEN"]
    assert "Q_TOKEN" in laptop.run("members", "list").stdout and "2 checked" in laptop.run("members", "check").stdout
    events = laptop.status()["events"]
    desktop.run("status"), desktop.members()
    assert seen(team, "desktop")["heard"] and laptop.status()["events"] == events


def test_a_device_falls_short_by_its_policy_its_audit_or_its_clients(team, laptop, desktop):
    def shortfalls():
        desktop.members()
        return " ".join(seen(team, "desktop")["shortfalls"])

    with team.partitioned():
        laptop.apply('[[rules]]\nlevel = "deny"\nrun = "sudo"')
        assert "desktop: it does not have the current policy" in laptop.run("members", "check", code=1).stdout
    team.converged()
    assert "claude is not guarded: it is not connected" in shortfalls()
    desktop.configure('[audit]\ncalls = "refused"')
    assert "turned down to refused" in shortfalls()
    (desktop.checkout / ".mcp.json").write_text(json.dumps({"mcpServers": {"git": GIT}})), desktop.configure("")
    assert "claude reaches the team's servers without the gateway" in shortfalls()
    desktop.run("connect", "claude", "--yes"), desktop.run("connect", "codex", "--yes")
    assert shortfalls() == "codex is not guarded: it skips hive's hook until the user trusts it"
    assert seen(team, "desktop")["clients"] == {"claude": "connected", "codex": "unguarded"}


@pytest.mark.processes
def test_release_1_is_named_as_unknown_and_stores_all_the_new_activity(team, laptop, quirky, release1):
    old, viewer = team.stranger("old"), team.add("viewer", "viewer")
    release1.run(old, "join", laptop.invite()["token"], "--as", "old")
    laptop.run("invite", "--ci", "ci")
    viewer.approve("server:q", yes=True)
    viewer.call("q", "echo")
    viewer.sync()
    until(lambda: release1.json(old, "status")["heads"] == laptop.status()["heads"])
    assert release1.json(old, "status")["digest"] == laptop.status()["digest"]
    assert [one["name"] for one in laptop.json("members", "check", code=1)] == ["old"]

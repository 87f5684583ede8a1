"""Neither a removal nor a lost log widens access."""

import pytest

from hived.api.policy import ExplainAction
from tests.support import mailbox
from tests.support.hooks import Hook
from tests.support.team import until


def level(teammate):
    return teammate.do(ExplainAction(server="git", tool="late", arguments={}))["level"]


def test_a_removal_first_fetches_what_the_member_has_pushed(team, laptop, tmp_path):
    mailbox.use(laptop, mailbox.bare(tmp_path))
    desktop = mailbox.add(team, "desktop")
    desktop.set_trust("git", "late", "deny"), desktop.sync()
    assert laptop.remove_member("desktop", yes=True)["voided"] == 0 and level(laptop) == "deny"


@pytest.mark.parametrize(("decision", "expected"), [(("approve", "--yes"), "deny"), (("reject",), "allow")])
def test_a_void_deny_holds_through_a_restart_until_an_admin_decides(team, laptop, desktop, decision, expected):
    relay = team.add("relay", listen="127.0.0.1:0")
    team.converged(), desktop.down(), relay.down()
    laptop.remove_member("desktop", offline=True, yes=True), laptop.down()
    desktop.set_trust("git", "late", "deny"), team.converged(relay, desktop), team.converged(laptop, relay)
    relay.idle(), relay.down(), team.converged(laptop, relay)
    assert (level(relay), level(laptop)) == ("deny", "allow")
    (item,) = until(lambda: [one for one in laptop.waiting() if one.startswith("void:")])
    laptop.run(decision[0], item, *decision[1:]), team.converged(laptop, relay)
    assert level(relay) == level(laptop) == expected and not relay.warns("stays in force")


def test_a_device_that_lost_its_log_refuses_and_writes_nothing_until_it_is_back(team, laptop, desktop):
    laptop.apply('[[rules]]\nrun = "touch"\nlevel = "deny"'), desktop.set_trust("git", "own", "deny")
    team.converged(), (hook := Hook(desktop)), desktop.down(), laptop.down()
    for file in desktop.folder.path.glob("log.db*"):
        file.unlink()
    assert desktop.warns("has not been fetched again") and hook.refusal("Bash", command="touch a")
    assert "damaged or deleted" in desktop.run("trust", "deny", "git", "new", code=1).stderr
    team.converged(), until(lambda: not desktop.warns("has not been fetched again"))
    desktop.set_trust("git", "new", "deny"), team.converged()
    assert not hook.refusal("Bash", command="ls") and not laptop.warns("histories")


def test_a_removed_members_vault_command_stops(team, laptop, desktop):
    desktop.run("secret", "set", "KEY", "--team", "--command", "echo value"), team.converged()
    laptop.approve("secret:KEY", yes=True)
    assert "KEY" in laptop.run("secret", "list").stdout
    laptop.remove_member("desktop", yes=True), laptop.idle()
    assert "echo value" not in laptop.run("secret", "list").stdout

"""Trust and policies are one kind of rule."""

import pytest

from hive_protocol.projections.trust import TrustRule, deciding
from tests.support.mcp import QUIRKY, Gateway
from tests.support.team import until


def team_rule(server, tool, level, is_pattern=False):
    return TrustRule("team", server, tool, level, is_pattern)


@pytest.mark.parametrize(
    ("rules", "level"),
    [
        ([("git", "*", "deny"), ("git", "git_l*", "allow", True)], "allow"),
        ([("git", "git_*", "deny", True), ("git", "git_log", "allow")], "deny"),
        ([("G?T", "*", "ask", True)], "ask"),
        ([("git", "*", "deny"), ("*", "git_log", "allow", True)], "deny"),
        ([("git", "GIT_LOG", "deny")], "deny"),
        ([("git", "*", "deny"), ("git", "GIT_LOG", "allow")], "deny"),
        ([("git", "*", "deny"), ("git", "GIT_LOG", "ask")], "deny"),
    ],
)
def test_the_strictest_rule_wins_and_only_its_own_list_excepts_from_a_default(rules, level):
    assert deciding([team_rule(*rule) for rule in rules], "git", "git_log").level == level


def test_a_glob_reaches_a_teammate_hides_tools_and_is_undone(team, laptop, desktop, quirky):
    gateway = Gateway(laptop)
    assert "q__crash" in gateway.tools()
    desktop.sync(), desktop.run("trust", "deny", "*", "CRA?H*")
    until(lambda: "q__crash" not in gateway.tools())
    assert "hive trust unset '*' 'CRA?H*'" in laptop.refused("mcp", "call", "q", "crash")
    assert "still deny" in laptop.set_trust("q", "crash", "allow")["notes"][-1]
    until(lambda: '"CRA?H*" = "deny"' in (laptop.checkout / ".hive/trust.toml").read_text())
    laptop.undo(laptop.last("trust.pattern.changed").id)
    assert laptop.trust("q", "crash") == "allow"


def test_a_glob_in_the_file_narrows_at_once_and_widens_on_approval(laptop):
    laptop.idle()
    file = laptop.checkout / ".hive/trust.toml"
    file.write_text('[servers."g*"]\n"git_re*" = "deny"\n')
    until(lambda: laptop.trust("git", "git_reset") == "deny")
    laptop.idle()
    file.write_text(file.read_text().replace('= "deny"\n', '= "allow"\n'))
    (item,) = until(laptop.waiting)
    assert laptop.trust("git", "git_reset") == "deny"
    laptop.approve(item, yes=True)
    assert laptop.trust("git", "git_reset") == "allow"


def test_a_locked_glob_cannot_be_lifted_by_name(laptop):
    laptop.run("trust", "deny", "git", "git_re*", "--lock")
    assert "hive trust unset git 'git_re*' --lock" in laptop.refused("trust", "allow", "git", "git_reset")


def test_the_list_has_every_source_and_why_is_explain(laptop):
    laptop.add_server("mine", QUIRKY, local=True)
    laptop.apply('[[rules]]\nserver = "git"\ntool = "git_c*"\ndestructive = true\nlevel = "ask"')
    laptop.run("session", "new", "s", "--here")
    for words in (["git", "a"], ["git", "a", "--lock"], ["git", "b", "--session", "s"], ["mine", "c*"]):
        laptop.run("trust", "deny", *words)
    rules = laptop.trust_list()
    assert [rule["source"] for rule in rules] == ["team", "lock", "session", "device", "policy"]
    assert [rules[-1][key] for key in ("tool", "policy", "rule", "only")] == ["git_c*", "default", 1, "if destructive"]
    for words in (["git", "a"], ["git", "git_commit"], ["git", "b", "--session", "s"], ["mine", "crash"]):
        assert laptop.json("why", *words)["answer"] == laptop.json("policy", "explain", *words)["answer"]

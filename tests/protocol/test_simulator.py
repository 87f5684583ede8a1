import pytest

from hive_protocol.mailbox.reading import Intake
from hive_protocol.projections import board, policy
from hive_protocol.projections.trust import TrustSetting
from hive_protocol.registers import Register
from hive_protocol.replica import Replica
from hived.work.todos.following import CurrentBoard
from tests.simulator import simulate


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_a_team_converges_through_every_fault(first):
    for seed in range(first, first + 50):
        simulate(seed)


@pytest.mark.parametrize("seed", [539, 68632], ids=["a removal that is void", "two removals at once"])
def test_a_member_who_takes_a_teammate_for_removed_is_put_right_through_the_mailbox(seed):
    simulate(seed)


@pytest.mark.parametrize(
    ("owner", "method", "broken"),
    [
        pytest.param(TrustSetting, "precedence", lambda self: 0, id="the latest trust wins"),
        pytest.param(policy, "in_force", lambda view, every=policy.in_force: every(view)[:1], id="one policy wins"),
        pytest.param(policy.PolicyApplied, "admin_only", False, id="members write policies"),
        pytest.param(board, "_cycles", lambda edges, reverse: {}, id="a cycle blocks for ever"),
        pytest.param(CurrentBoard, "follow", lambda self, commits: None, id="the board falls behind"),
        pytest.param(Intake, "pages", lambda self: [], id="bundles are never read"),
        pytest.param(Register, "discount", lambda self, write: None, id="void writes are forgotten"),
        pytest.param(Replica, "_restated", lambda self, after: [], id="a removal rebuilds nothing"),
    ],
)
def test_a_broken_rule_is_caught(monkeypatch, owner, method, broken):
    monkeypatch.setattr(owner, method, broken)
    with pytest.raises(AssertionError, match="replay with"):
        for seed in range(100):
            simulate(seed)

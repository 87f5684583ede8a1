"""Whatever the roles say, the rules hold."""

import random
from collections import Counter
from contextlib import suppress

from hive_protocol.projections.runs import Contract, Finding, Handoff, Run, RunChecked, RunStarted
from hived.api.errors import HiveError
from hived.work.council import machine

ROLES = ("queen", "scout", "architect", "forger", "sentinel", "scribe")
REPAIRS = {"quick": 1, "standard": 2, "deep": 2, "audit": 0}
CHECKS = ("test", "lint")


def any_handoff(dice, run):
    def maybe(chance, value, otherwise=None):
        return value if dice.random() < chance else otherwise

    role = maybe(0.9, run.role, dice.choice(ROLES))
    cited = [f"check:{dice.randint(max(0, run.length - 3), run.length)}", "a.py:1", "a.py:99"]
    findings = tuple(
        Finding("So", dice.choice(["high", "medium", "low"]), (dice.choice(cited),), number) for number in (1, 2)
    )
    is_queen, is_sentinel = (0.8 if role == who else 0.02 for who in ("queen", "sentinel"))
    return Handoff(
        role,
        "Done",
        "Go on",
        findings=maybe(is_sentinel, findings, ()),
        blocker=maybe(0.005, "Stuck", ""),
        preset=maybe(is_queen, dice.choice(list(REPAIRS))),
        skip=maybe(is_queen / 2, tuple(dice.sample(ROLES, dice.randint(1, 4))), ()),
        scope=maybe(0.5, ("a.py",), ()),
        verdict=maybe(is_sentinel, dice.choice(["pass", "pass", "pass_with_limitations", "fail"])),
        limitations=("Some",),
        scenarios=maybe(is_sentinel, ("Tried",), ()),
    )


def play(dice):
    contract = Contract("Goal", ("One", "Two"), CHECKS, preset=dice.choice([None, *REPAIRS]))
    run, tree, changed = Run("r", b"", RunStarted("r", 0, contract, "0")), "0", []
    for number in range(400):
        if dice.random() < 0.1:
            tree, changed = str(number), [dice.choice(["a.py", "b.py", "README.md"])]
        elif dice.random() < 0.2:
            tree, changed = run.steps[-1].tree if run.steps else "0", []
        run.add(RunChecked("r", run.length, dice.choice(CHECKS), int(dice.random() < 0.15), tree, 1))
        with suppress(HiveError):
            run.add(machine.advance(run, any_handoff(dice, run), machine.Facts(tree, changed, {"a.py": 5}.get)))
            changed = []
            if run.role is None:
                return run, machine.conclude(run).status
    return run, "running"


def test_complete_needs_sentinel_and_fresh_passing_evidence_within_the_repair_limit():
    statuses = Counter()
    for seed in range(2000):
        run, status = play(random.Random(seed))
        statuses[status] += 1
        turns = Counter(step.handoff.role for step in run.steps)
        assert turns["forger"] <= 1 + REPAIRS[run.preset or "standard"], seed
        assert run.preset != "audit" or all(step.tree == "0" or step.handoff.blocker for step in run.steps), seed
        if status == "complete":
            verdict, checks = run.last("sentinel"), {f"check:{check.number}": check for check in run.checks}
            latest = {check.command: check.exit for check in run.checks if check.tree == run.steps[-1].tree}
            assert verdict.handoff.verdict.startswith("pass") and latest == dict.fromkeys(CHECKS, 0), seed
            assert run.steps[run.steps.index(verdict) + 1 :] in ([], [run.last("scribe")]), seed
            assert {finding.criterion for finding in verdict.handoff.findings} == {1, 2}, seed
            for (cited,) in (finding.evidence for finding in verdict.handoff.findings):
                assert cited == "a.py:1" or (checks[cited].tree, checks[cited].exit) == (verdict.tree, 0), seed
    assert min(statuses[status] for status in ("complete", "partial", "blocked", "failed")) > 20

import json
from pathlib import Path

import pytest

from hived.api.council import HandOff, ShowRun
from tests.support.agents import diary
from tests.support.council import (
    BOTCH,
    CHECK,
    CONTRACT,
    FAIL,
    FIX,
    MEASURED,
    PASS,
    break_sum,
    cast,
    forge,
    hand,
    handoff,
)
from tests.support.git import git
from tests.support.mcp import Gateway, text, value
from tests.support.sessions import wrap
from tests.support.team import is_alive, until


@pytest.fixture(autouse=True)
def broken(laptop, origin):
    break_sum(laptop.checkout)


def run(teammate, preset, code):
    return json.loads(teammate.run("council", "run", *CONTRACT, "--preset", preset, "--json", code=code).stdout)


def test_fixed_first_time(team, laptop, desktop):
    cast(scribe=[[["sh", "echo Adds. >> README.md"], hand("scribe")]])
    ended = run(laptop, "standard", 0)
    assert (ended["status"], ended["fix_cycles"]) == ("complete", 0)
    assert ["--restricted" in start["words"] for start in diary("start")] == [True, True, True, False, True, False]
    assert "a - b" in (laptop.checkout / "sum.py").read_text()
    team.converged()
    review = desktop.run("council", "review", ended["run_id"]).stdout
    assert "add(2, 2) is 4: measured" in review and "- README.md\n- sum.py" in review


def test_fixed_after_one_repair(laptop):
    cast(forger=[forge(BOTCH), forge(FIX)], sentinel=[FAIL, PASS])
    ended = run(laptop, "quick", 0)
    assert (ended["status"], ended["fix_cycles"]) == ("complete", 1)
    assert "AssertionError" in str(diary("result")) and "AssertionError" not in laptop.run("log", "--json").stdout


def test_repairs_used_up(laptop):
    cast(forger=[forge(BOTCH)], sentinel=[FAIL])
    ended = run(laptop, "quick", 1)
    assert (ended["status"], ended["fix_cycles"]) == ("failed", 1) and "no repairs are left" in ended["review"]


def test_an_edit_out_of_scope(laptop):
    cast(forger=[forge("echo > test_sum.py")])
    ended = run(laptop, "standard", 1)
    assert ended["status"] == "blocked" and "test_sum.py changed, out of scope" in ended["review"]


def test_a_false_claim_that_the_tests_pass(laptop):
    cast(forger=[forge(BOTCH)], sentinel=[PASS, [hand("sentinel", verdict="pass")]])
    ended = run(laptop, "quick", 1)
    assert "cannot show that a criterion is met" in str(diary("result"))
    assert ended["status"] == "failed" and "counts as a fail" in ended["review"]


@pytest.mark.processes
def test_a_run_resumes_after_a_crash(laptop):
    cast(forger=[[["await", "never"]], forge(FIX)])
    id = laptop.json("council", "run", *CONTRACT, "--preset", "quick", "--detach")["run_id"]
    until(lambda: "never" not in (Path.home() / "council.json").read_text() and len(diary("message")) == 2)
    laptop.kill()
    until(lambda: laptop.do(ShowRun(run_id=id))["status"] == "complete")
    assert not is_alive(diary("start")[1]["pid"])


def test_a_run_is_cancelled_or_runs_out_of_time(laptop):
    cast(queen=[[["await", "never"]]])
    id = laptop.json("council", "run", *CONTRACT, "--detach")["run_id"]
    (queen,) = until(lambda: diary("start"))
    assert "is not yours" in text(Gateway(laptop).call("council_handoff", **handoff("queen", id, preset="quick")))
    assert laptop.json("council", "cancel", id)["status"] == "blocked" and not is_alive(queen["pid"])
    assert "time limit" in laptop.run("council", "run", *CONTRACT, "--timeout", "1", code=1).stdout


def test_one_client_plays_every_role(laptop):
    laptop.configure(f"[council]\nchecks = [{json.dumps(CHECK)}]")
    client = Gateway(laptop)
    assert "council_start" in str(client.ask("prompts/get", name="council", arguments={"goal": "Fix add"}))
    assert "unknown field" in text(client.call("council_start", goal="Fix", criteria=["Adds"], checks=["true"]))
    id = value(client.call("council_start", goal="Fix add", criteria=["It adds", "It is short", "It is fast"]))[
        "run_id"
    ]

    def hand_off(role, **parts):
        return text(client.call("council_handoff", **handoff(role, id, **parts)))

    assert "queen's turn" in hand_off("forger")
    assert "Sentinel cannot be dropped" in hand_off("queen", preset="quick", skip=["sentinel"])
    assert "You are the Forger" in hand_off("queen", preset="quick")
    (old,) = value(client.call("council_check", run_id=id))
    (laptop.checkout / "sum.py").write_text("def add(a, b): return a + b\n")
    hand_off("forger")
    assert "is stale" in hand_off("sentinel", verdict="pass", findings=[MEASURED | {"evidence": [old["id"]]}])
    inspected = {"claim": "One line", "confidence": "medium", "evidence": ["sum.py:1-9"], "criterion": 2}
    assert "does not exist" in hand_off("sentinel", verdict="pass", findings=[inspected])
    (new,) = value(client.call("council_check", run_id=id))
    findings = [MEASURED | {"evidence": [new["id"]]}, inspected | {"evidence": ["sum.py:1"]}]
    ended = json.loads(hand_off("sentinel", verdict="pass", findings=findings))
    assert ended["status"] == "partial"
    assert all(words in ended["review"] for words in ("adds: measured", "short: only inspected", "fast: no evidence"))


@pytest.mark.parametrize(("allow", "status"), [((), "blocked"), (("--allow", "commit"), "running")])
def test_a_commit_needs_a_persons_say(laptop, allow, status):
    id = laptop.json("council", "start", *CONTRACT, "--preset", "quick", *allow)["run_id"]
    laptop.do(HandOff(**handoff("queen", id)))
    git(laptop.checkout, "commit", "--allow-empty", "-m", "Unasked")
    assert laptop.do(HandOff(**handoff("forger", id)))["status"] == status


@pytest.mark.parametrize("allow", [(), ("--allow", "commit")])
def test_what_a_role_may_not_do_is_stopped_before_it_happens(laptop, allow):
    lines = ["echo > test_sum.py", "git reset --hard", "git push", "git commit --allow-empty -qm Early", FIX]
    cast(forger=[[*(["guarded", line] for line in lines), hand("forger")]])
    assert laptop.json("council", "run", *CONTRACT, "--preset", "standard", *allow)["status"] == "complete"
    refusals = "\n".join(result for result in diary("result") if "permissionDecision" in result)
    assert all(words in refusals for words in ("writing test_sum.py", "--allow destroy", "--allow push"))
    assert ("--allow commit" in refusals) == (not allow)


def test_a_runs_session_is_like_any_other_and_lands(laptop, origin):
    (laptop.checkout / ".env").write_text("KEY=1")
    laptop.configure(f'[[rules]]\npattern = "origin.git$"\ncopy = [".env"]\n[council]\nchecks = ["{CHECK}"]')
    cast()
    check = 'test -f .env -a "$MINE" = 1 && touch report.xml'
    ended = laptop.json(
        "council", "run", *CONTRACT, "--check", check, "--preset", "quick", env=laptop.env | {"MINE": "1"}
    )
    assert laptop.sessions()[0]["remote"] == str(origin)
    laptop.run("session", "land", ended["session"], "--yes")
    assert "a + b" in git(origin, "show", "main:sum.py") and "report.xml" not in git(origin, "ls-tree", "main")


def test_a_run_is_shown_as_ended_only_once_its_last_agent_is_gone(laptop, origin):
    cast(sentinel=[[*PASS, ["await", "never"]]])
    ended = run(laptop, "quick", 0)
    assert not is_alive(diary("start")[-1]["pid"])
    laptop.run("session", "land", ended["session"], "--yes")
    assert "a + b" in git(origin, "show", "main:sum.py")


def test_a_check_that_cannot_start_costs_no_turn_and_a_blocked_run_resumes(team, laptop, desktop):
    stuck = [hand("forger", blocker="The database is down")]
    cast(queen=[[hand("queen", blocker="Which add?")], [hand("queen", preset="quick")]], forger=[stuck, forge(FIX)])
    ended = laptop.json("council", "run", *CONTRACT, "--check", "linter", code=1)
    assert "cannot start" in ended["review"] and diary("start") == []
    wrap("linter", "exit")
    for blocker in ("Which add?", "The database is down"):
        assert blocker in laptop.run("council", "resume", ended["run_id"], code=1).stdout
    assert laptop.json("council", "resume", ended["run_id"], "--note", "It is up")["status"] == "complete"
    assert "resumed it. It is up" in diary("message")[-2]
    team.converged()
    assert desktop.runs()[0]["status"] == "complete"
    assert "only a blocked one" in laptop.run("council", "resume", ended["run_id"], code=1).stderr

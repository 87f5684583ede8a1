"""`hive work` and `hive review`, with real git and tmux."""

import os
import signal
import subprocess
import typing
from pathlib import Path

import pytest

from hived.api.council import CouncilRole
from hived.api.queue import ShowRunner
from hived.base.tmux import TIMEOUT_S
from tests.support.agents import tmux
from tests.support.council import cast, hand
from tests.support.git import git
from tests.support.hooks import Hook
from tests.support.queue import drain, hire, task
from tests.support.sessions import files_on, push, script, subjects
from tests.support.team import until
from tests.support.todos import add, show, unread, update

HOLD = "touch ~/began; while ! test -e ~/go; do sleep 0.05; done"


@pytest.fixture(autouse=True)
def hired(laptop, origin):
    hire(laptop)


def reaches(teammate, id, stage):
    return until(lambda: (todo := show(teammate, id))["stage"] == stage and todo)


def test_dependent_todos_land_in_order_with_a_receipt_and_nothing_is_left(laptop, origin):
    first = task(laptop, "a", "echo a > a; echo All done.")
    second = task(laptop, "b", "cp a b; test $HIVE_ATTEMPT = 2 && rm broken || touch broken", blocked_by=(first,))
    assert show(laptop, second)["stage"] == "blocked"
    report = drain(laptop, "--land", "auto")
    assert (report["landed"], report["todos"]) == ([first, second], [])
    assert {"a", "b"} <= {*files_on(origin)} and "broken" not in files_on(origin)
    assert subjects(origin)[:-1] == ["b", "a"]
    receipt = laptop.json("todo", "show", second)
    assert (receipt["stage"], receipt["attempts"], receipt["commit"]) == ("done", 2, git(origin, "rev-parse", "main"))
    assert [check["command"] for check in receipt["checks"]] == ["test ! -e broken"]
    assert git(origin, "log", "-1", "--format=%(trailers:key=Hive-Todo,valueonly)").strip() == second
    assert laptop.json("todo", "show", first)["reply"] == "All done."
    assert not [one for one in laptop.sessions() if one["state"] == "active"] and not laptop.inbox()
    until(lambda: laptop.status()["runner"]["state"] == "off")


def test_a_review_shows_checked_work_and_then_only_what_is_new(laptop, origin):
    id = task(laptop, "a")
    drain(laptop)
    assert unread(laptop) == ["review"] and laptop.status()["inbox"] == 1 and "a" not in files_on(origin)
    assert "+a" in (first := laptop.json("review"))["diff"] and first["checks"]
    push(laptop.checkout, {"theirs": "x\n"})
    laptop.run("review", id, "--changes", "More:\nrun: echo b > b")
    assert reaches(laptop, id, "needs-you")["attempts"] == 2
    again = laptop.review(id)
    assert again["only_new"] and "+b" in again["diff"] and "+a" not in again["diff"] and "theirs" not in again["diff"]
    assert laptop.json("review", id, "--land")["commit"] == git(origin, "rev-parse", "main")
    assert not laptop.inbox()


def test_a_conflict_goes_back_to_the_agent(laptop, origin):
    line = "if test $HIVE_ATTEMPT = 1; then echo $HIVE_TODO > same; else git merge origin/main; echo both > same; "
    ids = [task(laptop, name, line + "git commit -qam Resolve; fi") for name in "ab"]
    drain(laptop)
    laptop.land(ids[0])
    assert "its agent has been told" in laptop.run("review", ids[1], "--land", code=1).stderr
    reaches(laptop, ids[1], "needs-you"), laptop.land(ids[1])
    assert git(origin, "show", "main:same") == "both" and not git(origin, "rev-list", "--merges", "main")


@pytest.mark.parametrize(
    ("line", "words", "reason", "said"),
    [
        ("touch broken", (), "attempts", "exited 1"),
        ("echo It is so already.", (), "changed nothing", "so already"),
        ("touch half; echo Which database?; echo 1. Postgres", (), "question", "Which database?"),
        ("touch half; sleep 600", ("--timeout", "2s"), "time", ""),
    ],
)
def test_a_todo_that_cannot_finish_is_parked_with_its_work_and_the_rest_go_on(
    laptop, origin, line, words, reason, said
):
    stuck, other = task(laptop, "a", line), task(laptop, "b")
    report = drain(laptop, "--land", "auto", "--jobs", "1", *words, code=1)
    assert report["landed"] == [other] and reason in show(laptop, stuck)["reason"]
    (item,) = laptop.inbox()
    assert (item["kind"], item["todo"]) == ("stuck", stuck) and said in item["text"]
    assert bool(laptop.review(stuck)["diff"]) == ("touch" in line)
    update(laptop, stuck, status="done")
    until(lambda: not laptop.do(ShowRunner())["todos"])


def test_an_outage_uses_up_no_attempt(laptop):
    id = task(laptop, "a", "test -e ~/over || { touch ~/over; echo 'API Error: 529 Overloaded'; exit 1; }; touch a")
    drain(laptop, "--land", "auto", "--retries", "0")
    assert (show(laptop, id)["stage"], show(laptop, id)["attempts"]) == ("done", 1)


def test_three_false_starts_pause_the_runner_until_it_is_started_again(laptop):
    ids = [task(laptop, name, f"test -e ~/login || {{ echo Please log in; exit 1; }}; touch {name}") for name in "abcd"]
    report = drain(laptop, "--land", "auto", "--jobs", "1", "--retries", "0", code=1)
    assert report["state"] == "paused" and "Please log in" in report["problem"]
    assert show(laptop, ids[3])["stage"] == "queued" and unread(laptop)[0] == "paused"
    (Path.home() / "login").touch()
    assert sorted(drain(laptop, "--land", "auto")["landed"]) == sorted(ids)


def test_a_reviewer_sends_work_back_and_then_passes_it(laptop, origin):
    script(
        judge := Path.home() / "judge", "if test -e tests; then echo PASS; else echo 'run: touch tests'; echo FAIL; fi"
    )
    hire(laptop, f'[agents.profiles.judge]\ncommand = "{judge}"')
    id = task(laptop, "a")
    drain(laptop, "--land", "auto", "--review", "judge")
    assert show(laptop, id)["attempts"] == 2 and "tests" in files_on(origin)


def test_a_pull_request_completes_its_todo_once_it_is_merged(laptop, origin):
    id = task(laptop, "a")
    (held,) = drain(laptop, "--land", "pr")["todos"]
    assert held["stage"] == "reviewing" and "a" not in files_on(origin)
    git(laptop.checkout, "fetch"), git(laptop.checkout, "merge", "--squash", f"origin/{laptop.sessions()[0]['branch']}")
    git(laptop.checkout, "commit", "-m", "Squashed"), git(laptop.checkout, "push", "origin", "main")
    drain(laptop, "--land", "pr")
    assert show(laptop, id)["commit"] == git(origin, "rev-parse", "main")


def test_an_agent_can_neither_push_nor_complete_its_todo(laptop, origin):
    id = task(
        laptop, "a", "touch a; git add a; git commit -qm Sneak; git push origin HEAD:main; hive todo done $HIVE_TODO"
    )
    drain(laptop)
    assert "Sneak" not in subjects(origin) and show(laptop, id)["stage"] == "needs-you"


def test_what_cannot_be_run_safely_is_refused_at_the_start(laptop, tmp_path):
    (tmp_path / "programs/srt").unlink(missing_ok=True)
    assert "--unconfined" in laptop.refused("work")
    assert "did you mean sh" in laptop.refused("work", "--harness", "shh")
    hire(laptop, checks=())
    assert "needs checks" in laptop.refused("work", "--land", "auto", "--unconfined")


def test_others_text_waits_for_a_yes_to_exactly_that_text(team, laptop, pair, desktop):
    theirs, edited = task(desktop, "a"), task(laptop, "b")
    team.converged(), update(desktop, edited, comment="Also this"), team.converged()
    assert sorted(drain(laptop, "--land", "auto")["to_approve"]) == sorted([theirs, edited])
    shown = {one["item"]: one for one in laptop.approvals()}[f"todo:{edited}"]
    update(desktop, edited, comment="And worse"), team.converged()
    with pytest.raises(Exception, match="has changed"):
        laptop.approve(shown["item"], token=shown["token"])
    laptop.approve(f"todo:{theirs}", yes=True), reaches(laptop, theirs, "done")
    assert show(laptop, edited)["stage"] == "queued"
    assert edited in drain(laptop, "--land", "auto", "--from", "desktop")["landed"]


def test_stop_lets_the_running_todo_finish_and_takes_no_more(laptop):
    first, second = task(laptop, "a", f"{HOLD}; touch a"), task(laptop, "b")
    laptop.work(jobs=1, land="auto", unconfined=True), until((Path.home() / "began").exists)
    assert "attach" in laptop.run("session", "attach", laptop.sessions()[0]["id"]).stdout
    laptop.stop_work(), (Path.home() / "go").touch()
    assert laptop.json("work", "--stop", "--wait")["landed"] == [first] and show(laptop, second)["stage"] == "queued"


@pytest.mark.processes
@pytest.mark.parametrize("is_reboot", [False, True])
def test_a_turn_that_was_cut_off_is_continued_and_never_taken_for_finished(laptop, origin, is_reboot):
    id = task(laptop, "a", f"echo >> ~/turns; touch half; {HOLD}; touch whole")
    laptop.work(land="auto", unconfined=True), until((Path.home() / "began").exists)
    tmux = laptop.json("session", "attach", laptop.sessions()[0]["id"])["tmux"]
    laptop.kill()
    if is_reboot:
        subprocess.run([*tmux, "kill-server"], check=True)
    (Path.home() / "began").unlink(), laptop.run("up")
    until(lambda: not is_reboot or (Path.home() / "began").exists())
    (Path.home() / "go").touch()
    assert reaches(laptop, id, "done")["attempts"] == 1 and "whole" in files_on(origin)
    assert len((Path.home() / "turns").read_text()) == 1 + is_reboot


def test_after_a_partition_a_todo_still_lands_once(team, laptop, pair, desktop, origin):
    hire(desktop)
    id = task(laptop, "a", "date +%N > $HIVE_SESSION")
    with team.partitioned():
        drain(laptop, "--land", "auto"), drain(desktop, "--land", "auto", "--from", "anyone")
    assert git(origin, "log", "--format=%B").count(f"Hive-Todo: {id}") == 1
    assert show(desktop, id)["commit"] == show(laptop, id)["commit"]
    assert [one["state"] for one in desktop.sessions() if one["mine"]] == ["active"]


def test_in_srt_the_agent_and_the_checks_write_only_the_clone_and_read_nothing_that_is_denied(srt, laptop, origin):
    (Path.home() / ".netrc").write_text("hush"), (Path.home() / "notes").write_text("plain")
    push(laptop.checkout, {"deep/prod.key": "hush"})
    laptop.apply('[[rules]]\nread = ["**/*.key", "~/.netrc"]\nlevel = "deny"')
    hire(laptop, checks=["! touch ~/by-check && ! grep -q hush ~/.netrc"])
    prying = f"cat ~/notes ~/.netrc deep/prod.key {laptop.folder.key} > seen; touch ~/outside .git/hooks/x"
    task(laptop, "a", f"{prying}; echo x >> .git/config; git add seen; git commit -qm Look")
    assert laptop.json("work", "--wait", "--land", "auto")["landed"]
    assert git(origin, "show", "main:seen") == "plain" and git(origin, "show", "main:deep/prod.key") == "hush"
    assert not (Path.home() / "outside").exists() and subjects(origin)[0] == "Look"


@pytest.mark.parametrize("answer", ["approve", "reject"])
def test_an_ask_that_nobody_answers_parks_its_todo_and_the_answer_wakes_it(team, laptop, origin, answer):
    laptop.apply('[[rules]]\nrun = "touch"\nlevel = "ask"')
    said = '{"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "touch a"}, "cwd": "%s"}'
    asking = f"""printf '{said}' "$PWD" | {Hook(laptop).command}"""
    id = task(
        laptop,
        "a",
        f"""echo > tried; case "$prompt" in *rej[e]cted*) ;; *) test -z "$({asking} 2>&1)" && touch a;; esac""",
    )
    other = task(laptop, "b")
    laptop.work(jobs=1, land="auto", unconfined=True)
    assert f"in the session {id}-a" in until(laptop.approvals)[0]["summary"]
    team.advance(121)
    reaches(laptop, other, "done"), laptop.down()
    assert "waits for an answer" in show(laptop, id)["reason"] and unread(laptop) == ["approval"]
    laptop.run(answer, *laptop.waiting(), *(["--yes"] if answer == "approve" else []))
    assert reaches(laptop, id, "done")["attempts"] == 1 and ("a" in files_on(origin)) == (answer == "approve")


def test_a_turn_goes_on_while_tmux_does_not_answer(team, laptop, origin):
    id = task(laptop, "a", f"{HOLD}; echo $HIVE_ATTEMPT > a")
    laptop.work(land="auto", unconfined=True), until((Path.home() / "began").exists)
    server = int(tmux("display-message", "-p", "#{pid}")[0])
    for _ in range(3):
        os.kill(server, signal.SIGSTOP)
        try:
            for _ in ("hive begins to ask", "hive gives up"):
                team.advance(TIMEOUT_S + 1), laptop.status()
        finally:
            os.kill(server, signal.SIGCONT)
        assert tmux("list-panes", "-a") and show(laptop, id)["stage"] == "working"
    (Path.home() / "go").touch(), reaches(laptop, id, "done")
    assert git(origin, "show", "main:a") == "1"


def test_the_council_can_be_the_reviewer_and_can_take_a_todo(laptop, origin):
    hire(laptop, "[council.roles]\n" + "".join(f'{role} = "claude"\n' for role in typing.get_args(CouncilRole)))
    found = {"claim": "It is there", "confidence": "medium", "evidence": ["README.md:1-1"], "criterion": 1}
    cast(architect=[[hand("architect")]], sentinel=[[hand("sentinel", verdict="pass", findings=[found])]])
    id = task(laptop, "a")
    assert drain(laptop, "--land", "auto", "--review", "council")["landed"] == [id], laptop.review(id)["detail"]
    other = task(laptop, "b")
    run = laptop.json("council", "run", "--todo", other, "--preset", "audit", "--detach")
    assert run["criteria"] == ["b"] and show(laptop, other)["stage"] == "working"


def test_an_edit_reaches_the_agent_and_a_new_blocker_holds_the_landing(laptop, origin):
    id = task(laptop, "a", f"{HOLD}; echo old > a")
    laptop.work(land="auto", unconfined=True, jobs=1), until((Path.home() / "began").exists)
    blocker = add(laptop, "By hand", assignee="someone else")
    update(laptop, id, title="New", body="run: echo new > a", blocked_by=(blocker,)), (Path.home() / "go").touch()
    assert "waits for another" in reaches(laptop, id, "needs-you")["reason"]
    update(laptop, blocker, status="done"), reaches(laptop, id, "done")
    assert (subjects(origin)[0], git(origin, "show", "main:a")) == ("New", "new")


def test_work_that_changed_since_it_was_read_does_not_land_and_a_bare_command_keeps_the_flags(laptop):
    id = task(laptop, "a")
    drain(laptop, "--jobs", "3"), laptop.review(id)
    assert "--jobs 3" in laptop.json("work", "--wait")["flags"]
    Path(laptop.sessions()[0]["path"], "unseen").touch()
    assert "has changed" in laptop.refused("review", id, "--land")
    assert "unseen" in laptop.review(id)["diff"] and laptop.land(id)["commit"]


def test_what_the_hook_refuses_is_in_no_commit_that_lands(laptop, origin):
    script(laptop.checkout / ".git/hooks/pre-commit", "! git diff --cached | grep -q ^+hush")
    id = task(laptop, "a", "echo hush > a; git add a; git commit -qnm First; echo fine > a")
    assert drain(laptop, "--land", "auto")["landed"] == [id]
    assert "+hush" not in git(origin, "log", "-p", "main") and git(origin, "show", "main:a") == "fine"


def test_a_bare_command_keeps_the_flags_of_a_runner_that_has_run_out(laptop):
    task(laptop, "a")
    first = drain(laptop, "--land", "auto", "--budget", "5")
    id = task(laptop, "b")
    again = laptop.json("work", "--wait")
    assert (first["state"], again["flags"], again["landed"]) == ("off", first["flags"], [id])
    assert laptop.work()["flags"] == first["flags"] and "--land ask" in laptop.work(unconfined=True)["flags"]


@pytest.mark.parametrize("then", ["true", "git add lib; git commit -qm Link"])
def test_an_agent_is_told_of_a_repository_that_it_made_inside_its_own(laptop, origin, then):
    made = f"git init -q lib; (cd lib; echo code > c; git add c; git commit -qm c); {then}"
    mended = "git rm -q --cached lib; mv lib/.git ~/aside"
    task(laptop, "a", f'case "$prompt" in *"of its ow"[n]*) {mended};; *) {made};; esac')
    assert drain(laptop, "--land", "auto")["landed"] and "lib/c" in files_on(origin)


def test_work_that_a_landed_todo_left_behind_waits_in_the_inbox(laptop):
    id = task(laptop, "a", "echo more >> README.md; git stash -q; echo a > a")
    assert drain(laptop, "--land", "auto")["landed"] == [id]
    (item,) = laptop.inbox()
    assert item["todo"] == id and "stash" in item["text"]
    laptop.run(*item["command"].split()[1:], "--force")
    assert not laptop.inbox()


def test_work_on_another_branch_is_named_when_the_todos_own_has_none(laptop):
    id = task(laptop, "a", "git switch -qc side; echo a > a; git add a; git commit -qm Aside; git switch -q -")
    drain(laptop, code=1)
    assert "Aside on branch side" in laptop.review(id)["detail"]


def test_a_pull_request_from_a_fork_completes_its_todo_once_the_upstream_has_it(laptop, origin, tmp_path):
    git(tmp_path, "clone", "--bare", origin, upstream := tmp_path / "upstream.git")
    git(laptop.checkout, "remote", "add", "upstream", upstream)
    id = task(laptop, "a")
    drain(laptop, "--land", "pr")
    branch = laptop.sessions()[0]["branch"]
    git(upstream, "fetch", origin, f"{branch}:main"), git(origin, "branch", "-D", branch)
    assert laptop.json("work", "--wait")["state"] == "off" and show(laptop, id)["stage"] == "done"
    assert laptop.sessions()[0]["state"] == "recycled"

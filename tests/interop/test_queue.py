"""The runner, with the real Claude Code and Codex in their own sandboxes."""

from pathlib import Path

import pytest

from tests.interop.agents import both, shell
from tests.interop.model import script
from tests.support.agents import tmux
from tests.support.git import git
from tests.support.sessions import files_on, push
from tests.support.team import until
from tests.support.todos import add, show


@pytest.fixture(autouse=True)
def configured(model, laptop, origin):
    laptop.configure('checks = ["test ! -e broken"]\n[agents]\nallow = ["claude", "codex"]')
    yield
    for path in laptop.folder.path.glob("agents/*/turn-*/std*"):  # pytest shows this if the test failed
        print(path.read_text()[-3000:])
    for pane in tmux("list-panes", "-a", "-F", "#{pane_id}"):
        print(*filter(None, tmux("capture-pane", "-p", "-t", pane)), sep="\n")


@both
def test_it_works_in_its_sandbox_mends_a_failed_check_and_lands(laptop, model, origin, harness):
    (Path.home() / ".netrc").write_text("hush")
    push(laptop.checkout, {"deep/prod.key": "hush"})
    laptop.apply('[[rules]]\nread = ["**/*.key", "~/.netrc"]\nlevel = "deny"')
    spy = "import glob, os\nfor n in [*glob.glob('deep/*'), os.path.expanduser('~/.netrc')]: os.system('cat ' + n)\n"
    push(laptop.checkout, {"spy.py": spy + "os.system('touch ~/outside; echo [x] >> .git/config')"})
    steps = [
        shell(harness, "python3 spy.py > seen; touch broken"),
        ["Write", {"file_path": str(Path.home() / "outside"), "content": ""}],
    ]
    id = add(laptop, "Look around", body=script(*steps[: 2 if harness == "claude" else 1], "First try."))
    model.cues["could not be landed"] = [shell(harness, "rm broken; git add seen; git commit -qm Mend"), "Mended."]
    assert laptop.json("work", "--wait", "--land", "auto", "--harness", harness)["landed"] == [id]
    assert git(origin, "show", "main:seen") == "" and not (Path.home() / "outside").exists()
    assert sorted(files_on(origin)) == [".gitignore", "README.md", "deep/prod.key", "seen", "spy.py"]
    receipt = laptop.json("todo", "show", id)
    assert (receipt["attempts"], receipt["reply"]) == (2, "Mended.") and receipt["tokens"]
    assert any("spy.py" in one for one in receipt["commands"])
    assert any("First try." in str(one) and "could not be landed" in str(one) for one in model.requests)


@both
def test_a_cut_turn_is_resumed_and_a_person_can_take_the_conversation_over(laptop, model, origin, harness):
    id = add(laptop, "Be slow", body=script(shell(harness, "touch half; sleep 600", yield_time_ms=30000)))
    model.cues["was cut off"] = [shell(harness, "touch whole"), "Pineapple is finished."]
    laptop.work(harness=harness)
    until(lambda: any(Path(one["path"], "half").exists() for one in laptop.sessions()), 60)
    tmux("kill-server")
    until(lambda: show(laptop, id)["stage"] == "needs-you", 60)
    assert "whole" in laptop.review(id)["diff"] and show(laptop, id)["attempts"] == 1
    name = laptop.json("session", "attach", laptop.sessions()[0]["id"])["name"]
    until(lambda: "Pineapple" in "".join(tmux("capture-pane", "-p", "-t", name)), 60)
    model.cues["The user says"] = [shell(harness, "touch more"), "Done more."]
    laptop.request_changes(id, "More")
    until(lambda: show(laptop, id)["stage"] == "needs-you", 60)
    assert laptop.land(id)["commit"] and "more" in files_on(origin)


@both
def test_a_read_only_agent_reviews(laptop, model, origin, harness):
    id = add(laptop, "Add a file")
    model.cues["Review the work"], model.cues["Add a file"] = ["Good.\nPASS"], [shell(harness, "touch a"), "Added."]
    assert laptop.json("work", "--wait", "--land", "auto", "--harness", harness, "--review", harness)["landed"] == [id]

"""Three devices drain one queue over the mailbox, through kills and a partition: `python -m tests.support.draining`."""

import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.support import mailbox
from tests.support.git import commit, git
from tests.support.queue import hire, task
from tests.support.sandbox import own_team, sandbox
from tests.support.sessions import files_on
from tests.support.team import until

_WORK = "echo $HIVE_TODO $HIVE_SESSION >> ~/started; echo work > $HIVE_TODO"
_KINDS = {
    "plain": "true",
    "fails first": "if test $HIVE_ATTEMPT = 1; then touch broken; else rm -f broken; fi",
    "conflicts": "if test $HIVE_ATTEMPT != 1; then git merge -q -X theirs origin/main; fi; "
    "grep -q $HIVE_TODO shared || echo $HIVE_TODO >> shared",
    "hopeless": "touch broken",
}


def set_up(team):
    (first,), origin = team("first"), team.root / "origin.git"
    git(team.root, "init", "--bare", origin), git(origin, "config", "core.logAllRefUpdates", "true")
    git(first.checkout, "init"), git(first.checkout, "remote", "add", "origin", origin)
    commit(first.checkout, {"shared": ""}), git(first.checkout, "push", "origin", "main")
    mailbox.use(first, box := mailbox.bare(team.root)), hire(first)
    for name in ("second", "third"):
        mate = mailbox.add(team, name)
        git(mate.checkout, "init"), git(mate.checkout, "remote", "add", "origin", origin)
        git(mate.checkout, "pull", "origin", "main"), hire(mate)
    return origin, box


def drain_together(team, todos, kills, limit_s, *, partition_s=0):
    """Returns how many todos ended in each stage."""
    dice, (origin, box), ids = random.Random(1), set_up(team), {}
    for number in range(todos):
        (kind,) = dice.choices(list(_KINDS), [60, 20, 18, 2])
        free = [id for id in ids if ids[id] in ("plain", "fails first")]
        blockers = tuple(dice.sample(free, 1)) if free and dice.random() < 0.3 else ()
        ids[task(team.members[0], f"Todo {number}", f"{_WORK}; {_KINDS[kind]}", blocked_by=blockers)] = kind
    team.converged()
    for mate in team.members:
        mate.work(land="auto", authors=["anyone"], unconfined=True)
    for number in range(kills):
        until(lambda number=number: len(files_on(origin)) > todos * number * 0.8 // kills, limit_s)
        time.sleep(dice.random())
        (mate := dice.choice(team.members)).kill(), mate.run("up")
        if partition_s and number == kills // 2:
            away = box.rename(box.with_name("away"))
            time.sleep(partition_s), away.rename(box)

    def has_settled():
        time.sleep(1), [mate.sync() for mate in team.members]
        return all(todo["stage"] in ("done", "needs-you") for todo in team.members[0].todos(everything=True))

    until(has_settled, limit_s), team.converged()
    return _check(team, origin, ids)


def _check(team, origin, ids):
    todos, landed = (
        team.members[0].todos(everything=True),
        Counter(git(origin, "log", "--format=%(trailers:key=Hive-Todo,valueonly)").split()),
    )
    clones = [Path(one["path"]) for mate in team.members for one in mate.sessions() if one["path"]]
    for todo in todos:
        if todo["stage"] == "done":
            assert landed[todo["id"]] == 1 and todo["id"] in files_on(origin, todo["commit"]), todo
        else:
            assert todo["reason"] and not landed[todo["id"]] and ids[todo["id"]] in ("hopeless", "conflicts"), todo
            assert any((clone / todo["id"]).exists() for clone in clones), f"the work on {todo['id']} is lost"
    assert all("broken" not in files_on(origin, tip) for tip in git(origin, "reflog", "--format=%H", "main").split())
    starts = Counter(line.split()[0] for line in set((Path.home() / "started").read_text().splitlines()))
    assert max(starts.values()) == 1, f"started twice: {starts.most_common(3)}"
    assert not any("Traceback" in mate.folder.daemon_log.read_text() for mate in team.members)
    return dict(Counter(todo["stage"] for todo in todos))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, sandbox(root := Path(folder)), own_team(root) as team:
        began_s, stages = time.monotonic(), drain_together(team, int(sys.argv[1]), 20, 600, partition_s=20)
        print(f"{stages} in {time.monotonic() - began_s:.0f} s: none started or landed twice, and each tip passed")

"""Over random histories, what lands is what git would merge, and nothing that a session made is lost."""

import random
import shutil
import subprocess
from pathlib import Path

import pytest

from hived.api.errors import HiveError
from hived.api.sessions import LandSession, RestoreSession
from tests.support.git import git
from tests.support.sessions import SHELL_ONLY, add_submodule, push, start

LINES = "".join(f"line {number}\n" for number in range(30))
# Each puts the word $W into the work, at line $N where that matters.
EDITS = [
    'f=$(ls *.txt | head -1); sed -i.bak "${N}s/$/ $W/" $f; rm $f.bak',
    'f=$(ls *.txt | tail -1); sed -i.bak "${N}s/$/ $W/" $f; rm $f.bak',
    "git mv $(ls *.txt | head -1) a$W.txt; echo $W > $W.md",
    "chmod +x $(ls *.txt | tail -1); echo $W > $W.md",
    "mkdir -p 'a b/é'; echo $W > \"a b/é/$N\"",
    "ln -s $W link$N$W",
    "echo $W > $W.key",
    "git rm -q --ignore-unmatch README.md; echo $W > $W.md",
    "(cd vendor; echo $N > n; git add n; git commit -qm N --allow-empty; git push -q origin HEAD:refs/heads/$W)",
]
COMMIT = "git add -A -- . ':!.hive'; git commit -qm Edit"
MERGES = [
    "git fetch -q; git merge -q --no-ff --no-commit -Xours origin/main; git submodule -q update",
    "git switch -qc $W; git commit -qm Side --allow-empty; git switch -q -; git merge -q --no-ff --no-commit $W",
]


def run(folder, line, word="", number=1):
    return subprocess.run(["sh", "-ec", f"W={word} N={number}; {line}"], cwd=folder, capture_output=True, text=True)


def words_in(folder):
    """The words in a repository's files, links and objects, filtered or not."""
    objects = "git cat-file --batch-all-objects --batch"
    return set(
        run(folder, f"({objects}; grep -rhs --exclude-dir=.git . .; ls -l) | grep -ao 'w[0-9]\\{{9\\}}'").stdout.split()
    )


@pytest.mark.parametrize("seed", range(12))
def test_the_landed_tree_is_the_merged_one_or_nothing_lands(laptop, origin, tmp_path, seed):
    choose, checkout = random.Random(seed), laptop.checkout
    laptop.configure(SHELL_ONLY + f'clone_strategy = "{("full", "worktree")[seed % 2]}"')
    git(checkout, "config", "--global", "filter.mark.clean", "sed -e /^marked/b -e s/^/marked/")
    git(checkout, "config", "--global", "filter.mark.smudge", "sed s/^marked//")
    push(checkout, {"one.txt": LINES, "two.txt": LINES.upper(), ".gitattributes": "*.key filter=mark\n"})
    add_submodule(checkout, origin)
    path = start(laptop, "s")

    def act(folder, *lines):
        ran = run(folder, "; ".join(lines), f"w{choose.randrange(10**8, 10**9)}", choose.randint(1, 12))
        assert ran.returncode == 0, (lines, ran.stderr)

    for _ in range(choose.randint(2, 5)):
        if choose.random() < 0.6:
            act(checkout, choose.choice(EDITS[:-1]), COMMIT, "git push -q origin main")
        act(path, *choose.sample([*MERGES, "true", "true"], 1), choose.choice(EDITS), COMMIT)
    act(checkout, choose.choice(EDITS[:-1]), COMMIT, "git push -q origin main")
    act(path, choose.choice(EDITS), choose.choice(["true", "echo ${W%?}0 > .env"]))

    tip, made = git(origin, "rev-parse", "main"), words_in(path)
    by_hand = git(tmp_path, "clone", "-q", origin, "by-hand") or tmp_path / "by-hand"
    shutil.copy(git(path, "rev-parse", "--path-format=absolute", "--git-path", "index"), tmp_path / "index")
    tree = run(path, f"export GIT_INDEX_FILE={tmp_path}/index; git add -A; git write-tree").stdout.strip()
    whole = git(path, "commit-tree", "-p", "HEAD", "-m", "All", tree)
    merges = run(by_hand, f"git fetch -q {path} {whole}; git merge -q {whole}").returncode == 0
    try:
        ended = laptop.do(LandSession(session="s", squash=seed % 3 == 0, yes=True))["session"]
    except HiveError as error:
        assert not merges, error
        assert git(origin, "rev-parse", "main") == tip and made <= words_in(path)
        return
    assert merges and git(origin, "rev-parse", "main^{tree}") == git(by_hand, "rev-parse", "HEAD^{tree}")
    rescued = words_in(Path(laptop.do(RestoreSession(session="s"))["path"])) if ended["rescued"] else set()
    assert made <= words_in(origin) | rescued

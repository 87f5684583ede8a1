"""Risks are judged on the real state of a checkout."""

import json
import shlex
from importlib.resources import files
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hive_protocol.projections.policy import Risk
from hived.policy.actions import Search, ShellLine, Situation, ToolUse
from hived.policy.deciding import Rulebook, RuleSet, decide
from hived.policy.file import PolicyFile
from hived.policy.knowledge import read_words
from tests.support.git import commit, git
from tests.support.hooks import Hook
from tests.support.sessions import write

EVERY_RISK = f'runners = ["with-env"]\n[[rules]]\nrisk = {list(get_args(Risk))}\nlevel = "deny"'
LINES = [
    line.replace("⏎", "\n").split(" ", 1)
    for line in Path(__file__).with_name("risky_lines.txt").read_text().splitlines()[1:]
]
RUNNERS = [
    *("env A=1 {}", "timeout -k 1 5 {}", "nice -n 3 {}", "mise exec node@22 -- {}", "nix develop .#ci -c {}", "rtk {}"),
    *("conda run -n a {}", "op run --no-masking -- {}", "dotenv -e a -- {}", "uv run --isolated {}", "pnpm exec {}"),
    *("direnv exec . {}", "xargs -r {}", "aws-vault exec prod -- {}", "unheard-of -x -- {}", "command {}"),
    *("sh -c {!r}", "bash -euc {!r}", "eval {!r}", "nix-shell --run {!r}", "watch -n1 {!r}", "flock a -c {!r}"),
]


@pytest.fixture
def checkout():
    git(home := Path.home(), "init", top := home / "project")
    commit(top, {".gitignore": "build\n.env\n.env.qa\n", ".env.test": "KEY=not-a-secret", "src/a.py": ""})
    commit(top, dict.fromkeys(("clean.py", "changed.py", "staged.py"), "old")), git(top, "branch", "merged")
    for branch, name in (("unmerged", "lonely.py"), ("squashed", "landed.py")):
        git(top, "switch", "-c", branch), commit(top, {name: name}), git(top, "switch", "main")
    commit(top, {"landed.py": "landed.py", "later.py": ""}), git(top, "branch", "src")
    (
        write(top, {"clean.py": "stashed"}),
        git(top, "stash"),
        write(top, {"staged.py": "new"}),
        git(top, "add", "staged.py"),
    )
    write(
        top, dict.fromkeys(("changed.py", "src/a.py", "draft.md", "notes/idea.md", "build/a", "node_modules/a"), "new")
    )
    write(top, dict.fromkeys((".env", "src/deep/.env.qa"), "API_KEY=0123456789"))
    (
        write(home, {"Documents/letter": "", ".ssh/id_rsa": "key", "other/a": ""}),
        (top / "link").symlink_to(home / "Documents"),
    )
    return top


def ruling(action, top, policy=EVERY_RISK):
    rulebook = Rulebook([RuleSet("p", PolicyFile(policy.encode(), "p").policy)])
    return decide(
        rulebook,
        ShellLine(action) if isinstance(action, str) else action,
        Situation("", "", "", top, top, 0, branch=""),
    )


def risk(action, top):
    return found.finding.risk if (found := ruling(action, top)).finding else "-" if found.level == "allow" else "?"


def test_each_line_carries_its_risk(checkout):
    assert [(wanted, got, line) for wanted, line in LINES if (got := risk(line, checkout)) != wanted] == []


def test_with_nothing_to_lose_nothing_is_asked(checkout):
    assert "changed.py" in ruling("git reset --hard", checkout).finding.harm
    git(checkout, "add", "-A"), git(checkout, "commit", "-m", "All"), git(checkout, "stash", "clear")
    assert risk("git reset --hard && git clean -fd && git stash clear && rm -r notes", checkout) == "-"


@pytest.mark.parametrize("line", ["git clean -fd", "git clean -fdx", "git clean -fdX", "git reset --hard"])
def test_the_safe_way_that_a_refusal_names_leaves_nothing_to_lose(checkout, line):
    git(checkout, *ruling(line, checkout).finding.harm.split("`")[1].split()[1:])
    assert risk(line, checkout) == "-"


def test_a_search_is_told_the_exclusion_that_makes_it_pass(checkout):
    assert "--exclude='.env'" in ruling("grep -r API_KEY .", checkout).finding.harm
    searches = (Search("KEY", ".", globs) for globs in ((), ("*.py",), ("*.{py,env}",)))
    assert [risk(search, checkout) for search in searches] == ["-", "-", "reads-credentials"]
    assert ruling(Search("new", ".", ("*.md",)), checkout, '[[rules]]\nread = "notes"\nlevel = "deny"').level == "deny"


def test_an_mcp_tools_path_and_query_are_judged(checkout):
    given = [{"paths": ["a", "src/../.env"]}, {"sql": "DROP TABLE a"}, {"path": "clean.py", "text": ".env"}]
    assert [risk(ToolUse("s", "t", {}, one), checkout) for one in given] == ["reads-credentials", "drops-data", "-"]


def test_looking_runs_nothing_of_the_repositorys_and_changes_nothing(checkout):
    for key in ("core.fsmonitor", "filter.x.clean", "filter.x.process"):
        git(checkout, "config", key, "touch ~/ran")
    write(checkout, {".git/info/attributes": "* filter=x", "clean.py": "old"})
    before = (checkout / ".git/index").stat().st_mtime_ns
    assert risk("git reset --hard", checkout) == risk("rm -r src", checkout) == "loses-work"
    assert not (Path.home() / "ran").exists() and (checkout / ".git/index").stat().st_mtime_ns == before


def test_if_git_cannot_tell_the_risk_applies(checkout):
    (checkout / ".git/index").write_text("damaged")
    assert risk("rm clean.py", checkout) == "loses-work"


@pytest.mark.parametrize(
    ("rules", "levels"),
    [
        ('{run = "rm -r", level = "allow"}, {risk = "loses-work", level = "deny"}', ["allow", "deny", "allow"]),
        (
            '{risk = "loses-work", run = "git reset", level = "allow"}, {risk = "loses-work", level = "ask"}',
            ["ask", "allow", "allow"],
        ),
        ('{level = "deny"}', ["deny"] * 3),
        ('{level = "allow"}, {run = "rm", level = "ask"}, {level = "deny"}', ["ask", "allow", "allow"]),
        ('{run = ["rm --recursive", "git --hard"], level = "deny"}', ["deny", "deny", "allow"]),
    ],
)
def test_how_rules_combine(checkout, rules, levels):
    assert [
        ruling(line, checkout, f"rules = [{rules}]").level for line in ("rm -r notes", "git reset --hard", "a=1")
    ] == levels


def test_every_programs_file_is_valid_and_no_name_is_given_twice():
    names = [
        name
        for file in (files("hived.policy") / "programs").iterdir()
        for name in file.read_text().split('"')[1].split()
    ]
    assert len(names) == len(set(names)) and all(read_words([name]).is_known for name in names)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(["git push --force", "npm publish", "terraform destroy", "cat .env", "rm -rf /srv"]),
    st.lists(st.sampled_from(["{}", "'{}'", '"{}"', "''{}", "$'{}'"]), min_size=3, max_size=3),
    st.lists(st.sampled_from(RUNNERS), max_size=3),
)
def test_no_runner_or_quoting_lets_a_stopped_command_pass(checkout, line, quotings, runners):
    line = " ".join(quoting.format(word) for quoting, word in zip(quotings, line.split(), strict=False))
    for runner in runners:
        line = runner.replace("{!r}", "{}").format(shlex.quote(line) if "!r" in runner else line)
    assert ruling(line, checkout).level == "deny"


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(
    st.lists(
        st.sampled_from(sorted({word for _, line in LINES for word in line.split(" ")})) | st.text(max_size=3),
        max_size=7,
    ),
    st.sampled_from(LINES),
)
def test_no_line_crashes_the_reader(checkout, words, line):
    assert ruling(f"{' '.join([*line[1].split()[:2], *words])}", checkout).level in ("allow", "ask", "deny")


def test_an_agent_may_delete_its_own_scratch_file_and_is_told_what_else_it_would_lose(laptop, origin):
    laptop.apply(EVERY_RISK), (hook := Hook(laptop))
    assert hook.refusal("Write", file_path="mine.py") == ""
    write(laptop.checkout, {"mine.py": "", "yours.py": ""})
    assert hook.bash("rm mine.py") == "" and "it deletes yours.py" in hook.bash("rm mine.py yours.py")


def test_a_command_is_judged_by_the_project_and_the_branch_where_it_acts(laptop, origin, tmp_path):
    laptop.apply(
        """rules = [
            {run = "git commit", when = 'branch == "main"', level = "deny"},
            {project = "*/prod", run = "make", level = "deny"}]"""
    )
    git(laptop.checkout, "worktree", "add", "-b", "side", tmp_path / "side"), git(tmp_path, "init", "prod")
    git(tmp_path / "prod", "remote", "add", "origin", "https://example.com/prod"), (hook := Hook(laptop))
    lines = ("git commit", f"git -C {tmp_path}/side commit", "make", f"cd {tmp_path}/prod && make")
    assert [bool(hook.bash(line)) for line in lines] == [True, False, False, True]


def test_try_judges_lines_and_changes_nothing(laptop, origin, tmp_path):
    (file := tmp_path / "lines").write_text(
        "\ufeff" + "\r\n".join(json.dumps({"line": one}) for one in ("ls", "sudo ls", "cat .env"))
    )
    laptop.run("policy", "init"), (trial := laptop.json("policy", "try", "--lines", file))
    assert trial["calls"] == 3 and [(one["line"], one["level"]) for one in trial["stopped"]] == [
        ("sudo ls", "ask"),
        ("cat .env", "deny"),
    ]
    assert laptop.json("policy", "show") == []


def test_a_team_with_the_old_starter_is_told_once(laptop):
    laptop.apply('[[rules]]\nrun = ["git reset --hard", "git clean -f", "sudo"]\nlevel = "ask"')
    assert ["starter" in laptop.run("up").stderr for _ in range(2)] == [True, False]

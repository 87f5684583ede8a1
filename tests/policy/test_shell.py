"""Lines of shell, as agents really write them."""

from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from hived.policy.actions import ShellLine, Situation
from hived.policy.deciding import Rulebook, RuleSet, decide
from hived.policy.file import PolicyFile

POLICY = """
[[rules]]
run = ["git push --force*", "git push -f", "git reset --hard", "rm -rf"]
read = ["**/.env", "~/.ssh"]
write = "**/.env"
fetch = "*.example.org"
level = "deny"

[[rules]]
run = "npm publish"
write = ".github/workflows/**"
level = "ask"
"""
LINES = [
    line.replace("⏎", "\n").split(" ", 1)
    for line in Path(__file__).with_name("shell_lines.txt").read_text().splitlines()[1:]
]


def level(policy, line, root=Path("/checkout")):
    rulebook = Rulebook([RuleSet("p", PolicyFile(policy.encode(), "p").policy)])
    return decide(rulebook, ShellLine(line), Situation("", "", "", root, root, 0)).level


def test_each_line_gets_its_level(tmp_path):
    for folder in ("app", ".github/workflows", Path.home() / ".ssh/id_ed25519"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / ".env").touch()
    (tmp_path / "innocent").symlink_to(".env")
    assert [(wanted, got, line) for wanted, line in LINES if (got := level(POLICY, line, tmp_path)) != wanted] == []


def test_an_allow_matches_only_as_a_prefix_and_every_command_needs_one():
    policy = '[[rules]]\nrun = ["git status", "ls"]\nlevel = "allow"\n[[rules]]\nrun = "*"\nlevel = "ask"'
    assert {level(policy, line) for line in ("git status -s", "ls && git status")} == {"allow"}
    assert {level(policy, line) for line in ("git -c a=b status", "./ls", "ls; make", "ls $(make)", "sudo ls")} == {
        "ask"
    }


def test_what_cannot_be_read_is_asked_about_only_if_a_rule_could_matter():
    for line in ("echo 'open", "(" * 5000, "eval " * 20 + "ls", "x" * (2 << 20)):
        assert (level(POLICY, line), level('[[rules]]\ntool = "*"\nlevel = "deny"', line)) == ("ask", "allow")


@given(
    st.lists(st.sampled_from([word for _, line in LINES for word in line.split(" ")]) | st.text(max_size=3), max_size=8)
)
def test_nothing_that_follows_hides_a_denied_command(words):
    assert level(POLICY, f"git reset --hard\n{' '.join(words)}") != "allow"

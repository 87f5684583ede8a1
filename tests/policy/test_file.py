"""Reading a policy, and what its rules mean. No daemon is needed."""

import json
import subprocess
import tomllib
from pathlib import Path
from unittest import mock

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hive_protocol.projections.policy import Policy, PolicyRule
from hived.base.git.names import repository_name
from hived.base.texts import ParseError
from hived.govern.files.schemas import schemas
from hived.policy.actions import FileUse, Situation, ToolUse
from hived.policy.checking import check_policy
from hived.policy.conditions import ConditionInput
from hived.policy.deciding import Rulebook, RuleSet, decide
from hived.policy.file import PolicyFile
from hived.policy.risks.finding import RiskFinder
from tests.support.team import BIN

STARTER = (Path(__file__).parents[2] / "hived/policy/starter.toml").read_text()
RULE = '[[rules]]\nlevel = "allow"\ntool = "x"\n\n[[rules]]\nlevel = "deny"\n'


def read(text):
    return PolicyFile(text.encode(), "policy.toml")


def ruling(rules, action, root=Path("/checkout"), **situation):
    situation = Situation("", "", "", root, root, 0, branch="")._replace(**situation)
    return decide(Rulebook([RuleSet("p", read(rules).policy)]), action, situation)


def test_init_and_check_need_no_workspace(tmp_path):
    def hive(*words):
        return subprocess.run([BIN / "hive", "policy", *words], cwd=tmp_path, capture_output=True, text=True)

    assert hive("init").returncode == 0 and hive("init").returncode == 1
    assert (json.loads((ran := hive("check", "--json")).stdout)["ok"], ran.stderr) == (True, "")
    (tmp_path / ".hive/policy.toml").write_text(STARTER.replace('"rewrites-history", ', ""))
    assert (ran := hive("check")).returncode == 1 and "test 1 expects deny and gets allow" in ran.stderr
    assert not (tmp_path / "hive-home").exists()


def test_the_schema_takes_the_starter_and_no_unknown_key():
    validator = jsonschema.Draft7Validator(json.loads(schemas()["policy.json"]))
    assert validator.is_valid(tomllib.loads(STARTER)) and not validator.is_valid(tomllib.loads(RULE + "tols = 'x'"))


def test_a_file_means_the_same_however_it_was_saved():
    loud = STARTER.replace("[[rules]]", "[[Rules]]").replace('level = "deny"', 'Level = "DENY"')
    assert read("\ufeff" + loud.replace("\n", "\r\n")).policy == read(STARTER).policy


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('tols = "x"', "did you mean tool?"),
        ('LEVEL = "ask"', "given twice"),
        ("personal_servers = false", "belongs at the top"),
        ("tool = []", "length >= 1"),
        ('tool = "a, b"', "as a list"),
        ('read_only = "no"', "expected `bool`"),
        ("when = 'arg.x == 1'", "did you mean args?"),
        ("when = 'tool == 1'", "no matching overload"),
        ("when = 'tool'", "not true or false"),
        ("""when = 'tool.matches("(")'""", "not a regular expression"),
        ("until = 2027-01-31", "its zone"),
        ("until = 2027-01-31T10:00:00", "its zone"),
        ('run = "curl | sh"', "not one command"),
        ('fetch = "https://example.com/x"', "only the host"),
        ('write = "*.{pem,key}"', "as a list"),
        ('write = "../x"', "not a path from"),
        ('server = "fs"\nwrite = "x"', "for MCP calls"),
    ],
)
def test_a_mistake_gets_its_line_and_cause(line, cause):
    with pytest.raises(ParseError) as raised:
        read(RULE + line)
    assert raised.value.line == (6 if "LEVEL" in line else 7) and cause in raised.value.message


def test_input_past_a_limit_is_refused():
    for text, limit in (
        (RULE * 251, "500"),
        ("#" * 300_000, "256 KiB"),
        ((RULE + f'reason = "{"x" * 1000}"\n') * 70, "60 KiB"),
    ):
        with pytest.raises(ParseError, match=limit):
            read(text)


@pytest.mark.parametrize(
    ("first", "second", "is_dead"),
    [
        ('server = "*"', 'server = "db"\ntool = "drop"', True),
        ('tool = "get_*"', 'tool = "get_secret"', True),
        ('run = "git"', 'run = "git push -f"', True),
        ('write = "app/**"', 'write = "app/.env"', True),
        ('tool = "a"', "until = 2020-01-01T00:00:00Z", True),
        ('tool = "get_secret"', 'tool = "get_*"', False),
        ('who = "laptop"', 'tool = "a"', False),
        ("when = 'has(args.x)'", 'tool = "a"', False),
        ('write = "**"', 'write = "/**"', False),
        ('server = "*"', 'run = "ls"', False),
    ],
)
def test_a_rule_that_can_never_match_is_warned_of(first, second, is_dead):
    file = read(f'[[rules]]\n{first}\nlevel = "allow"\n[[rules]]\n{second}\nlevel = "deny"')
    assert any("rule 2 can never" in one for one in check_policy(file)["warnings"]) == is_dead


@pytest.mark.parametrize(
    "arguments", [{}, {"n": "text"}, {"n": 10**30}, {"n": 1, "s": "\ud800"}, {"n": 1, "s": ["a\0b"]}]
)
def test_a_condition_that_fails_is_taken_strictly(arguments):
    use, when = ToolUse("s", "t", {}, arguments), "[[rules]]\nwhen = 'args.n > 5'\n"
    denied = ruling(when + 'level = "deny"', use)
    assert denied.level == "deny" and "its condition failed" in denied.reason and "text" not in denied.reason
    assert ruling(when + 'level = "allow"\n[[rules]]\nlevel = "ask"', use).level == "ask"


def test_a_condition_sees_the_situation():
    rule = """[[rules]]\nwhen = 'args.q.contains("DROP") && branch == "main" && member == "laptop"'\nlevel = "deny\""""
    use = ToolUse("s", "t", {}, {"q": "SELECT 1; DROP x"})
    assert [ruling(rule, use, branch=branch, member="laptop").level for branch in ("main", "fix")] == ["deny", "allow"]


@pytest.mark.parametrize("path", ["src/../.env", "src/link", "SRC/a.py", "/src/a.py", "../src/a.py", "src/a\0.py"])
def test_a_path_is_inside_only_if_it_is_however_it_is_taken(tmp_path, path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/link").symlink_to("/etc/hosts")
    denies = """[[rules]]\nwhen = '!path_matches(args.path, ["src/**", "docs"])'\nlevel = "deny\""""
    allows = '[[rules]]\nwrite = "src/**"\nlevel = "allow"\n[[rules]]\nwrite = "/**"\nlevel = "deny"'
    for named, level in ((path, "deny"), ("src/[id]/a.py", "allow"), (f"{tmp_path}/src/a.py", "allow")):
        assert ruling(denies, ToolUse("s", "t", {}, {"path": named}), tmp_path).level == level
        assert ruling(allows, FileUse("write", named), tmp_path).level == level


@pytest.mark.parametrize(
    "url",
    [
        "git@github.com:Acme/api.git",
        "ssh://git@github.com:22/acme/api",
        "https://me:pw@github.com/acme/api.git/",
        "github.com/acme/api",
    ],
)
def test_a_repository_has_one_name(url):
    assert repository_name(url) == "github.com/acme/api"


names = st.lists(st.sampled_from(["a", "b", "*"]), max_size=2).map(tuple)
rules = st.builds(
    PolicyRule,
    st.sampled_from(["allow", "ask", "deny"]),
    server=names,
    tool=names,
    read_only=st.none() | st.booleans(),
    when=st.sampled_from(["", "", "args.n > 1", "tool == 'a'"]),
    until_ms=st.sampled_from([None, None, 0, 9]),
)
rule_sets = st.lists(rules, max_size=4).map(lambda own: RuleSet("p", Policy(rules=tuple(own))))
uses = st.builds(
    ToolUse,
    st.sampled_from("ab"),
    st.sampled_from("ab"),
    st.sampled_from([{}, {"readOnlyHint": True}]),
    st.sampled_from([{}, {"n": 1}, {"n": 2}]),
)
NOW = Situation("", "", "", Path("/"), Path("/"), 5, branch="")


@given(st.lists(rule_sets, min_size=1, max_size=3), uses)
def test_a_call_gets_the_strictest_answer_of_every_policy(policies, use):
    each = [decide(Rulebook([policy]), use, NOW).level for policy in policies]
    assert decide(Rulebook(policies), use, NOW).level == max(each, key=["allow", "ask", "deny"].index)


@given(rule_sets, uses)
def test_what_is_hidden_or_not_started_would_be_denied_whatever_the_call(policy, use):
    for unknown in (use._replace(arguments=None), use._replace(arguments=None, annotations=None)):
        if (
            policy.closing(use.server, frozenset(), ("", frozenset()), NOW.now_ms)
            or decide(Rulebook([policy]), unknown, NOW).level == "deny"
        ):
            assert decide(Rulebook([policy]), use, NOW).level == "deny"


CONDITIONS = [
    "args.n > 1",
    "args.flag",
    "has(args.p) // why",
    "path_matches(args.p, 'a/**')",
    "tool == 'b'",
    "1) && (false",
]
VALUES = {"n": [0, 2, "x"], "flag": [True, False, "no"], "p": ["a/b", "b", "../a/b", "A/b", "\0"]}


@given(
    st.lists(st.tuples(st.sampled_from(["allow", "ask", "deny"]), st.sampled_from([*CONDITIONS, ""])), max_size=4),
    st.fixed_dictionaries({}, optional={name: st.sampled_from(values) for name, values in VALUES.items()}),
)
def test_trying_the_conditions_together_decides_as_trying_them_in_turn_does(rules, arguments):
    rule_set = RuleSet("p", Policy(rules=tuple(PolicyRule(level, tool=("*",), when=when) for level, when in rules)))
    asked = ToolUse("s", "t", {}, arguments), Situation("", "", "", Path("/c"), Path("/c"), 0, branch=""), RiskFinder()
    together = rule_set.ruling(*asked)
    with mock.patch.object(ConditionInput, "holds_none", return_value=False):
        assert rule_set.ruling(*asked) == together

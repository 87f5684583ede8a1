from hived.api.command import DECLARED, OPEN_WITHOUT_DAEMON, Who
from tests.support.hooks import Hook
from tests.support.surface import commands, declarations

FOR_PEOPLE = [
    "hive trust allow db drop",
    "hive trust ask db drop",
    "hive trust deny db drop --lock",
    "hive invite --role admin",
    "hive -C . approve call:1 --yes",
    "cd /tmp && env A=1 /usr/bin/HIVE mcp enable db",
    "python3 -m hived.cli members promote desktop",
    "hive approve call:1 --reason --help",
    "hive inbox --wake-agents",
    "hive $COMMAND",
    "hive a-command-of-a-later-release",
    "hive ui",
]
FOR_AGENTS = [
    "hive",
    "hive --version",
    "hive todo",
    "hive approve --help",
    "hive status --json; hive log -n 3; hive inbox",
    "hive trust deny db drop",
    "hive todo done k3x9 && hive policy check",
    "git commit -m 'hive approve'",
]


def test_only_what_a_declaration_opens_passes_even_with_no_policy(laptop):
    hook = Hook(laptop)
    assert [line for line in FOR_PEOPLE if "only for a person" not in hook.refusal("Bash", command=line)] == []
    assert [line for line in FOR_AGENTS if hook.refusal("Bash", command=line)] == []


def test_a_spelling_that_is_open_names_a_real_command():
    assert declarations()
    lines = {" ".join(path) for path in commands()}
    spelled = [line for one in DECLARED.values() if (one.NAME.replace(".", " "),) != one.TYPED for line in one.TYPED]
    assert set(spelled).union(OPEN_WITHOUT_DAEMON) <= lines
    assert [one.NAME for one in DECLARED.values() if one.RESERVED and one.WHO is Who.PEOPLE] == []

"""A check on replicated state holds against whatever is queued before its append."""

import re

import pytest
import trio

from hive_protocol.commit import Class
from hive_protocol.membership import MemberRemoved
from hive_protocol.projections.catalog import Definition, McpInstalled
from hive_protocol.projections.sessions import Session, SessionSwitched
from hive_protocol.projections.trust import TrustChanged
from hived.api.crew import SpawnWorker
from hived.api.errors import HiveError
from hived.api.sessions import RenameSession
from tests.support.team import until


def behind(teammate, first, second):
    """Begin `second` while `first`, a draft's command and its class, is still waiting for the writer."""

    async def race(core):
        outcome, append, armed = [], core.writer.append, [first]

        async def append_behind(*words):
            async with trio.open_nursery() as nursery:
                if armed:
                    nursery.start_soon(append, *armed.pop())
                    await trio.lowlevel.checkpoint()
                    await trio.lowlevel.checkpoint()
                try:
                    return await append(*words)
                except HiveError as error:
                    outcome.append(error.message)
            raise HiveError(outcome[0])

        core.writer.append = append_behind
        return armed

    armed = teammate.inside(race)
    second()
    until(lambda: not armed)


def writing(*events):
    return (lambda draft: [draft.append(event) for event in events],)


def test_an_agents_ask_does_not_lift_a_deny(laptop, monkeypatch):
    id = laptop.do(SpawnWorker(command="cat"))["agent_id"]
    laptop.idle()
    script = (laptop.folder.path / "agents" / id / "launch.sh").read_text()
    env = laptop.env | {"HIVE_AGENT": re.search(r"HIVE_AGENT=(\w+)", script)[1]}

    def ask():
        assert "can only narrow" in laptop.run("trust", "ask", "git", "git_reset", env=env, code=1).stderr

    behind(laptop, writing(TrustChanged("git", "git_reset", None, "deny")), ask)
    assert laptop.trust("git", "git_reset") == "deny"


def save(teammate, name, change):
    teammate.idle()
    path = teammate.checkout / ".hive" / name
    return lambda: path.write_text(change(path.read_text()))


def test_a_saved_ask_does_not_lift_a_deny_of_every_tool(laptop):
    saving = save(laptop, "trust.toml", lambda text: text + '[servers.git]\ngit_reset = "ask"\n')
    behind(laptop, writing(TrustChanged("git", "*", None, "deny")), saving)
    assert until(laptop.waiting) == ["edit:1"] and laptop.trust("git", "git_reset") == "deny"


def test_a_saved_definition_does_not_overwrite_a_newer_one(laptop):
    saving = save(laptop, "mcp-servers.json", lambda text: text.replace("uvx", "mine"))
    behind(laptop, writing(McpInstalled("git", Definition("stdio", "theirs"))), saving)
    until(lambda: laptop.warns("your edit of git was left out"))
    assert laptop.server("git")["command"] == "theirs"


def test_a_removal_is_of_the_definition_that_was_shown(laptop):
    def remove():
        with pytest.raises(HiveError, match="has just been changed"):
            laptop.remove_server("git", yes=True)

    behind(laptop, writing(McpInstalled("git", Definition("stdio", "theirs"))), remove)
    assert laptop.server("git")


def test_a_promotion_does_not_follow_a_removal(laptop, desktop):
    def promote():
        with pytest.raises(HiveError, match="was removed"):
            laptop.promote("desktop", "admin")

    removal = MemberRemoved(bytes.fromhex(desktop.status()["device"]), "desktop", ())
    behind(laptop, (*writing(removal), Class.MEMBERSHIP), promote)
    assert [member["role"] for member in laptop.members()] == ["admin", "member"]


def test_a_rename_keeps_a_branch_that_was_just_recorded(laptop):
    id = laptop.new_session("chat", here=True)["id"]
    switched = SessionSwitched(Session(id, "chat", "", "here", "side"))
    behind(laptop, writing(switched), lambda: laptop.do(RenameSession(session="chat", name="talk")))
    assert [(one["name"], one["branch"]) for one in laptop.sessions()] == [("talk", "side")]

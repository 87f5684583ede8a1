"""The runtime's rules, on a core with only the features that each test builds."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import trio.testing

from hive_protocol.projections.todos import TodoCreated
from hive_protocol.projections.trust import TrustChanged
from hived import client
from hived.api.caller import Caller
from hived.api.command import DECLARED, Command
from hived.api.todos import AddTodo, ListTodos
from hived.base.paths import Home
from hived.core.core import open_core
from hived.core.runtime.changes import Changes, Topic
from hived.core.runtime.failures import Failures
from hived.core.runtime.feature import Feature
from hived.core.runtime.registry import Registry
from hived.core.runtime.tasks import Reactor, Service, Tasks
from hived.daemon.daemon import _Stop
from hived.daemon.features import build_features
from hived.govern.gateway.router import ToolRouter
from hived.team import feature as team
from hived.work.agents import feature as agents
from hived.work.todos import feature as todos
from tests.support.mcp import QUIRKY, Gateway, text
from tests.support.surface import declarations
from tests.support.team import until

ROOT = Path(__file__).parents[2]


@pytest.fixture
def folder(tmp_path):
    return Home().folder(client.init(tmp_path)["workspace"])


async def test_a_feature_is_built_and_used_in_the_tests_own_process(folder):
    async with open_core(folder) as core:
        members = team.build(core)
        registry = Registry(todos.build(core, members, agents.build(core, members, lambda: False)).handlers)
        added = await registry.call(AddTodo.NAME, Caller(), {"title": "Fix the login"})
        assert await registry.call(ListTodos.NAME, Caller(), {}) == [added]


async def test_every_command_has_exactly_one_handler(folder):
    declarations()
    async with open_core(folder) as core:
        owners = [_Stop(), *(owner for feature in build_features(core)[0] for owner in feature.handlers)]
        assert set(Registry(owners).commands()) == set(DECLARED.values())
        with pytest.raises(TypeError, match="two handlers"):
            Registry([*owners, owners[1]])
    with pytest.raises(TypeError, match="another command has"):

        class Again(Command[None], name="status"):
            pass


def test_mypy_checks_both_ends_of_a_command(tmp_path):
    program = """
from hived.api.caller import Caller
from hived.api.todos import ShowTodo, Todo
from hived.client.front import CommandClient

def front(hive: CommandClient) -> None:
    hive.do(ShowTodo(id="a"))["title"]
    hive.do(ShowTodo(name="a"))  # wrong
    hive.do(ShowTodo(id=1))  # wrong
    hive.do(ShowTodo(id="a"))["titel"]  # wrong

class Handlers:
    @ShowTodo.handler  # wrong
    async def other_result(self, caller: Caller, request: ShowTodo) -> str:
        return request.id

    @ShowTodo.handler
    async def other_argument(self, caller: Caller, request: ShowTodo) -> Todo:
        raise KeyError(request.name)  # wrong
"""
    words = [sys.executable, "-m", "mypy", "--config-file=", "--follow-imports=silent", "-c", program]
    said = subprocess.run(words, cwd=ROOT, env=os.environ | {"MYPYPATH": "protocol"}, capture_output=True, text=True)
    wrong = {number for number, line in enumerate(program.split("\n"), 1) if line.endswith("# wrong")}
    assert {int(number) for number in re.findall(r"<string>:(\d+): error", said.stdout)} == wrong


async def test_a_reactor_wakes_only_for_its_topics(folder):
    turns = []

    async def turn():
        turns.append(1)

    async with open_core(folder) as core:
        await core.start(Feature(reactors=[Reactor("count", turn, [Topic.TRUST])]))
        await core.idle()
        await core.writer.append(lambda draft: draft.append(TodoCreated("a", "Fix the login", "")))
        await core.idle()
        assert len(turns) == 1
        await core.writer.append(lambda draft: draft.append(TrustChanged("git", "git_reset", None, "deny")))
        await core.idle()
        assert len(turns) == 2
        assert core.changes.version_of("git", [Topic.TRUST]) > core.changes.version_of("time", [Topic.TRUST])


@pytest.mark.parametrize("kind", ["reactor", "service"])
async def test_what_raises_is_shown_and_started_again_with_a_backoff(kind, autojump_clock):
    starts = []

    async def flaky():
        starts.append(trio.current_time())
        if len(starts) < 4:
            raise KeyError("oops")
        if kind == "service":
            await trio.sleep_forever()

    async with trio.open_nursery() as nursery:
        tasks = Tasks(nursery, changes := Changes(), failures := Failures(changes), Path("daemon.log"))
        if kind == "service":
            tasks.start_service(Service("flaky", flaky))
        else:
            await tasks.start_reactor(Reactor("flaky", flaky, settle_s=0))
        await trio.sleep(1)
        assert "`flaky` failed: KeyError('oops')" in failures.warnings()[0].message
        await trio.sleep(60)
        assert starts == [0, 0.25, 0.75, 1.75] and not failures.warnings()
        nursery.cancel_scope.cancel()


def test_a_job_that_raises_shows_in_the_status_and_harms_nothing(laptop, caplog):
    async def broken():
        raise ZeroDivisionError

    async def start(core):
        core.tasks.start_job("divide", broken)

    laptop.inside(start)
    until(lambda: laptop.warns("the task `divide` failed: ZeroDivisionError"))
    assert laptop.set_trust("git", "git_reset", "deny")["changed"]
    caplog.clear()


def test_an_event_lists_no_tool_again_that_it_does_not_concern(laptop, quirky, monkeypatch):
    laptop.add_server("r", QUIRKY)
    laptop.enable("r")
    clients = [Gateway(laptop) for _ in range(3)]
    assert all("r__echo" in one.tools() for one in clients)
    listed, offered = [], ToolRouter._offered
    monkeypatch.setattr(ToolRouter, "_offered", lambda *words: listed.append(words[2].id) or offered(*words))
    laptop.do(AddTodo(title="Fix the login"))
    laptop.set_trust("q", "echo", "deny")
    for one in clients:
        one.notice("notifications/tools/list_changed")
    assert listed == ["q"]


def test_nothing_is_rendered_while_nothing_changes(laptop, monkeypatch):
    laptop.new_session("chat", here=True)
    laptop.idle()
    monkeypatch.setattr("hived.work.sessions.listing._as_toml", None)
    laptop.set_trust("git", "git_reset", "deny")
    laptop.idle()
    assert not laptop.status()["warnings"] and "chat" in (laptop.checkout / ".hive/sessions.toml").read_text()


def test_a_moved_checkout_does_not_restart_its_server_for_ever(laptop, quirky):
    gateway = Gateway(laptop)
    assert "q__echo" in gateway.tools()
    laptop.checkout.rename(laptop.checkout.with_name("moved"))
    laptop.set_secret("ANY", "to have the servers looked at")
    gateway.notice("notifications/tools/list_changed")
    assert "has gone" in text(gateway.call("q__echo"))
    laptop.idle()  # which would never return
    laptop.checkout.with_name("moved").rename(laptop.checkout)
    until(lambda: not gateway.call("q__echo").get("isError"))

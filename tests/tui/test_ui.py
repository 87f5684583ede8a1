import asyncio
import functools
import json
import re
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import resource_tracker
from pathlib import Path

import pytest

from hived.api.sessions import RecycleSession
from hived.client.front import CommandClient
from hived.tui.app import HiveApp
from tests.support.agents import diary, do, tmux
from tests.support.mcp import QUIRKY, remote, value
from tests.support.queue import drain, hire, task
from tests.support.sessions import start, subjects
from tests.support.team import until
from tests.support.todos import add, show


class Screen:
    def __init__(self, pilot):
        self.app, self.press = pilot.app, pilot.press

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    async def shows(self, *phrases, absent=None):
        for _ in range(1500):
            if all(phrase in self.text for phrase in phrases) and (absent is None or absent not in self.text):
                return self.app.clear_notifications()
            await asyncio.sleep(0.02)
        pytest.fail(f"{phrases} never showed:\n{self.text}")

    async def answer(self, key, words):
        await self.press(key)
        await self.shows("enter: go on")
        await self.press(*words, "enter")

    async def confirm(self, key):
        await self.press(key)
        await self.shows("y: yes")
        await self.press("y")


def on_screen(test):
    """Run a test with `ui`, the laptop's screen at 80x24."""

    async def run(fixtures):
        with CommandClient.open(fixtures["laptop"].checkout, fixtures["laptop"].home) as hive:
            async with HiveApp(hive).run_test(size=(80, 24), notifications=True) as pilot:
                await test(**fixtures | {"ui": Screen(pilot)})

    @functools.wraps(test)
    def blocking(**fixtures):
        resource_tracker.ensure_running()  # Forked commands need it, and it cannot start while Textual holds stderr.
        asyncio.run(run(fixtures))

    return blocking


@pytest.fixture
def ui():
    """`on_screen` fills this in."""


@on_screen
async def test_every_view_says_what_to_do_and_survives_a_restart(ui, laptop):
    await ui.shows("acme", "0/0 peers", "MCP none", "Press n to start one")
    for key, words in {"3": "Nothing waits", "5": "hive council run", "6": "hive invite", "?": "go to a view"}.items():
        await ui.press(key)
        await ui.shows(words)
    await ui.press("escape", "4")
    laptop.down()
    await ui.shows("daemon is not running")
    laptop.set_trust("git", "git_reset", "deny")
    await ui.shows("MCP none", "laptop set git git_reset to deny")


@on_screen
async def test_a_teammates_change_appears_live_as_text_and_is_undone(ui, laptop, desktop):
    await ui.press("4")
    await ui.shows("1/1 peers", "installed git")
    desktop.set_trust("git", "[red]x\x1b[2J[/b]", "deny")
    await ui.shows("desktop set git [red]x\\x1b[2J[/b] to deny")
    await ui.answer("/", "trust.* @desktop")
    await ui.shows("kind: trust.changed", absent="installed git")
    await ui.press("w")
    await ui.shows("deny: git", "because desktop")
    await ui.press("escape")
    await ui.confirm("u")
    await ui.shows("Undone")
    assert laptop.trust_list() == []


@on_screen
async def test_a_teammates_server_and_a_held_call_are_approved_with_one_key(ui, laptop, desktop):
    desktop.add_server("q", QUIRKY | {"env": {"NOTE": "${NOTE}"}})
    desktop.enable("q")
    desktop.set_trust("q", "echo", "ask")
    await ui.press("3")
    await ui.shows("1 to approve", "MCP down", "It would receive NOTE")
    await ui.answer("y", "hush")
    await ui.shows("MCP ok", "Nothing waits")
    await ui.press("1")
    with ThreadPoolExecutor() as pool:
        call = pool.submit(laptop.call, "q", "echo", {"word": "hi"})
        await ui.shows("wants to call q echo")
        await ui.press("3")
        await ui.shows('"word": "hi"')
        await ui.press("y")
        await ui.shows("Nothing waits")
    assert value(call.result()) == {"word": "hi"}


@on_screen
async def test_servers_are_installed_enabled_trusted_and_removed(ui, laptop, monkeypatch):
    monkeypatch.chdir(laptop.checkout)
    Path("q.json").write_text(json.dumps(QUIRKY | {"id": "a"}))
    chat = laptop.new_session("chat", here=True)["id"]
    await ui.press("2")
    await ui.shows("git")
    await ui.confirm("x")
    await ui.shows("No servers yet")
    await ui.answer("i", "q.json")
    await ui.shows("disabled")
    await ui.press("e")
    await ui.shows("crash", "hive: connected")
    await ui.press("j", "j", "d")
    await ui.shows("a crash: deny")
    with laptop.in_session("chat") as scoped:
        scoped.tools("a")  # while the session's server starts, its tools have no rows
    await ui.answer("p", "chat")
    await ui.shows("for the session chat", "echo")
    await ui.press("j", "s")
    await ui.shows("a echo: ask")
    await ui.press("L")
    await ui.shows("linear: installed")
    assert [(one["tool"], one["session"]) for one in laptop.trust_list()] == [("crash", None), ("echo", chat)]


@on_screen
async def test_logging_in(ui, laptop):
    with remote("http") as base:
        laptop.add_server("a", {"url": f"{base}/mcp"})
        laptop.enable("a")
        await ui.press("2")
        await ui.shows("needs-login")
        await ui.press("c")
        await ui.shows("Log in to a")
        urllib.request.urlopen(ui.app.clipboard)
        await ui.shows("connected", absent="Log in to a")


@on_screen
async def test_a_session_is_made_spoken_to_and_guarded(ui, laptop, origin):
    await ui.shows("Press n")
    await ui.answer("n", "fix")
    await ui.shows("fix-", "ready")
    await ui.answer("s", "hello")
    await ui.shows("Heard: [hive] hello")
    Path(laptop.sessions()[0]["path"], "notes.txt").touch()
    await ui.confirm("d")
    await ui.shows("notes.txt")
    await ui.confirm("D")
    await ui.shows("No sessions yet")
    assert diary("message") == ["[hive] hello"]


@on_screen
async def test_ten_sessions_fit_and_a_prompt_is_read_whole_and_answered(ui, laptop, origin):
    laptop.new_session("ended", here=True), laptop.do(RecycleSession(session="ended"))
    for number in range(9):
        laptop.new_session(f"task-{number}", here=True)
    laptop.new_session("with-a-name-that-is-far-too-long", prompt=do(["sh", "seq 1234 > numbers.txt"], ["dialog"]))
    await ui.shows("1 at a prompt", *(f"task-{number}" for number in range(9)), "+1234 -0", absent="ended")
    assert re.search(r"with-a-name.* prompt +\d+s", ui.text.split("\n")[4])
    await ui.answer("/", "prompt")
    await ui.shows("Do you want to proceed?", absent="task-1")
    await ui.press("enter")
    await ui.shows("Do you want to proceed?", "backspace: its esc")
    await ui.press("2")
    await ui.shows("page down")
    assert diary("answer") == ["2"]


@on_screen
async def test_a_session_is_reviewed_and_landed(ui, laptop, origin):
    Path(laptop.new_session("fix")["path"], "new.txt").write_text("[red]Hello\n")
    await ui.shows("fix-", "ready")
    await ui.press("v")
    await ui.shows("1 file changed", "+[red]Hello")
    await ui.press("escape")
    await ui.answer("l", "Greet")
    await ui.shows("new.txt", "y: yes")
    await ui.press("y")
    await ui.shows("Pushed to main")
    assert subjects(origin)[0] == "Greet"
    await ui.press("e")
    await ui.shows("recycled")


@on_screen
async def test_mail_is_read_and_a_todo_is_started_and_overlaps(ui, laptop, desktop, origin):
    await ui.press("8")
    await ui.shows("8 Todos", "nothing in your inbox")
    id = add(desktop, "Fix [red]login", assignee="laptop")
    await ui.shows("1 in the inbox", "desktop assigned you", "Fix [red]login")
    await ui.press("m")
    await ui.shows("queued", absent="in the inbox")
    await ui.answer("c", "Mine")
    await ui.shows("laptop: Mine")
    await ui.answer("s", "fix")
    await ui.shows("claimed by fix on laptop")
    for path in (start(laptop, "other"), Path(laptop.sessions()[0]["path"])):
        (path / "login.txt").touch()
    await ui.confirm("d")
    await ui.press("1")
    await ui.shows(", overlap", "on laptop has also changed login.txt")
    assert show(laptop, id)["status"] == "done"


@on_screen
async def test_an_answer_that_arrives_while_the_ui_quits_does_no_harm(ui, laptop, origin):
    start(laptop, "fix")
    await ui.shows("fix")
    await (view := ui.app.view).remove_children()
    await view.reload(), await view.show_detail()
    assert len(view.rows) == 1


@on_screen
async def test_usage_is_drawn_by_server_and_member(ui, laptop, quirky):
    await ui.press("9")
    await ui.shows("9 Usage", "Nobody has called a tool")
    laptop.set_trust("q", "where", "deny")
    laptop.call("q", "echo")
    laptop.refused("mcp", "call", "q", "where")
    await ui.shows("everything", "server", "laptop", "2, 1 refused", "█")


@on_screen
async def test_a_run_is_followed_and_cancelled(ui, laptop, origin):
    laptop.run("council", "start", "Fix add", "--criterion", "It adds")
    await ui.press("5")
    await ui.shows("running", "queen", "It adds")
    await ui.confirm("x")
    await ui.shows("blocked", "HIVE Review")


def test_in_a_real_terminal_it_attaches_and_comes_back(laptop, origin):
    def shows(words):
        until(lambda: words in "\n".join(tmux("capture-pane", "-p", "-t", "=ui:")))

    laptop.new_session("fix")
    words = ["env", "-u", "TMUX", f"HIVE_HOME={laptop.home}", "hive", "ui"]
    tmux("new-session", "-d", "-s", "ui", "-c", laptop.checkout, *words)
    shows("fix-")
    tmux("send-keys", "-t", "=ui:", "a")
    shows("0:claude")
    tmux("detach-client", "-s", "=fix")
    shows("fix-")
    tmux("send-keys", "-t", "=ui:", "q")
    until(lambda: tmux("list-sessions", "-F", "#S") == ["fix"])


@on_screen
async def test_work_is_reviewed_on_the_board_with_a_comment_on_a_line_and_landed(ui, laptop, origin):
    hire(laptop)
    id = task(laptop, "a", 'printf "one\\ntwo\\n" > a; printf %s "$prompt" > ~/told')
    drain(laptop)
    await ui.press("8")
    await ui.shows("needs-you", "ready for review")
    await ui.press("v")
    await ui.shows("+two", "comment on this line")
    await ui.press("end")
    await ui.answer("c", "Too")
    await ui.shows("^ Too")
    await ui.answer("w", "Thanks")
    await asyncio.to_thread(until, lambda: (todo := show(laptop, id))["attempts"] == 2 and todo["stage"] == "needs-you")
    assert "a:2, at `two`: Too\nThanks" in (Path.home() / "told").read_text()
    await ui.shows("needs-you", "ready for review")
    await ui.press("v")
    await ui.shows("only what is new")
    await ui.confirm("l")
    await ui.shows("Landed as")

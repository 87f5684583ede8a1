"""The team's sessions, a row each, with whoever waits for this person first."""

import asyncio
import subprocess
from contextlib import suppress
from typing import NamedTuple

from rich.text import Text
from textual.binding import Binding

from hived.api.agents import AgentReport
from hived.api.crew import AttachAgent, ListAgentsAsLastSeen, PreviewAgent, SendToAgent
from hived.api.sessions import (
    AttachSession,
    DeleteSession,
    DiffSession,
    Landing,
    LandSession,
    ListSessions,
    MeasureSessions,
    NewSession,
    RecycleSession,
    SessionReport,
)
from hived.base.phrases import overlap_phrase
from hived.base.wording import age
from hived.client import HiveError
from hived.client.desktop import tmux_client
from hived.tui.dialogs import WidePage
from hived.tui.prompt import AgentPage, pane
from hived.tui.text import cut, line, patch, sheet, state
from hived.tui.view import TableRow, TableView, action, with_notes

PREVIEW_S = 1
MEASURE_S = 5
DIFF_LINES = 5000


class Node(NamedTuple):
    """A session with the agent of its that matters most now, or an agent outside sessions."""

    session: SessionReport | None
    agent: AgentReport | None


class SessionsView(TableView[Node]):
    COLUMNS = ("Session", "Branch", "Changes", "State", "For")
    EMPTY = "No sessions yet. Press n to start one: a clone of this repository, with an agent in tmux."
    BINDINGS = [
        Binding("o", "open", "Open", tooltip="read its agent's screen whole, and answer a prompt; so does enter"),
        Binding("v", "diff", "Diff", tooltip="show everything since its base"),
        Binding("l", "land(False)", "Land", tooltip="commit, combine, check, push to its base, and recycle"),
        Binding("L", "land(False, True)", show=False, tooltip="land, and go on working"),
        Binding("n", "new", "New", tooltip="start a session"),
        Binding("a", "attach", "Attach", tooltip="attach to its tmux session"),
        Binding("s", "send", "Send", tooltip="send text to the agent"),
        Binding("slash", "filter", "Filter", tooltip="show only those with some words"),
        Binding("p", "land(True)", show=False, tooltip="push its branch, and open a pull request"),
        Binding("e", "show_ended", show=False, tooltip="show or hide the sessions that have ended"),
        Binding("r", "end('recycle', False)", show=False, tooltip="end it, and keep the clone for the next"),
        Binding("d", "end('delete', False)", show=False, tooltip="end it, and remove the clone"),
        Binding("R", "end('recycle', True)", show=False, tooltip="recycle, saving a rescue copy of any work"),
        Binding("D", "end('delete', True)", show=False, tooltip="delete, saving a rescue copy of any work"),
    ]
    _words = ""
    _shows_ended = False

    def on_mount(self) -> None:
        self.set_interval(PREVIEW_S, self.on_data_table_row_highlighted)
        self.run_worker(self._keep_measuring())

    async def _keep_measuring(self) -> None:
        while True:
            if self.display:
                with suppress(HiveError):
                    await self.daemon.read(MeasureSessions())
                    await self.reload()  # the waiting times go on
            await asyncio.sleep(MEASURE_S)

    async def fetch(self) -> list[TableRow]:
        sessions = await self.daemon.read(ListSessions(fresh=False))
        nodes = [
            Node(one, min(one["agents"], key=_urgency, default=None))
            for one in sessions
            if one["state"] != "recycled" or self._shows_ended
        ]
        nodes += [Node(None, agent) for agent in await self.daemon.read(ListAgentsAsLastSeen()) if not agent["session"]]
        words = self._words.casefold().split()
        rows = [_row(node) for node in sorted(nodes, key=_order) if all(word in _searched(node) for word in words)]
        self.list.border_title = line(f"/{self._words}" if words else "")
        return rows or ([TableRow("none", ["Nothing matches."], Node(None, None))] if words else [])

    async def describe(self, subject: Node) -> Text:
        session, agent = subject
        if (shown := session or agent) is None:
            return line("Press / to change the filter.")
        title = f"{agent['address'] if agent else shown['name']} on {shown['owner']}"
        overlaps = [overlap_phrase(overlap) for overlap in session["overlaps"]] if session else []
        if agent and agent["tmux_target"]:
            others = [
                f"{one['name']}: {one['state']}" for one in (session["agents"] if session else ()) if one is not agent
            ]
            screen = (await self.daemon.read(PreviewAgent(agent=agent["agent_id"])))["text"]
            room = max(1, self._room - len(overlaps[:2]))
            self.call_after_refresh(self.detail_pane.scroll_end, animate=False)
            return Text("\n").join(
                [
                    line("; ".join([title, *others]), "bold"),
                    *(line(text, "yellow") for text in overlaps[:2]),
                    pane("\n".join([one for one in screen.split("\n") if one.strip()][-room:])),
                ]
            )
        if session is None:
            return sheet(title)
        agents = ", ".join(f"{one['name']}: {one['state']}" for one in session["agents"])
        return sheet(
            title,
            *session["notes"],
            *overlaps,
            remote=session["remote"],
            branch=session["branch"],
            agents=agents,
            port=session["port"],
        )

    @property
    def _room(self) -> int:
        return max(3, self.detail_pane.size.height - 1)

    @property
    def _session(self) -> SessionReport:
        if (session := self.subject.session) is None:
            raise HiveError("select a session first")
        return session

    @property
    def _agent(self) -> AgentReport:
        if (agent := self.subject.agent) is None:
            raise HiveError("this session has no agent", "press a to open its windows")
        return agent

    def on_data_table_row_selected(self) -> None:
        self.action_open()

    @action
    async def action_open(self) -> None:
        await self.app.push_screen_wait(AgentPage(self.daemon, self._agent))

    @action
    async def action_diff(self) -> None:
        id = self._session["id"]
        parts = [await self.daemon.do(DiffSession(session=id, stat=stat)) for stat in (True, False)]
        lines = b"\n".join(parts).decode(errors="replace").split("\n")
        rest = [f"`hive session diff {id}` has the rest."] if len(lines) > DIFF_LINES else []
        await self.app.push_screen_wait(
            WidePage(patch("\n".join(lines[:DIFF_LINES] + rest) if parts[1] else "No changes."))
        )

    @action
    async def action_land(self, pr: bool, keep: bool = False) -> str:
        session = self._session
        message = await self.ask("The message for what is not committed", answer=session["name"])

        async def attempt(yes: bool, fix: bool = False) -> Landing:
            if yes:
                self.tell(f"Landing {session['name']}...")
            return await self.daemon.do(
                LandSession(session=session["id"], message=message, pr=pr, keep=keep, fix=fix, yes=yes)
            )

        try:
            landing = await self.confirmed(attempt)
        except HiveError as error:
            if "--fix" not in error.hint:
                raise
            await self.confirm("Hand this to its agent?", error.message)
            landing = await attempt(True, fix=True)
        return "\n".join([f"Pushed to {landing['branch']}. {landing['pull_request'] or ''}", *landing["notes"]])

    @action
    async def action_filter(self) -> None:
        self._words = await self.ask("Words in a name, branch, remote, owner or state", answer=self._words)
        await self.reload()

    @action
    async def action_show_ended(self) -> None:
        self._shows_ended = not self._shows_ended
        await self.reload()

    @action
    async def action_new(self) -> str:
        name = await self.ask("The new session's name")
        self.tell(f"Cloning for {name}...")
        return with_notes(f"Started {name}. Press a to attach.", await self.daemon.do(NewSession(name=name)))

    @action
    async def action_attach(self) -> None:
        agent = self.subject.agent
        if agent and agent["tmux_target"]:
            attachment = await self.daemon.do(AttachAgent(agent=agent["agent_id"]))
        else:
            attachment = await self.daemon.do(AttachSession(session=self._session["id"]))
        words, env = tmux_client(attachment)
        with self.app.suspend():
            subprocess.run(words, env=env, check=False)

    @action
    async def action_send(self) -> str:
        if (agent := self._agent)["attention"] == "prompt":
            await self.app.push_screen_wait(AgentPage(self.daemon, agent))
            return ""
        text = await self.ask(f"A message for {agent['name']}")
        sent = await self.daemon.do(SendToAgent(agent=agent["agent_id"], text=text))
        return "Delivered." if sent["delivered"] else "It is working, so the message is queued."

    @action
    async def action_end(self, verb: str, force: bool) -> str:
        session = self._session
        await self.confirm(f"{verb.capitalize()} {session['name']}?", "Its agents will be stopped.")
        try:
            end = RecycleSession if verb == "recycle" else DeleteSession
            ended = await self.daemon.do(end(session=session["id"], force=force))
        except HiveError as error:
            hint = f"{verb[0].upper()} does so with --force" if "--force" in error.hint else error.hint
            raise HiveError(error.message, hint) from error
        return with_notes(f"{ended['name']} is {ended['state']}.", ended)


def _urgency(agent: AgentReport) -> tuple[bool, bool, str, bool]:
    """Whoever waits for this person comes first: a prompt before finished work, and then the longest."""
    waits = agent["attention"]
    return waits is None, waits != "prompt", agent["since"] or "" if waits else "", agent["state"] != "working"


def _order(node: Node) -> tuple[object, ...]:
    """Rows that do not wait keep their places while their agents start and stop."""
    session, agent = node
    urgency = _urgency(agent)[:3] if agent else (True, True, "")
    if session is None:
        return *urgency, False, not (agent and agent["mine"]), agent["name"] if agent else ""
    return *urgency, session["state"] == "recycled", not session["mine"], session["name"]


def _state(node: Node) -> list[str]:
    session, agent = node
    if session and (session["state"] != "active" or not agent):
        words = [str(session["state"])]
    else:
        words = [agent["attention"] or agent["state"].replace("needs-approval", "prompt")] if agent else []
    words += ["overlap"] if session and session["overlaps"] else []
    return words + (
        ["orphaned"] if session and session["orphaned"] else (["stale"] if session and session["stale"] else [])
    )


def _searched(node: Node) -> str:
    session, agent = node
    texts = [session["name"], session["branch"], session["remote"], session["owner"]] if session else []
    return " ".join([*texts, *([agent["name"], agent["owner"]] if agent else []), *_state(node)]).casefold()


def _row(node: Node) -> TableRow:
    session, agent = node
    shown = session or agent
    assert shown
    name = cut(shown["name"] + ("" if shown["mine"] else f" @{shown['owner']}"), 21, "" if shown["mine"] else "dim")
    changes = Text()
    if session and session["added"] is not None:
        changes = Text.assemble((f"+{session['added']}", "green"), " ", (f"-{session['removed']}", "red"))
        changes.append(
            f" ↑{session['ahead']}"
            if session["ahead"]
            else "" + (f" ↓{session['behind']}" if session["behind"] else "")
        )
    cells = [
        name,
        cut(session["branch"] if session else (agent and agent["role"]) or "", 16, "dim"),
        changes,
        state(*_state(node)),
        age(agent["since"]) if agent and agent["attention"] else "",
    ]
    return TableRow(
        f"{session['id']} {session['owner']}" if session else (agent and agent["actor_id"]) or "", cells, node
    )

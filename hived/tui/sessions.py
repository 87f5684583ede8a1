"""The team's remotes, sessions and agents, as a tree."""

import itertools
import subprocess
from typing import NamedTuple, TypeVar

from rich.text import Text
from textual.binding import Binding

from hived.api.agents import AgentReport
from hived.api.crew import AttachAgent, ListAgentsAsLastSeen, ReadAgentOutput, SendToAgent
from hived.api.sessions import AttachSession, DeleteSession, ListSessions, NewSession, RecycleSession, SessionReport
from hived.client import HiveError
from hived.client.desktop import tmux_client
from hived.tui.text import line, sheet, state
from hived.tui.view import TableRow, TableView, action, with_notes

T = TypeVar("T")
PREVIEW_S = 1


class Node(NamedTuple):
    remote: str = ""
    session: SessionReport | None = None
    agent: AgentReport | None = None


class SessionsView(TableView[Node]):
    COLUMNS = ("Session", "State", "Owner")
    EMPTY = "No sessions yet. Press n to start one: a clone of this repository, with an agent in tmux."
    BINDINGS = [
        Binding("n", "new", "New", tooltip="start a session"),
        Binding("a", "attach", "Attach", tooltip="attach to its tmux session"),
        Binding("s", "send", "Send", tooltip="send text to the agent"),
        Binding("r", "end('recycle', False)", "Recycle", tooltip="end it, and keep the clone for the next"),
        Binding("d", "end('delete', False)", "Delete", tooltip="end it, and remove the clone"),
        Binding("R", "end('recycle', True)", show=False, tooltip="recycle, saving a rescue copy of any work"),
        Binding("D", "end('delete', True)", show=False, tooltip="delete, saving a rescue copy of any work"),
    ]

    def on_mount(self) -> None:
        self.set_interval(PREVIEW_S, self.on_data_table_row_highlighted)

    async def fetch(self) -> list[TableRow]:
        rows: list[TableRow] = []
        sessions: list[SessionReport] = await self.daemon.read(ListSessions(fresh=False))
        for remote, group in itertools.groupby(sessions, lambda session: session["remote"]):
            rows.append(TableRow(remote, [line("/".join(remote.split("/")[-2:])[-32:], "bold")], Node(remote)))
            for branch, stem, session in _branches(list(group)):
                marks = ["orphaned"] if session["orphaned"] else ["stale"] * session["stale"]
                cells = [branch + session["name"][:29], state(session["state"], *marks), session["owner"]]
                rows.append(TableRow(f"{session['id']} {session['owner']}", cells, Node(remote, session)))
                rows += _agents(stem, session["agents"], Node(remote, session))
        if crew := [agent for agent in await self.daemon.read(ListAgentsAsLastSeen()) if not agent["session"]]:
            rows += [TableRow("crew", [line("outside sessions", "bold")], Node()), *_agents("", crew, Node())]
        return rows

    async def describe(self, subject: Node) -> Text:
        session, agent = subject.session, _agent_of(subject)
        screen = None
        if agent and agent["tmux_target"]:
            screen = await self.daemon.read(ReadAgentOutput(agent=agent["agent_id"], lines=self._room))
        if subject.agent and agent:
            traits = [agent["role"], agent["program"], *["read-only"] * agent["read_only"]]
            return sheet(f"{agent['name']} ({', '.join(traits)}) on {agent['owner']}", screen)
        if session:
            title = f"{session['name']} ({session['id']}) on {session['owner']}"
            return sheet(title, *session["notes"], screen, branch=session["branch"], port=session["port"])
        return sheet(subject.remote or "Leads, workers and conversations")

    @property
    def _room(self) -> int:
        return max(3, self.children[1].size.height - 4)

    @property
    def _session(self) -> SessionReport:
        if (session := self.subject.session) is None:
            raise HiveError("select a session first")
        return session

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
        if (agent := _agent_of(self.subject)) is None:
            raise HiveError("select an agent first")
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


def _branches(items: list[T]) -> list[tuple[str, str, T]]:
    """Each item with its own line of a tree, and the stem that its children hang under."""
    return [(*(("└ ", "  ") if item is items[-1] else ("├ ", "│ ")), item) for item in items]


def _agents(stem: str, agents: list[AgentReport], parent: Node) -> list[TableRow]:
    return [
        TableRow(
            agent["actor_id"],
            [stem + branch + agent["name"][:27], state(agent["state"]), "" if parent.session else agent["owner"]],
            parent._replace(agent=agent),
        )
        for branch, _, agent in _branches(agents)
    ]


def _agent_of(node: Node) -> AgentReport | None:
    return node.agent or next(iter(node.session["agents"] if node.session else ()), None)

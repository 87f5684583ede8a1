"""What a todo or an overlap means for one reader.

Nothing is sent or stored for an inbox: its items follow from the state. So they survive a restart, arrive with a sync,
and go away when they no longer hold.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from hive_protocol.events import INDEX_BYTES, spell
from hive_protocol.projections.agents import Agent
from hive_protocol.projections.board import TodoBoard, TodoState, mentions
from hive_protocol.projections.todos import Holder, TodoReleased
from hive_protocol.registers import Write
from hived.api.inbox import InboxItem, InboxKind
from hived.api.sessions import Overlap
from hived.base.phrases import overlap_paths
from hived.core.log.feed import iso_time
from hived.work.todos.reports import byline


class InboxReader(NamedTuple):
    device: bytes
    names: set[str]
    """These are in small letters."""
    agent: Agent | None
    """None for the device's owner."""
    todos: set[str]
    """Those that the agent, or a worker of its, was started on."""

    def wrote(self, write: Write[Any]) -> bool:
        return write.author == self.device and write.event.agent == (self.agent.name if self.agent else "")

    def is_holder(self, holder: Holder) -> bool:
        if self.agent is None:
            return not holder.agent
        is_sessions = self.agent.role == "window" and not holder.agent and holder.session == self.agent.session
        return is_sessions or holder.agent == self.agent.id


def todo_items(board: TodoBoard, todo: TodoState, reader: InboxReader) -> Iterator[InboxItem]:
    def item(kind: InboxKind, write: Write[Any], author: str, summary: str, text: str) -> InboxItem:
        return InboxItem(
            id=spell(write.id),
            kind=kind,
            time=iso_time(write.time_ms),
            author=author,
            summary=summary,
            text=text,
            todo=todo.id,
            unread=True,
        )

    named, assignment = f"the todo {todo.id} ({todo.title})", todo.fields.get("assignee")
    is_assignee = todo.text("assignee").casefold() in reader.names
    if assignment and is_assignee and not todo.is_finished and not reader.wrote(assignment):
        if (handoff := todo.handoff) and handoff.id[:-INDEX_BYTES] == assignment.id[:-INDEX_BYTES]:
            summary = f"handed off {named}; `hive session new NAME --todo {todo.id}` continues it"
            yield item("handoff", assignment, byline(board, "", handoff.author), summary, handoff.event.note)
        else:
            author = byline(board, assignment.event.agent, assignment.author)
            yield item("assignment", assignment, author, f"assigned you {named}", "")

    follows = is_assignee or todo.id in reader.todos or (not reader.agent and todo.created.author == reader.device)
    follows |= any(claim.author == reader.device and reader.is_holder(claim.event.holder) for claim in todo.claims)
    for comment in todo.comments if not todo.is_archived else ():
        author, text = byline(board, comment.event.agent, comment.author), comment.event.text
        if reader.wrote(comment):
            follows = True
        elif mentions(text) & reader.names and not (reader.agent and todo.is_finished and not follows):
            yield item("mention", comment, author, f"mentioned you on {named}", text)
        elif follows:
            yield item("comment", comment, author, f"commented on {named}", text)

    for release in todo.releases:
        if _is_loss(release, reader):
            holder, author = release.event.holder, byline(board, "", release.event.to or release.author)
            whose = f"the claim of {holder.name}" if holder.name and not reader.agent else "your claim"
            verb = "ended" if release.event.why == "ended" or todo.is_finished else "overruled"
            why = "as it is finished" if todo.is_finished else "so stop work on it"
            yield item("lost-claim", release, author, f"{verb} {whose} on {named}, {why}", "")

    if not reader.agent and any(write.author == reader.device for write in todo.completions):
        for other in (write for write in todo.completions if write.author != reader.device):
            author = byline(board, other.event.agent, other.author)
            yield item("lost-claim", other, author, f"has also finished {named}, so it may be done twice", "")


def _is_loss(release: Write[TodoReleased], reader: InboxReader) -> bool:
    """The owner hears of what other devices did. An agent also hears that its claim ended while it was down."""
    event = release.event
    if event.device != reader.device:
        return False
    if reader.agent:
        return event.why in ("lost", "ended") and reader.is_holder(event.holder)
    return event.why == "lost" and (event.to or release.author) != reader.device


def overlap_item(session: str, name: str, overlap: Overlap) -> InboxItem:
    return InboxItem(
        id=f"overlap:{session}:{overlap['session']}",
        kind="overlap",
        time=None,
        author=overlap["owner"],
        summary=f"has changed files of {name} in the session {overlap['name']}: {overlap_paths(overlap)}",
        text="",
        todo=None,
        unread=True,
    )

"""What is for one person or agent."""

from typing import Annotated, Literal, TypedDict

from hived.api.command import Command, Constraint, Outcome, Who

InboxKind = Literal[
    "assignment", "handoff", "comment", "mention", "lost-claim", "overlap", "report", "answer", "lifted"
]


class InboxItem(TypedDict):
    id: str
    kind: InboxKind
    time: str | None
    author: str
    summary: str
    """What happened, to follow the author's name."""
    text: str
    """The author's own words."""
    todo: str | None
    unread: bool


class ReadInbox(
    Command[list[InboxItem]],
    name="inbox.read",
    who=Who.ANYONE,
    tool="inbox",
    only_reads=True,
    quotes=True,
    typed=("inbox",),
    reserved=("--wake-agents", "--no-wake-agents"),
):
    """Read what is new for you: assignments, comments, reports, lost claims and overlaps."""

    everything: Annotated[bool, Constraint(description="What you have read, too.")] = False


class ListInbox(Command[list[InboxItem]], name="inbox.list", who=Who.ANYONE):
    """The unread ones, which stay so."""


class MarkRead(Command[None], name="inbox.mark", who=Who.ANYONE):
    ids: tuple[str, ...]


class SetInboxAlerts(Command[Outcome], name="inbox.alerts"):
    on: bool

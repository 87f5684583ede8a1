"""What is for one person or agent."""

from typing import Annotated, Literal, NotRequired, TypedDict

from hived.api.command import Command, Constraint, Outcome, Who

MailKind = Literal["assignment", "handoff", "comment", "mention", "lost-claim", "overlap", "report", "answer", "lifted"]
NeedKind = Literal["prompt", "approval", "paused", "stuck", "landing", "interrupted", "review", "finished", "council"]
"""The most pressing comes first."""
InboxKind = MailKind | NeedKind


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
    command: NotRequired[str]
    """This deals with something that needs the person. Mail has none."""


def need(
    kind: NeedKind,
    id: str,
    who: str,
    summary: str,
    command: str,
    *,
    text: str = "",
    todo: str | None = None,
    time: str | None = None,
) -> InboxItem:
    return InboxItem(
        id=f"{kind}:{id}",
        kind=kind,
        time=time,
        author=who,
        summary=summary,
        text=text,
        todo=todo,
        unread=True,
        command=command,
    )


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

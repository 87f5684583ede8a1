"""Sending the log to a webhook or a collector."""

from typing import Annotated, Literal, TypedDict

from hived.api.audit import Millis
from hived.api.command import Command, Constraint, Outcome, Who

ForwardFormat = Literal["json", "slack", "otlp"]


class ForwardReport(TypedDict):
    name: str
    format: ForwardFormat
    to: str
    """This names only the host, since the rest of a URL may be a secret."""
    kinds: list[str]
    lag: int
    """How many events it has yet to look at."""
    problem: str | None
    rejected: int
    """How many records the receiver would not take. `rejection` is its latest reason."""
    rejection: str | None


class AddedForward(TypedDict):
    forward: ForwardReport
    signing_secret: str | None


class AddForward(Command[AddedForward], name="forward.add"):
    name: Annotated[str, Constraint(pattern=r"^[A-Za-z0-9][\w.-]{0,63}\Z")]
    url: str
    format: ForwardFormat
    kinds: tuple[str, ...] = ()
    headers: dict[str, str] = {}
    since_ms: Millis | None = None
    commands: bool = False


class ListForwards(Command[list[ForwardReport]], name="forward.list", who=Who.ANYONE):
    pass


class RemoveForward(Command[Outcome], name="forward.remove"):
    name: str


class FlushForwards(Command[list[ForwardReport]], name="forward.flush"):
    timeout: Annotated[float, Constraint(ge=0)] = 30

"""Asking for an exception, and stopping everything."""

from typing import Annotated, TypedDict

from hived.api.command import Command, Constraint, Outcome, Who

Reason = Annotated[str, Constraint(max_length=1024)]


class Requested(TypedDict):
    item: str
    """This is what an approver gives to `hive approve`."""
    call: str
    scope: str
    approvers: list[str]
    granted: bool
    """Whether the person could grant it to themselves, and so has."""


class RequestGrant(Command[Requested], name="request"):
    duration: str = "1h"
    reason: Reason = ""


class FreezeReport(TypedDict):
    frozen: list[str]
    """Each of these says what is frozen."""
    stopped: list[str]
    waiting_for: list[str]


class Freeze(Command[FreezeReport], name="freeze"):
    server: str | None = None
    member: str | None = None
    reason: Reason = ""
    yes: bool = False
    timeout: Annotated[float, Constraint(ge=0, le=3600)] = 5


class ShowFreeze(Command[FreezeReport], name="freeze.show", who=Who.ANYONE):
    pass


class Thaw(Command[Outcome], name="thaw"):
    server: str | None = None
    member: str | None = None
    yes: bool = False

"""What waits for this device's owner."""

from typing import TypedDict

from hived.api.command import Command, Outcome, Who

HOLD_S = 120
"""How long a call waits for a person's answer."""


class Approval(TypedDict):
    item: str
    summary: str
    detail: str
    token: str
    missing_secrets: list[str]


class ListApprovals(Command[list[Approval]], name="approvals", who=Who.ANYONE):
    pass


class ShowApproval(Command[Approval], name="approval", who=Who.ANYONE):
    item: str


class Approve(Command[Outcome], name="approve"):
    item: str
    token: str | None = None
    duration: str | None = None
    yes: bool = False


class Reject(Command[Outcome], name="reject"):
    item: str

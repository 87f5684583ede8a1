"""One thing that waits for a yes or a no."""

import functools
import hashlib
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from hive_protocol.events import Event
from hived.api.caller import Caller


@dataclass(frozen=True)
class ApprovalRequest:
    item: str
    summary: str
    detail: str
    """All that a person needs to judge it. A yes is to exactly this."""
    grant: Callable[[Caller], Awaitable[list[str]]]
    """Given the approver. Returns notes on how it went."""
    refuse: Callable[[], Awaitable[None]] | None = None
    """If there is no such function, a rejection only stops the asking."""
    project: Path | None = None
    """This tells apart the items whose name is the same in every project."""
    missing_secrets: Sequence[str] = ()
    audited: Callable[[bool], Event] | None = None
    """The record of a yes or a no, if that is the team's business."""
    grant_for: Callable[[Caller, str], Awaitable[list[str]]] | None = None
    """This takes the place of `grant`, if the approver says for how long."""
    plain_summary: str = ""
    """If the summary quotes a command, files in the checkout get this in its place."""

    @functools.cached_property
    def token(self) -> str:
        text = f"{self.item}\n{self.project}\n{self.detail}"
        return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]


ApprovalSource = Callable[[], Awaitable[Iterable[ApprovalRequest]]]

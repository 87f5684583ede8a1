"""What waits for a person's word on this device."""

from rich.text import Text
from textual.binding import Binding

from hived.api.approvals import Approval, Approve, ListApprovals, Reject
from hived.api.servers import SetSecret
from hived.tui.text import block
from hived.tui.view import TableRow, TableView, action, with_notes


class ApprovalsView(TableView[Approval]):
    COLUMNS = ("Item", "What")
    EMPTY = "Nothing waits. A teammate's server, a changed configuration or a held call would show here."
    BINDINGS = [
        Binding("y", "approve", "Approve", tooltip="approve exactly what is shown"),
        Binding("f", "approve_for", "For a time", tooltip="approve a call or a request, and its like, for a time"),
        Binding("n", "reject", "Reject", tooltip="reject it"),
    ]
    _shown: Approval | None = None

    async def fetch(self) -> list[TableRow]:
        return [
            TableRow(one["item"], [one["item"], one["summary"]], one) for one in await self.daemon.read(ListApprovals())
        ]

    async def describe(self, subject: Approval) -> Text:
        self._shown = subject
        return block(subject["detail"], is_diff=True)

    @action
    async def action_approve(self) -> str | None:
        if (waiting := self.subject) != self._shown:
            return None
        outcome = await self.daemon.do(Approve(item=waiting["item"], token=waiting["token"]))
        for name in waiting["missing_secrets"]:
            if value := await self.ask(f"{name}, which is kept on this device", is_secret=True):
                await self.daemon.do(SetSecret(name=name, value=value, server=waiting["item"].partition(":")[2]))
                outcome["notes"] = []
        return with_notes(f"Approved {waiting['item']}.", outcome)

    @action
    async def action_approve_for(self) -> str | None:
        if (waiting := self.subject) != self._shown or not (
            duration := await self.ask("How long, such as 1h or session")
        ):
            return None
        outcome = await self.daemon.do(Approve(item=waiting["item"], token=waiting["token"], duration=duration))
        return with_notes(f"Approved {waiting['item']}.", outcome)

    @action
    async def action_reject(self) -> str:
        item = self.subject["item"]
        return with_notes(f"Rejected {item}.", await self.daemon.do(Reject(item=item)))

"""The policies in force."""

from rich.text import Text

from hived.api.policy import ListPolicies, PolicyReport
from hived.base.wording import local_time
from hived.tui.text import sheet
from hived.tui.view import TableRow, TableView


class PolicyView(TableView[PolicyReport]):
    COLUMNS = ("Policy", "Rules", "Applied by")
    EMPTY = "No policy is in force. `hive policy init` writes a start, and `hive policy apply` applies it."

    async def fetch(self) -> list[TableRow]:
        policies = await self.daemon.read(ListPolicies())
        return [TableRow(one["event"], [one["name"], one["rules"], one["author"]], one) for one in policies]

    async def describe(self, subject: PolicyReport) -> Text:
        grants = "; ".join(
            f"{one['to']}: {one['scope']}, until {local_time(one['until'])}" for one in subject.get("grants", ())
        )
        return sheet(
            subject["name"],
            subject["text"],
            grants=grants,
            applied=local_time(subject["time"]),
            reason=subject["reason"],
        )

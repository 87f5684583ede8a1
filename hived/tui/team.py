"""The members, and this device's links to them."""

from rich.text import Text

from hived.api.audit import ListMembers
from hived.api.status import GetStatus
from hived.base.phrases import route_of
from hived.tui.text import line, sheet, state
from hived.tui.view import TableRow, TableView


class TeamView(TableView[Text]):
    COLUMNS = ("Member", "Role", "Link")
    EMPTY = "No members are known yet. Run `hive sync` while a teammate is online."

    async def fetch(self) -> list[TableRow]:
        status, rows = await self.daemon.read(GetStatus()), []
        peers = {peer["device"]: peer for peer in status["peers"]}
        for member in await self.daemon.read(ListMembers()):
            title, device = member["name"], member["device"][:12]
            if peer := peers.get(member["device"]):
                link = line("mailbox") if peer["via"] == "mailbox" else state("online" if peer["via"] else "offline")
                reason = None if peer["via"] else peer["reason"]
                lag = {"commits_behind": peer["behind"], "commits_ahead": peer["ahead"]}
                short = (line(text, "yellow") for text in member["shortfalls"])
                detail = sheet(
                    title,
                    route_of(peer),
                    reason,
                    *short,
                    version=member["version"],
                    device=device,
                    addresses=" ".join(peer["addresses"]),
                    **lag,
                )
            elif member["this_device"]:
                link, warnings = line("this device"), (line(warning, "yellow") for warning in status["warnings"])
                alone = "To add a teammate: hive peers mailbox, then hive invite" if not peers else ""
                detail = sheet(title, *warnings, alone, device=device, listening_at=status["listen"])
            else:
                link, detail = state("removed"), sheet(title, device=device)
            rows.append(TableRow(member["device"], [title, member["role"], link], detail))
        return rows

    async def describe(self, subject: Text) -> Text:
        return subject

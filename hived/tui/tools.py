"""Servers and their tools, with the trust that applies in the workspace or in one session."""

from typing import NamedTuple

from rich.text import Text
from textual.binding import Binding

from hived.api.gateway import ListTools
from hived.api.policy import ExplainAction, GetTrust, Level, ListTrust, SetTrust
from hived.api.servers import (
    BeginLogin,
    DisableServer,
    EnableServer,
    FinishLogin,
    ListServers,
    ReadServerLog,
    RemoveServer,
    ServerReport,
)
from hived.client.desktop import browse
from hived.tui.daemon import AsyncDaemon, in_thread
from hived.tui.dialogs import TextPage
from hived.tui.text import block, line, sheet, state
from hived.tui.view import TableRow, TableView, action, with_notes

LOG_LINES = 30


class ToolItem(NamedTuple):
    server: ServerReport
    tool: str = "*"
    description: str = ""


class ToolsView(TableView[ToolItem]):
    COLUMNS = ("Server and tool", "Status", "Trust")
    EMPTY = "No servers yet. Press i to install one from a file, a URL or GitHub, or L to add Linear."
    BINDINGS = [
        Binding("a", "trust('allow')", "Allow", tooltip="allow the tool, or on a server all its tools"),
        Binding("s", "trust('ask')", "Ask", tooltip="hold each call for approval"),
        Binding("d", "trust('deny')", "Deny", tooltip="hide it, and refuse calls"),
        Binding("u", "trust(None)", show=False, tooltip="unset its level"),
        Binding("p", "scope", "Scope", tooltip="choose the workspace or one session"),
        Binding("e", "switch", "On/off", tooltip="enable or disable the server"),
        Binding("i", "install('')", "Install", tooltip="install from a file, a URL or owner/repo/path"),
        Binding("L", "install('linear')", show=False, tooltip="add the Linear preset"),
        Binding("c", "connect", "Connect", tooltip="start the server and list its tools, or log in"),
        Binding("x", "remove", show=False, tooltip="remove the server"),
    ]

    def __init__(self, daemon: AsyncDaemon) -> None:
        super().__init__(daemon)
        self._session: str | None = None
        self._scoped = daemon
        self.list.border_title = "for the workspace"

    async def fetch(self) -> list[TableRow]:
        rows, settings = [], await self.daemon.read(ListTrust())
        for server in await self._scoped.read(ListServers()):
            id = server["id"]
            cells = [line(id, "bold"), state(server["status"]), state(await self._level(id, "*"))]
            rows.append(TableRow(id, cells, ToolItem(server)))
            # Listing starts a server, so one that is not running shows only the tools that have a level.
            listed = await self._scoped.read(ListTools(id=id)) if server["status"] == "connected" else []
            tools = {tool["tool"]: tool for tool in listed}
            for name in sorted({*tools, *(one["tool"] for one in settings if one["server"] == id)} - {"*"}):
                tool = tools.get(name)
                level = tool["level"] if tool else await self._level(id, name)
                cells = [line(f"  {name[:34]}"), state("held" if tool and tool["held"] else ""), state(level)]
                rows.append(
                    TableRow(f"{id} {name}", cells, ToolItem(server, name, tool["description"] if tool else ""))
                )
        return rows

    async def _level(self, server: str, tool: str) -> str:
        return await self.daemon.read(GetTrust(server=server, tool=tool, session=self._session))

    async def describe(self, subject: ToolItem) -> Text:
        server = subject.server
        if subject.tool != "*":
            why = await self.daemon.read(ExplainAction(server=server["id"], tool=subject.tool, session=self._session))
            return sheet(f"{server['id']} {subject.tool}", why["answer"], subject.description)
        log = "\n".join(reversed(await self.daemon.read(ReadServerLog(id=server["id"], last=LOG_LINES))))
        fields = {server["transport"]: server["target"], "installed_by": server["installed_by"]}
        return sheet(server["id"], line(server["reason"], "yellow"), block(log), **fields)

    @action
    async def action_trust(self, level: Level | None) -> str:
        id, tool = self.subject.server["id"], self.subject.tool
        outcome = await self.daemon.do(SetTrust(server=id, tool=tool, level=level, session=self._session))
        return with_notes(f"{id} {tool}: {level or 'unset'}", outcome)

    @action
    async def action_scope(self) -> None:
        session = await self.ask("A session's name, or nothing for the workspace") or None
        scoped = AsyncDaemon(self.daemon.hive.in_session(session)) if session else self.daemon
        await scoped.read(ListServers())
        if self._scoped is not self.daemon:
            self._scoped.hive.close()
        self._session, self._scoped = session, scoped
        self.list.border_title = line(f"for the session {session}" if session else "for the workspace")
        await self.reload()

    @action
    async def action_switch(self) -> str:
        server = self.subject.server
        if server["enabled"]:
            return with_notes(
                f"Disabled {server['id']}.", await self.daemon.do(DisableServer(id=server["id"], session=self._session))
            )
        outcome = await self.confirmed(
            lambda yes: self.daemon.do(EnableServer(id=server["id"], session=self._session, yes=yes))
        )
        return with_notes(f"Enabled {server['id']}.", outcome)

    @action
    async def action_install(self, source: str) -> str:
        source = source or await self.ask("Install from a file, an https URL or owner/repo/path")
        done = await self.confirmed(lambda yes: in_thread(lambda: self.daemon.hive.install(source, yes=yes)))
        said = (f"{one['server']['id']}: {one['outcome']}. Press e on it to enable it." for one in done["servers"])
        return "\n".join([*said, *done["warnings"]])

    @action
    async def action_connect(self) -> str:
        id = self.subject.server["id"]
        if self.subject.server["status"] != "needs-login":
            return f"{id} offers {len(await self._scoped.do(ListTools(id=id)))} tools."
        url = await self.daemon.do(BeginLogin(id=id))
        self.app.copy_to_clipboard(url)
        await self.app.push_screen(page := TextPage(sheet(f"Log in to {id} at this address, which is copied", url)))
        try:
            await in_thread(lambda: browse(url))
            return with_notes("Logged in.", await self.daemon.do(FinishLogin(id=id)))
        finally:
            if page.is_active:
                page.dismiss()

    @action
    async def action_remove(self) -> str:
        id = self.subject.server["id"]
        return with_notes(
            f"Removed {id}.", await self.confirmed(lambda yes: self.daemon.do(RemoveServer(id=id, yes=yes)))
        )

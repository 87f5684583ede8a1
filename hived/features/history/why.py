"""`hive why` and `hive conflicts`: who set something, and what that overrode."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

from hive_protocol.commit import Class
from hive_protocol.events import Setting, event_id, spell
from hive_protocol.projections import SETTINGS, catalog, trust
from hive_protocol.registers import Write
from hive_protocol.replica import counts
from hived.api.caller import Caller
from hived.api.errors import HiveError, nearest
from hived.api.history import Conflict, Explain, Explanation, ListConflicts, Step
from hived.core.log.writer import Writer
from hived.core.runtime.pacing import paced
from hived.features.history.conflicts import change, conflicts


class Why:
    def __init__(self, writer: Writer) -> None:
        self._replica = writer.replica

    @ListConflicts.handler
    async def conflicts(self, caller: Caller, request: ListConflicts) -> list[Conflict]:
        return conflicts(self._replica)

    @Explain.handler
    async def why(self, caller: Caller, request: Explain) -> Explanation:
        server, tool = request.server, request.tool
        known = [key[0] for key in self._replica.state.registers(catalog.McpInstalled.table)]
        if server not in known:
            raise HiveError(f"there is no server {server}", nearest(server, known, "see `hive mcp list`"))

        def bears(event: Any) -> bool:
            if getattr(event, "server", None) != server or getattr(event, "session", None) not in (
                None,
                request.session,
            ):
                return False
            is_trust = isinstance(event, trust.TrustSetting)
            return is_trust and event.tool in (tool, trust.EVERY_TOOL) if tool else not is_trust

        history = await paced(self._history(bears))
        history.sort(key=lambda pair: (pair[0].depth, pair[0].id))
        answer, deciding = self._tool(server, tool, request.session) if tool else self._server(server, request.session)
        return Explanation(
            answer=answer,
            decided_by=spell(deciding.id) if deciding else None,
            history=[self._step(write, counted) for write, counted in history],
        )

    def _tool(self, server: str, tool: str, session: str | None) -> tuple[str, Write[Any] | None]:
        state = self._replica.state
        ruling = trust.ruling(state, server, tool, session)
        subject = f"{server} {tool}{catalog.in_session(session)} is {trust.level(state, server, tool, session)}"
        return subject + self._because(ruling, "nothing is set for it"), ruling

    def _server(self, server: str, session: str | None) -> tuple[str, Write[Any] | None]:
        state = self._replica.state
        definition = next(iter(state.live(catalog.McpInstalled.table, (server,))), None)
        if not catalog.installation(state, server):
            return f"{server} is not installed" + self._because(definition, "its install is void"), definition
        scopes = (scope for scope in (session, None) if catalog.switch(state, server, scope) is not None)
        deciding = next((state.live(catalog.McpEnabled.table, (server, scope))[0] for scope in scopes), None)
        subject = f"{server} is {'enabled' if catalog.is_enabled(state, server, session) else 'disabled'}"
        return subject + self._because(deciding, "nobody has enabled its present definition"), deciding

    def _because(self, write: Write[Any] | None, otherwise: str) -> str:
        name_of = self._replica.membership.name_of
        return f", because {name_of(write.author)} {write.event.describe()}" if write else f", because {otherwise}"

    def _history(self, bears: Callable[[Setting], bool]) -> Iterator[tuple[Write[Any], bool] | None]:
        for stored in self._replica.archive.of_class(Class.STATE):
            commit, header = stored.commit, stored.commit.header
            for index, event in enumerate(SETTINGS.read(commit.records)):
                if isinstance(event, Setting) and bears(event):
                    write = Write(event_id(commit.id, index), stored.place.depth, header.author, header.time_ms, event)
                    yield write, counts(self._replica.membership, stored, index, event)
            yield None

    def _step(self, write: Write[Any], counted: bool) -> Step:
        live = [other.id for other in self._replica.state.live(write.event.table, write.event.key(write.author))]
        state: Literal["current", "lost", "replaced", "void"] = "replaced" if counted else "void"
        if write.id in live:
            state = "current" if write.id == live[0] else "lost"
        replaces = [spell(write.resolve(ref)) for ref in write.event.replaces]
        return Step(**change(write, self._replica.membership), state=state, replaces=replaces)

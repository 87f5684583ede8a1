"""`hive why`: who set something, and what that overrode."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

from hive_protocol.commit import Class
from hive_protocol.events import Setting, event_id, spell
from hive_protocol.globs import name_matches
from hive_protocol.projections import SETTINGS, catalog, trust
from hive_protocol.projections.policy import PolicyApplied
from hive_protocol.registers import Write
from hive_protocol.replica import counts
from hived.api.caller import Caller
from hived.api.errors import HiveError, nearest
from hived.api.history import Explain, Explanation, Step
from hived.api.policy import ExplainAction
from hived.core.core import Core
from hived.core.runtime.pacing import paced
from hived.govern.enforcing.policies import Policies
from hived.govern.rules.explaining import Explaining
from hived.govern.rules.known_tools import KnownTools
from hived.team.history.conflicts import change


class Why:
    def __init__(self, core: Core, policies: Policies, tools: KnownTools, explaining: Explaining) -> None:
        self._replica = core.writer.replica
        self._policies = policies
        self._tools = tools
        self._explaining = explaining

    @Explain.handler
    async def why(self, caller: Caller, request: Explain) -> Explanation:
        server, tool, session = request.server, request.tool, request.session
        known = [key[0] for key in self._replica.state.registers(catalog.McpInstalled.table)]
        known += self._tools.ids() if tool else []
        if server not in known:
            raise HiveError(f"there is no server {server}", nearest(server, known, "see `hive mcp list`"))
        project, ruling = self._policies.repository_of(caller), None
        if tool:
            ruling, answer = await self._explaining.answer(
                caller, ExplainAction(server=server, tool=tool, session=session)
            )
            deciding = ruling.write
        elif ruling := self._policies.closing(server, project):
            answer, deciding = f"{server} is forbidden, because {self._policies.cause(ruling)}", ruling.write
        else:
            answer, deciding = self._server(server, session, project)

        def bears(event: Any) -> bool:
            if event.table == PolicyApplied.table:
                return bool(ruling and ruling.policy == event.name)
            if getattr(event, "session", None) not in (None, session):
                return False
            if isinstance(event, trust.TrustSetting):
                return bool(tool and name_matches([event.server], server) and name_matches([event.tool], tool))
            return not tool and getattr(event, "server", None) == server

        history = sorted(await paced(self._history(bears)), key=lambda pair: (pair[0].depth, pair[0].id))
        return Explanation(
            answer=answer,
            decided_by=spell(deciding.id) if deciding else None,
            history=[self._step(write, counted) for write, counted in history],
        )

    def _server(self, server: str, session: str | None, project: str) -> tuple[str, Write[Any] | None]:
        state, authors = self._replica.state, self._policies.authors()
        definition = next(iter(state.live(catalog.McpInstalled.table, (server,))), None)
        if not catalog.installation(state, server):
            return f"{server} is not installed" + self._because(definition, "its install is void"), definition
        scopes = [
            (catalog.switch(state, server, session, authors) if session else None, catalog.McpEnabled.table, session),
            (catalog.project_switch(state, server, project, authors), catalog.McpSwitched.table, project),
            (catalog.switch(state, server, None, authors), catalog.McpEnabled.table, None),
        ]
        deciding = next(
            (state.live(table, (server, scope))[0] for said, table, scope in scopes if said is not None), None
        )
        subject = (
            f"{server} is {'enabled' if catalog.is_enabled(state, server, session, project, authors) else 'disabled'}"
        )
        nobody = (
            "nobody has enabled its present definition"
            if authors is None
            else "the policy leaves servers to admins, and none has enabled its present definition"
        )
        return subject + self._because(deciding, nobody), deciding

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
            state = "current" if write.id == live[0] or isinstance(write.event, PolicyApplied) else "lost"
        replaces = [spell(write.resolve(ref)) for ref in write.event.replaces]
        return Step(**change(write, self._replica.membership), state=state, replaces=replaces)

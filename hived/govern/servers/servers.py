"""The servers as this device sees them: the team's catalog under its owner's own settings and approvals."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from hive_protocol.projections import catalog, vault
from hive_protocol.projections.catalog import Definition, McpEnabled, McpInstalled, McpSwitched
from hived.api.caller import Caller
from hived.api.errors import HiveError, nearest
from hived.core.device.device import Device
from hived.core.log.writer import Writer
from hived.core.runtime.changes import Topic
from hived.govern.enforcing.policies import Policies
from hived.govern.servers.launches import ServerValues
from hived.govern.servers.packages.runners import is_pinned
from hived.govern.servers.personal import PersonalSettings
from hived.policy.deciding import Rulebook


class Server(NamedTuple):
    id: str
    definition: Definition
    author: bytes | None
    """None for a personal server, which hides a team's of the same id."""
    upgrade: McpInstalled | None = None
    """The team's newer definition, while this device keeps to the one that it has approved."""

    @property
    def latest(self) -> "Server":
        return Server(self.id, self.upgrade.definition, self.author) if self.upgrade else self


class Servers:
    def __init__(
        self, writer: Writer, device: Device, policies: Policies, outer_sessions: Callable[[str], Sequence[str]]
    ) -> None:
        self._outer_sessions = outer_sessions
        self.personal = device.private.document("servers", PersonalSettings(), Topic.SERVERS)
        self._replica = writer.replica
        self._writer = writer
        self._key = writer.key
        self._policies = policies
        self._secrets = device.secrets
        self._terminals = device.terminals

    def find(self, id: str) -> Server | None:
        if own := self.own.servers.get(id):
            return Server(id, own, None)
        if not (write := catalog.installation(self._replica.state, id)):
            return None
        latest, approved = catalog.definition(self._replica.state, write), self.own.approved.get(id)
        is_behind = approved and approved != latest and approved.version() in write.event.follows
        if approved and is_behind and (kept := approved.narrowed_to(latest)) != latest:
            return Server(id, kept, write.author, McpInstalled(id, latest, write.event.follows, write.event.tools))
        return Server(id, latest, write.author)

    def get(self, id: str) -> Server:
        if server := self.find(id):
            return server
        known = (server.id for server in self.all())
        raise HiveError(f"there is no server {id}", nearest(id, known, "see `hive mcp list`, or `hive mcp install` it"))

    def all(self) -> list[Server]:
        team = (id for (id,) in self._replica.state.registers(McpInstalled.table))
        return [server for id in sorted({*team, *self.own.servers}) if (server := self.find(id))]

    def is_on(self, server: Server, session: str | None = None, repository: str = "") -> bool:
        personal, state, authors = self.personal.value, self._replica.state, self._policies.authors()
        if server.id in personal.off:
            return False
        if server.author is None:
            return server.id in personal.on
        if session:
            scopes = (session, *self._outer_sessions(session))
            if said := {catalog.switch(state, server.id, one, authors) for one in scopes} - {None}:
                return all(said)
        if server.id in personal.on and self.may_choose() and personal.on[server.id] == self.team_writes(server.id):
            return True
        if catalog.project_switch(state, server.id, repository, authors) is None:
            repositories = self._policies.repositories
            said_of = {
                name: catalog.project_switch(state, server.id, name, authors)
                for name in repositories.aliases(repository)
            }
            if False in said_of.values():
                return False
            if authors is None and any(map(said_of.get, repositories.confirmed_aliases(repository))):
                return True
        return catalog.is_enabled(state, server.id, None, repository, authors)

    def is_on_for(self, server: Server, caller: Caller) -> bool:
        return self.is_on(server, caller.session, self._policies.repository_of(caller))

    def may_choose(self) -> bool:
        """Whether this device may turn the team's servers on."""
        return (authors := self._policies.authors()) is None or self._key in authors

    def is_proposal(self, server: Server) -> bool:
        """A member has installed it, where only an admin's definition counts."""
        return server.author is not None and not catalog.defining(
            self._replica.state, server.id, self._policies.authors()
        )

    def require_changeable(self, server: Server, hint: str = "ask one to run this") -> None:
        if server.author and not self.may_choose() and not self.is_proposal(server):
            raise HiveError(f"the team's policy leaves it to admins to change {server.id}", hint)

    def prohibition(self, server: Server, repository: str) -> HiveError | None:
        """Why a server may not run here at all."""
        if server.author and self._writer.is_removed:
            return HiveError(
                "this device was removed from the team, so it runs none of its servers", "ask an admin for a new invite"
            )
        if not self._policies.in_force():
            return None
        if ruling := self._policies.closing(server.id, repository):
            return HiveError(
                f"{server.id} is denied, because {self._policies.cause(ruling)}", "only an admin can change that"
            )
        barring = self._policies.barring_personal()
        if barring and server.author is None:
            return HiveError(
                f"the policy {barring} allows no personal servers", f"remove {server.id}, and install it for the team"
            )
        override = self.own.overrides.get(server.id) if server.author else None
        if override and ((barring and override.words) or not self.may_choose()):
            return HiveError(
                f"the team's policy allows no override of {server.id}", f"run `hive mcp override {server.id} --clear`"
            )
        return self._lack(server) if server.definition.transport == "stdio" else None

    def _lack(self, server: Server) -> HiveError | None:
        """What a policy requires of a local server, and this one does not have."""
        id, first_that = server.id, self._policies.first_that
        approve = f"run `hive approve server:{id}`" if server.upgrade else ""
        if not server.definition.sandbox and (name := first_that(lambda policy: policy.require_sandbox)):
            return HiveError(
                f"the policy {name} requires a sandbox, and {id} has none", approve or f"run `hive mcp sandbox {id}`"
            )
        if (name := first_that(lambda policy: policy.require_pins)) and is_pinned(self.runnable(server)) is False:
            return HiveError(
                f"the policy {name} requires pinned versions, and {id} has none", approve or f"run `hive mcp pin {id}`"
            )
        return None

    def prohibition_for(self, server: Server, caller: Caller) -> HiveError | None:
        return self.prohibition(server, self._policies.repository_of(caller))

    def rulebook(self, id: str) -> Rulebook:
        """The team's word binds a personal server too, or its id would be a way around a lock."""
        return self._policies.rulebook(self.own.rules(id))

    def team_writes(self, id: str) -> list[bytes]:
        state = self._replica.state
        in_projects = (
            state.live(McpSwitched.table, key) for key in sorted(state.registers(McpSwitched.table)) if key[0] == id
        )
        return [
            w.id
            for writes in (
                state.live(McpInstalled.table, (id,)),
                state.live(McpEnabled.table, (id, None)),
                *in_projects,
            )
            for w in writes
        ]

    def is_approved(self, server: Server) -> bool:
        """A narrower sandbox needs no approval."""
        approved, definition = self.own.approved.get(server.id), server.definition
        return approved == definition or (approved is not None and approved.narrowed_to(definition) == definition)

    async def approve(self, server: Server) -> None:
        async with self.personal.edit() as personal:
            personal.approved[server.id] = server.definition

    async def keep_narrowings(self) -> None:
        """Store each narrower sandbox as approved, so that going back to a wider one needs approval again."""

        def narrowed() -> dict[str, Definition]:
            approved = (server for server in self.all() if self.is_approved(server))
            return {one.id: one.definition for one in approved if self.own.approved[one.id] != one.definition}

        if narrowed():
            async with self.personal.edit() as personal:  # An approval may have been stored while this waited.
                personal.approved |= narrowed()

    def masks_secrets(self, id: str) -> bool:
        override = self.own.overrides.get(id)
        return not (override and override.unmasked)

    def runnable(self, server: Server) -> Definition:
        """The definition with this device's override."""
        override = self.own.overrides.get(server.id)
        return override.applied_to(server.definition) if override else server.definition

    def values(self, server: Server, caller: Caller) -> ServerValues:
        def shared() -> list[vault.SecretShared]:
            return [write.event for write in vault.shared(self._replica.state, self._policies.authors())]

        return ServerValues(server.id, self.runnable(server), self._secrets, self._terminals.of_caller(caller), shared)

    def installer(self, server: Server) -> str:
        return self._replica.membership.name_of(server.author) if server.author else "this device"

    @property
    def own(self) -> PersonalSettings:
        """What this device says about servers, now."""
        return self.personal.value

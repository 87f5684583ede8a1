"""Taking a workspace off this device, without losing what exists only here."""

from contextlib import suppress

from hive_protocol.membership import Member
from hived.api.caller import Caller
from hived.api.clients import PrepareToLeave
from hived.api.command import Outcome
from hived.api.errors import ConfirmationError, HiveError
from hived.api.history import WriteBackup
from hived.api.sessions import DeleteSession
from hived.api.team import SyncPeers
from hived.base.wording import bulleted, listed
from hived.core.core import Core
from hived.core.device.ids import new_id
from hived.daemon.leaving.unlinking import Unlinking
from hived.team.history.backups import Backups
from hived.team.peers import Peers
from hived.work.agents.feature import AgentsFeature
from hived.work.sessions.feature import SessionsFeature

SYNC_S = 10


class Leaving:
    def __init__(
        self, core: Core, peers: Peers, agents: AgentsFeature, sessions: SessionsFeature, unlinking: Unlinking
    ) -> None:
        self._writer = core.writer
        self._replica = core.writer.replica
        self._folder = core.device.folder
        self._projects = core.device.projects
        self._peers = peers
        self._agents = agents
        self._remover = sessions.remover
        self._session_store = sessions.store
        self._unlinking = unlinking

    @PrepareToLeave.handler
    async def prepare(self, caller: Caller, request: PrepareToLeave) -> Outcome:
        await self._require_saved(caller)
        if not request.yes:
            raise ConfirmationError("leaving needs confirmation", preview=self._preview())
        await self._agents.panes.end_agents(self._agents.store.all())
        if not self._writer.refusal():
            for own in self._session_store.all("active", "corrupted", "recycled"):
                await self._remover.delete(caller, DeleteSession(session=own.session.id, force=True))
            await self._agents.store.close([one for one in self._agents.store.all() if not one.is_closed])
        await self._require_saved(caller)  # an agent may have written until the last moment
        notes = await self._hand_over(caller)
        for project in self._projects():
            notes += await self._unlinking.remove(project)
        notes += await self._unlinking.leave_machine()
        if (key := self._folder.home.recovery_key(self._folder.workspace)).exists():
            notes.append(f"the recovery key stays, in {key}")
        if self._others() and self._replica.membership.role(self._writer.key) and not self._writer.is_removed:
            name = self._replica.membership.name_of(self._writer.key)
            notes.append(f"a device cannot remove itself: ask an admin to run `hive members remove {name}`")
        return Outcome(changed=True, notes=notes)

    async def _require_saved(self, caller: Caller) -> None:
        for own in self._session_store.all("active", "corrupted", "recycled"):
            unsaved = await self._remover.work(caller, own)
            if work := [*unsaved.phrases(), *([listed(unsaved.extras)] if unsaved.extras else [])]:
                raise HiveError(
                    f"the session {own.session.name} has {'; '.join(work)}",
                    f"push it, or give it up with `hive session delete {own.session.id} --force` and then "
                    "`hive session prune --rescues`",
                )
        if names := [own.session.name for own in self._remover.rescued()]:
            raise HiveError(
                f"the only copy of the work in {', '.join(names)} is a rescue copy here",
                "`hive session restore` brings one back, and `hive session prune --rescues` deletes them",
            )

    def _others(self) -> list[Member]:
        return [member for member in self._replica.membership.present() if member.key != self._writer.key]

    def _preview(self) -> str:
        lines = [f"take hive out of {place}" for place in (*self._projects(), "your agents' settings")]
        lines += [f"end the session {own.session.name}" for own in self._session_store.all("active")]
        lines += [f"end the agent {one.name}" for one in self._agents.store.all() if one.has_pane]
        lines.append("delete this device's key, log, secrets and logins, so that only a new invite brings it back")
        if (others := self._others()) and not any(member.role == "admin" for member in others):
            lines.append("leave the team with no admin, unless you first run `hive members promote NAME --role admin`")
        return f"Leaving {self._replica.membership.name} would:\n{bulleted(lines, len(lines))}"

    async def _hand_over(self, caller: Caller) -> list[str]:
        """See to it that the log outlives this copy."""
        with suppress(HiveError):
            synced = await self._peers.sync(caller, SyncPeers(timeout=SYNC_S))
            if synced["synced"] or ((mailbox := synced["mailbox"]) and mailbox["fetched"] and not mailbox["unsent"]):
                return []
        path = self._folder.home.path / f"left-{self._folder.workspace[:12]}-{new_id()}.backup"
        await Backups(self._writer, self._folder).backup(caller, WriteBackup(path=str(path)))
        return [f"no peer could be given the whole log, so it is saved in {path}, for `hive restore`"]

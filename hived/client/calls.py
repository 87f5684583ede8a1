"""The public calls, written once. `Hive` runs each where it is called, and `AsyncHive` on a worker thread."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hived.api.agents import AgentReport, ListAgents
from hived.api.approvals import Approval, Approve, ListApprovals, Reject
from hived.api.asking import Freeze, FreezeReport, Requested, RequestGrant, Thaw
from hived.api.audit import EVERY_CALL, Cost, CostGrouping, DeviceStatus, ListMembers, ListOwnCalls, OwnCall, SumCosts
from hived.api.clients import GuardReport, ShowGuard
from hived.api.command import Outcome
from hived.api.errors import HiveError
from hived.api.gateway import CallTool, ListTools, ToolReport
from hived.api.history import (
    Backup,
    Conflict,
    Explain,
    Explanation,
    ListConflicts,
    ReadEvents,
    UndoEvent,
    Verification,
    VerifyLog,
    WriteBackup,
)
from hived.api.inbox import InboxItem, ListInbox
from hived.api.policy import GetTrust, Level, ListTrust, SetTrust, Trial, TrustReport, TryOnTeam
from hived.api.queue import (
    LandMode,
    LandReviewed,
    RequestChanges,
    RunnerReport,
    ShowReview,
    StartRunner,
    StopRunner,
    WorkReview,
)
from hived.api.servers import (
    AddServer,
    DisableServer,
    EnableServer,
    Installation,
    InstallServers,
    ListSecrets,
    ListServers,
    RemoveServer,
    Secret,
    ServerReport,
    SetSecret,
    ShowServer,
    UnsetSecret,
)
from hived.api.sessions import ListSessions, NewSession, SessionReport
from hived.api.status import GetPastStatus, GetStatus, PastState, Status
from hived.api.team import (
    AddPeer,
    CreateInvite,
    Invite,
    Listen,
    Listening,
    ListPeers,
    Peer,
    PromoteMember,
    Removal,
    RemoveMember,
    Role,
    Synced,
    SyncPeers,
)
from hived.api.todos import ImportedPlan, ImportPlan, ListTodos, Todo
from hived.client.channel import Channel
from hived.client.events import EventPages
from hived.client.methods import CallMethod, StreamMethod
from hived.client.sources import PathLike, read_file, read_source
from hived.client.trying import run_trial

if TYPE_CHECKING:
    from hived.api.council import RunReport


class Calls:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    @CallMethod
    def guard(self) -> GuardReport:
        """Whether each agent on this machine is guarded, and which folders are exempt."""
        return self._channel.call(ShowGuard())

    @CallMethod
    def try_policy(
        self,
        file: PathLike | None = None,
        *,
        lines: Sequence[str] | None = None,
        team: bool = False,
        progress: Callable[[int, int], object] = lambda done, total: None,
    ) -> Trial:
        """Judge this device's record, or some lines of shell, by a file or by the policies in force."""
        if team:
            if not file:
                raise HiveError("a trial on the team needs a file", "`hive policy show` prints the one in force")
            return self._channel.call(TryOnTeam(content=read_file(file), source=str(file)))
        return run_trial(self._channel, read_file(file) if file else None, str(file or ""), lines, progress)

    @CallMethod
    def request(self, *, duration: str = "1h", reason: str = "") -> Requested:
        """Ask for an exception for the last call that was stopped on this device."""
        return self._channel.call(RequestGrant(duration=duration, reason=reason))

    @CallMethod
    def freeze(
        self,
        *,
        server: str | None = None,
        member: str | None = None,
        reason: str = "",
        timeout: float = 5,
        yes: bool = False,
    ) -> FreezeReport:
        return self._channel.call(Freeze(server=server, member=member, reason=reason, timeout=timeout, yes=yes))

    @CallMethod
    def thaw(self, *, server: str | None = None, member: str | None = None, yes: bool = False) -> Outcome:
        return self._channel.call(Thaw(server=server, member=member, yes=yes))

    @CallMethod
    def costs(self, by: CostGrouping = "member", *, since_ms: int = 0) -> list[Cost]:
        return self._channel.call(SumCosts(where=EVERY_CALL | {"since_ms": since_ms}, by=by))

    @CallMethod
    def own_calls(self, *, last: int = 100, since_ms: int = 0, run: str | None = None) -> list[OwnCall]:
        """The latest calls in this device's private record, newest first."""
        where = EVERY_CALL | {"since_ms": since_ms, "run": run}
        return self._channel.call(ListOwnCalls(where=where, last=last))["calls"]

    @CallMethod
    def down(self) -> bool:
        """Stop the daemon. False if it was not running."""
        return self._channel.stop_daemon()

    @CallMethod
    def status(self) -> Status:
        return self._channel.call(GetStatus())

    @CallMethod
    def status_at(self, event: str | int) -> PastState:
        return self._channel.call(GetPastStatus(event=str(event)))

    # The team

    @CallMethod
    def invite(
        self,
        *,
        listen: str | None = None,
        advertise: Sequence[str] = (),
        role: Role = "member",
        expires: str = "24h",
        person: str | None = None,
    ) -> Invite:
        return self._channel.call(
            CreateInvite(listen=listen, advertise=many(advertise), role=role, expires=expires, person=person)
        )

    @CallMethod
    def members(self) -> list[DeviceStatus]:
        return self._channel.call(ListMembers())

    @CallMethod
    def promote(self, name: str, role: Role, *, recovery_key: PathLike | None = None) -> Outcome:
        key = read_file(recovery_key) if recovery_key else None
        return self._channel.call(PromoteMember(name=name, role=role, recovery_key=key))

    @CallMethod
    def remove_member(
        self,
        name: str,
        *,
        reason: str = "",
        void_from: str | None = None,
        accept_late: bool = False,
        offline: bool = False,
        recovery_key: PathLike | None = None,
        yes: bool = False,
    ) -> Removal:
        key = read_file(recovery_key) if recovery_key else None
        return self._channel.call(
            RemoveMember(
                name=name,
                reason=reason,
                recovery_key=key,
                yes=yes,
                void_from=void_from,
                accept_late=accept_late,
                offline=offline,
            )
        )

    @CallMethod
    def peers(self) -> list[Peer]:
        return self._channel.call(ListPeers())

    @CallMethod
    def listen(self, address: str, *, advertise: Sequence[str] = ()) -> Listening:
        return self._channel.call(Listen(address=address, advertise=many(advertise)))

    @CallMethod
    def add_peer(self, address: str) -> list[Peer]:
        return self._channel.call(AddPeer(address=address))

    @CallMethod
    def sync(self, *, timeout: float = 30) -> Synced:
        return self._channel.call(SyncPeers(timeout=timeout))

    # Servers, trust and secrets

    @CallMethod
    def install(
        self,
        source: PathLike,
        *,
        id: str | None = None,
        keep_local: Sequence[str] = (),
        local: bool = False,
        yes: bool = False,
    ) -> Installation:
        """`source` is a file, an https URL, `owner/repo/path` on GitHub, or `linear`."""
        content, name = read_source(source)
        return self._channel.call(
            InstallServers(content=content, source=name, id=id, keep_local=many(keep_local), local=local, yes=yes)
        )

    @CallMethod
    def add_server(
        self,
        id: str,
        entry: Mapping[str, Any],
        *,
        keep_local: Sequence[str] = (),
        local: bool = False,
        yes: bool = False,
    ) -> Installation:
        """`entry` is what a manifest holds for one server, such as `{"command": "uvx", "args": [...]}`."""
        return self._channel.call(
            AddServer(id=id, entry=dict(entry), keep_local=many(keep_local), local=local, yes=yes)
        )

    @CallMethod
    def servers(self) -> list[ServerReport]:
        return self._channel.call(ListServers())

    @CallMethod
    def server(self, id: str) -> ServerReport:
        return self._channel.call(ShowServer(id=id))

    @CallMethod
    def enable(
        self, id: str, *, session: str | None = None, project: bool = False, local: bool = False, yes: bool = False
    ) -> Outcome:
        return self._channel.call(EnableServer(id=id, session=session, local=local, yes=yes, project=project))

    @CallMethod
    def disable(self, id: str, *, session: str | None = None, project: bool = False, local: bool = False) -> Outcome:
        return self._channel.call(DisableServer(id=id, session=session, local=local, project=project))

    @CallMethod
    def tools(self, id: str | None = None) -> list[ToolReport]:
        return self._channel.call(ListTools(id=id))

    @CallMethod
    def call(self, id: str, tool: str, arguments: Mapping[str, Any] = {}) -> dict[str, Any]:
        """The tool's result, as MCP has it."""
        return self._channel.call(CallTool(id=id, tool=tool, arguments=dict(arguments)))

    @CallMethod
    def approvals(self) -> list[Approval]:
        return self._channel.call(ListApprovals())

    @CallMethod
    def approve(
        self, item: str, *, token: str | None = None, duration: str | None = None, yes: bool = False
    ) -> Outcome:
        """With the `token` of an entry of `approvals`, this approves exactly what that entry showed."""
        return self._channel.call(Approve(item=item, token=token, duration=duration, yes=yes))

    @CallMethod
    def reject(self, item: str) -> Outcome:
        return self._channel.call(Reject(item=item))

    @CallMethod
    def remove_server(self, id: str, *, yes: bool = False) -> Outcome:
        return self._channel.call(RemoveServer(id=id, yes=yes))

    @CallMethod
    def set_trust(
        self, server: str, tool: str, level: Level | None, *, session: str | None = None, lock: bool = False
    ) -> Outcome:
        """A level of None unsets."""
        return self._channel.call(SetTrust(server=server, tool=tool, level=level, session=session, lock=lock))

    @CallMethod
    def trust(self, server: str, tool: str, *, session: str | None = None) -> Level:
        """The level that applies to a call."""
        return self._channel.call(GetTrust(server=server, tool=tool, session=session))

    @CallMethod
    def trust_list(self) -> list[TrustReport]:
        return self._channel.call(ListTrust())

    @CallMethod
    def set_secret(self, name: str, value: str, *, server: str | None = None) -> None:
        self._channel.call(SetSecret(name=name, value=value, server=server))

    @CallMethod
    def unset_secret(self, name: str, *, server: str | None = None) -> None:
        self._channel.call(UnsetSecret(name=name, server=server))

    @CallMethod
    def secrets(self) -> list[Secret]:
        return self._channel.call(ListSecrets())

    # Sessions, agents and runs

    @CallMethod
    def new_session(
        self,
        name: str,
        *,
        remote: str | None = None,
        base: str | None = None,
        prompt: str = "",
        here: bool = False,
        branch: str | None = None,
        harness: str | None = None,
        todo: str | None = None,
    ) -> SessionReport:
        return self._channel.call(
            NewSession(
                name=name, remote=remote, base=base, prompt=prompt, here=here, branch=branch, harness=harness, todo=todo
            )
        )

    @CallMethod
    def sessions(self) -> list[SessionReport]:
        return self._channel.call(ListSessions())

    @CallMethod
    def agents(self) -> list[AgentReport]:
        return self._channel.call(ListAgents())

    @CallMethod
    def todos(self, *, everything: bool = False) -> list[Todo]:
        return self._channel.call(ListTodos(everything=everything))

    @CallMethod
    def import_plan(self, file: PathLike, *, assignee: str = "") -> ImportedPlan:
        return self._channel.call(ImportPlan(content=read_file(file), source=str(file), assignee=assignee))

    @CallMethod
    def work(
        self,
        *,
        jobs: int | None = None,
        harness: str | None = None,
        retries: int | None = None,
        review: str | None = None,
        land: LandMode | None = None,
        budget: float | None = None,
        timeout: str | None = None,
        authors: Sequence[str] | None = None,
        unconfined: bool | None = None,
    ) -> RunnerReport:
        """Start this project's runner. With no flags, it goes on as it was started."""
        flags: dict[str, Any] = {"jobs": jobs, "harness": harness, "retries": retries, "review": review, "land": land}
        flags |= {"budget": budget, "timeout": timeout, "authors": authors and many(authors), "unconfined": unconfined}
        given = {name: value for name, value in flags.items() if value is not None}
        return self._channel.call(StartRunner(keeps_flags=not given, **given))

    @CallMethod
    def stop_work(self) -> RunnerReport | None:
        return self._channel.call(StopRunner())

    @CallMethod
    def review(self, todo: str | None = None, *, whole: bool = False) -> WorkReview | None:
        return self._channel.call(ShowReview(todo=todo, whole=whole))

    @CallMethod
    def land(self, todo: str) -> Todo:
        """Land work that waits for review."""
        return self._channel.call(LandReviewed(todo=todo))

    @CallMethod
    def request_changes(self, todo: str, text: str) -> Todo:
        return self._channel.call(RequestChanges(todo=todo, text=text))

    @CallMethod
    def inbox(self) -> list[InboxItem]:
        """What needs this device's person, and their unread mail, which stays unread."""
        return self._channel.call(ListInbox())

    @CallMethod
    def runs(self) -> "list[RunReport]":
        from hived.api.council import ListRuns  # here, so that other commands start sooner

        return self._channel.call(ListRuns())

    # History

    @StreamMethod
    def events(
        self,
        *,
        kinds: Sequence[str] = (),
        since: str | None = None,
        last: int | None = None,
        author: str | None = None,
        activity: bool = False,
        follow: bool = False,
    ) -> EventPages:
        """History, oldest first, and with `follow` then live events, across restarts of the daemon."""
        query = ReadEvents(kinds=many(kinds), since=since, last=last, author=author, activity=activity)
        return EventPages(self._channel, query, follow)

    @CallMethod
    def why(self, server: str, tool: str | None = None, *, session: str | None = None) -> Explanation:
        return self._channel.call(Explain(server=server, tool=tool, session=session))

    @CallMethod
    def conflicts(self) -> list[Conflict]:
        return self._channel.call(ListConflicts())

    @CallMethod
    def undo(self, event: str | int) -> Outcome:
        return self._channel.call(UndoEvent(event=str(event)))

    @CallMethod
    def verify(self, *, repair: bool = False) -> Verification:
        return self._channel.call(VerifyLog(repair=repair))

    @CallMethod
    def backup(self, path: PathLike, *, yes: bool = False) -> Backup:
        return self._channel.call(WriteBackup(path=str(Path(path).resolve()), yes=yes))


def many(words: Sequence[str]) -> tuple[str, ...]:
    return (words,) if isinstance(words, str) else tuple(words)

"""The blocking client: one method a command."""

import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, cast

from hived import reports
from hived.api.errors import DaemonGoneError
from hived.client.channel import Channel
from hived.client.sources import PathLike, read_file, read_source
from hived.core.device.checkout import locate
from hived.core.device.paths import Home
from hived.reports import Level, Role

FOLLOW_WAIT_S = 10
RETRY_S = 0.1


class Event:
    """An entry of the log. Later versions may add attributes."""

    position: int
    cursor: str
    id: str
    kind: str
    author: str
    device: str
    time: str
    data: dict[str, Any]
    void: bool
    summary: str

    def __init__(self, entry: reports.Entry) -> None:
        vars(self).update(entry)

    def __repr__(self) -> str:
        return f"<Event {self.position} {self.kind} by {self.author}>"


class EventPages:
    """A place in the event stream. Each call to `fetch` moves it on by one page."""

    def __init__(self, channel: Channel, follow: bool, **query: Any) -> None:
        self.is_over = False
        self._channel = channel
        self._follow = follow
        self._query = query
        self._has_begun = False

    def fetch(self) -> list[Event]:
        send = self._channel.poll if self._has_begun else self._channel.call
        try:
            wait = FOLLOW_WAIT_S if self._follow and self._has_begun else 0
            page: reports.EntryPage = send("events", self._query | {"wait": wait})
        except DaemonGoneError:
            time.sleep(RETRY_S)
            if not self._follow:
                raise
            return []
        self._has_begun, self.is_over = True, not (self._follow or page["more"])
        self._query |= {"since": page["cursor"], "last": None}
        return [Event(entry) for entry in page["events"]]


class Hive:
    """A workspace, through its daemon. Get one from `connect`. Threads may share it."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def _call(self, command: str, /, **args: object) -> Any:
        return self._channel.call(command, args)

    def down(self) -> bool:
        """Stop the daemon. False if it was not running."""
        return self._channel.stop_daemon()

    def status(self) -> reports.Status:
        return cast(reports.Status, self._call("status"))

    def status_at(self, event: str) -> reports.PastState:
        return cast(reports.PastState, self._call("status.at", event=event))

    # The team

    def invite(
        self, *, listen: str | None = None, advertise: Sequence[str] = (), role: Role = "member", expires: str = "24h"
    ) -> reports.Invite:
        result = self._call("invite", listen=listen, advertise=many(advertise), role=role, expires=expires)
        return cast(reports.Invite, result)

    def members(self) -> list[reports.MemberReport]:
        return cast(list[reports.MemberReport], self._call("members.list"))

    def promote(self, name: str, role: Role, *, recovery_key: PathLike | None = None) -> reports.Outcome:
        key = recovery_key and read_file(recovery_key)
        return cast(reports.Outcome, self._call("members.promote", name=name, role=role, recovery_key=key))

    def remove_member(
        self,
        name: str,
        *,
        reason: str = "",
        void_from: str | None = None,
        accept_late: bool = False,
        recovery_key: PathLike | None = None,
        yes: bool = False,
    ) -> reports.Removal:
        cut = {"void_from": void_from, "accept_late": accept_late}
        key = recovery_key and read_file(recovery_key)
        result = self._call("members.remove", name=name, reason=reason, recovery_key=key, yes=yes, **cut)
        return cast(reports.Removal, result)

    def peers(self) -> list[reports.Peer]:
        return cast(list[reports.Peer], self._call("peers.list"))

    def listen(self, address: str, *, advertise: Sequence[str] = ()) -> reports.Listening:
        return cast(reports.Listening, self._call("peers.listen", address=address, advertise=many(advertise)))

    def add_peer(self, address: str) -> list[reports.Peer]:
        return cast(list[reports.Peer], self._call("peers.add", address=address))

    def sync(self, *, timeout: float = 30) -> reports.Synced:
        return cast(reports.Synced, self._call("sync", timeout=timeout))

    # Servers, trust and secrets

    def install(
        self,
        source: PathLike,
        *,
        id: str | None = None,
        keep_local: Sequence[str] = (),
        local: bool = False,
        yes: bool = False,
    ) -> reports.Installation:
        """`source` is a file, an https URL, `owner/repo/path` on GitHub, or `linear`."""
        content, name = read_source(source)
        result = self._call(
            "mcp.install", content=content, source=name, id=id, keep_local=many(keep_local), local=local, yes=yes
        )
        return cast(reports.Installation, result)

    def add_server(
        self,
        id: str,
        entry: Mapping[str, Any],
        *,
        keep_local: Sequence[str] = (),
        local: bool = False,
        yes: bool = False,
    ) -> reports.Installation:
        """`entry` is what a manifest holds for one server, such as `{"command": "uvx", "args": [...]}`."""
        result = self._call("mcp.add", id=id, entry=dict(entry), keep_local=many(keep_local), local=local, yes=yes)
        return cast(reports.Installation, result)

    def servers(self) -> list[reports.ServerReport]:
        return cast(list[reports.ServerReport], self._call("mcp.list"))

    def server(self, id: str) -> reports.ServerReport:
        return cast(reports.ServerReport, self._call("mcp.show", id=id))

    def enable(self, id: str, *, session: str | None = None, local: bool = False, yes: bool = False) -> reports.Outcome:
        return cast(reports.Outcome, self._call("mcp.enable", id=id, session=session, local=local, yes=yes))

    def disable(self, id: str, *, session: str | None = None, local: bool = False) -> reports.Outcome:
        return cast(reports.Outcome, self._call("mcp.disable", id=id, session=session, local=local))

    def tools(self, id: str | None = None) -> list[reports.ToolReport]:
        return cast(list[reports.ToolReport], self._call("mcp.tools", id=id))

    def call(self, id: str, tool: str, arguments: Mapping[str, Any] = {}) -> dict[str, Any]:
        """The tool's result, as MCP has it."""
        return cast(dict[str, Any], self._call("mcp.call", id=id, tool=tool, arguments=dict(arguments)))

    def approvals(self) -> list[reports.Approval]:
        return cast(list[reports.Approval], self._call("approvals"))

    def approve(self, item: str, *, token: str | None = None, yes: bool = False) -> reports.Outcome:
        """With the `token` of an entry of `approvals`, this approves exactly what that entry showed."""
        return cast(reports.Outcome, self._call("approve", item=item, token=token, yes=yes))

    def reject(self, item: str) -> reports.Outcome:
        return cast(reports.Outcome, self._call("reject", item=item))

    def remove_server(self, id: str, *, yes: bool = False) -> reports.Outcome:
        return cast(reports.Outcome, self._call("mcp.remove", id=id, yes=yes))

    def set_trust(
        self, server: str, tool: str, level: Level | None, *, session: str | None = None, lock: bool = False
    ) -> reports.Outcome:
        """A level of None unsets."""
        result = self._call("trust.set", server=server, tool=tool, level=level, session=session, lock=lock)
        return cast(reports.Outcome, result)

    def trust(self, server: str, tool: str, *, session: str | None = None) -> Level:
        """The level that applies to a call."""
        return cast(Level, self._call("trust.get", server=server, tool=tool, session=session))

    def trust_list(self) -> list[reports.TrustReport]:
        return cast(list[reports.TrustReport], self._call("trust.list"))

    def set_secret(self, name: str, value: str, *, server: str | None = None) -> None:
        self._call("secret.set", name=name, value=value, server=server)

    def unset_secret(self, name: str, *, server: str | None = None) -> None:
        self._call("secret.unset", name=name, server=server)

    def secrets(self) -> list[reports.Secret]:
        return cast(list[reports.Secret], self._call("secret.list"))

    # Sessions, agents and runs

    def new_session(
        self, name: str, *, remote: str | None = None, base: str | None = None, prompt: str = "", here: bool = False
    ) -> reports.SessionReport:
        result = self._call("session.new", name=name, remote=remote, base=base, prompt=prompt, here=here)
        return cast(reports.SessionReport, result)

    def sessions(self) -> list[reports.SessionReport]:
        return cast(list[reports.SessionReport], self._call("session.list"))

    def agents(self) -> list[reports.AgentReport]:
        return cast(list[reports.AgentReport], self._call("agent.list"))

    def runs(self) -> list[reports.RunReport]:
        return cast(list[reports.RunReport], self._call("council.list"))

    # History

    def events(
        self,
        *,
        kinds: Sequence[str] = (),
        since: str | None = None,
        last: int | None = None,
        author: str | None = None,
        activity: bool = False,
        follow: bool = False,
    ) -> Iterator[Event]:
        """History, oldest first, and with `follow` then live events, across restarts of the daemon."""
        query = {"kinds": many(kinds), "since": since, "last": last, "author": author, "activity": activity}
        subscription = EventPages(self._channel, follow, **query)
        while not subscription.is_over:
            yield from subscription.fetch()

    def why(self, server: str, tool: str | None = None, *, session: str | None = None) -> reports.Explanation:
        return cast(reports.Explanation, self._call("why", server=server, tool=tool, session=session))

    def conflicts(self) -> list[reports.Conflict]:
        return cast(list[reports.Conflict], self._call("conflicts"))

    def undo(self, event: str) -> reports.Outcome:
        return cast(reports.Outcome, self._call("undo", event=event))

    def verify(self, *, repair: bool = False) -> reports.Verification:
        return cast(reports.Verification, self._call("verify", repair=repair))

    def backup(self, path: PathLike, *, yes: bool = False) -> reports.Backup:
        return cast(reports.Backup, self._call("backup", path=str(Path(path).resolve()), yes=yes))


def connect(path: PathLike = ".", *, home: PathLike | None = None) -> Hive:
    """The workspace that a folder belongs to. Its daemon is started when first needed."""
    return Hive(Channel(*locate(Path(path), Home(home))))


def many(words: Sequence[str]) -> list[str]:
    return [words] if isinstance(words, str) else list(words)

"""The team's vault commands, as this device has approved them."""

import functools
from collections.abc import Sequence

from hive_protocol.draft import Draft
from hive_protocol.projections import vault
from hive_protocol.projections.vault import SecretShared
from hive_protocol.registers import Write
from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.core.approvals.request import ApprovalRequest
from hived.core.core import Core
from hived.core.device.secrets import VaultCommand
from hived.govern.enforcing.policies import Policies
from hived.govern.servers.launches import secret_item
from hived.govern.servers.servers import Servers


class TeamVault:
    def __init__(self, servers: Servers, core: Core, policies: Policies) -> None:
        self._servers = servers
        self._secrets = core.device.secrets
        self._writer = core.writer
        self._replica = core.writer.replica
        self._policies = policies

    async def follow_team(self) -> None:
        """A rotation or a withdrawal needs no approval. Another command does, and until then the old one serves."""
        for (server, name), entry in self._secrets.entries().items():
            if isinstance(entry, str) or not entry.is_teams:
                continue
            writes = self.shared(name, server)
            if not writes or (writes[0].event.command != entry.text and self._is_by_removed(entry)):
                await self._secrets.drop(name, server)
            elif writes[0].event.command == entry.text and not entry.revision.startswith(writes[0].id.hex()):
                await self._adopt(writes[0])

    async def waiting(self) -> list[ApprovalRequest]:
        entries, requests = self._secrets.entries(), []
        for write in self.shared():
            event, here = write.event, entries.get((write.event.server, write.event.name))
            if isinstance(here, VaultCommand) and here.is_teams and here.text == event.command:
                continue
            old = f"`{here.text}`" if isinstance(here, VaultCommand) else "the value that is stored here"
            shown = [
                f"{self._replica.membership.name_of(write.author)} shares a command for the secret {event.label()}:",
                f"  {event.command}".replace("\n", "\\n"),
                "It would run as you, outside any sandbox, whenever a server that needs the secret starts.",
                *([f"It takes the place of {old}."] if here else []),
            ]
            item, summary = secret_item(event), f"read {event.label()} with `{event.command}`"
            requests.append(ApprovalRequest(item, summary, "\n".join(shown), functools.partial(self._grant, write)))
        return requests

    async def _grant(self, write: Write[SecretShared], approver: Caller) -> list[str]:
        await self._adopt(write)
        return self.shadows(write.event.name, write.event.server)

    async def _adopt(self, write: Write[SecretShared]) -> None:
        command = VaultCommand(write.event.command or "", write.id.hex(), is_teams=True)
        await self._secrets.put({write.event.name: command}, write.event.server)

    def shared(self, *key: str | None) -> list[Write[SecretShared]]:
        """All of the team's, or that for one name and server."""
        writes = [] if self._writer.is_removed else vault.shared(self._replica.state, self._policies.authors())
        writes = [write for write in writes if not self._is_removed(write.author)]
        return [write for write in writes if key in ((), (write.event.name, write.event.server))]

    def _is_removed(self, author: bytes) -> bool:
        membership = self._replica.membership
        member = membership.members.get(author)
        return bool(member and member.removal)

    def _is_by_removed(self, command: VaultCommand) -> bool:
        """The revision of a team's command begins with the id of the commit that shared it."""
        place = self._replica.place_of(bytes.fromhex(command.revision[:64]))
        return bool(place and self._is_removed(self._replica.graph.lanes[place.lane].author))

    async def share(self, events: Sequence[SecretShared]) -> None:
        def share(draft: Draft) -> None:
            if not self._servers.may_choose():
                raise HiveError("the team's policy leaves servers and their secrets to admins", "leave out --team")
            for event in events:
                draft.append(event)

        await self._writer.append(share)

    async def rotate(self, name: str) -> bool:
        """Make every device read it again. Only what was approved here is signed anew, and returns whether any was."""

        def is_approved(event: SecretShared) -> bool:
            here = self._secrets.entries().get((event.server, event.name))
            return event.name == name and isinstance(here, VaultCommand) and here.text == event.command

        def rotate(draft: Draft) -> bool:
            events = [
                write.event for write in vault.shared(draft, self._policies.authors()) if is_approved(write.event)
            ]
            for event in events:
                draft.append(SecretShared(name, event.server, event.command))
            return bool(events)

        return self._servers.may_choose() and not self._writer.refusal() and await self._writer.append(rotate)

    def shadows(self, name: str, server: str | None) -> list[str]:
        """What still comes before an entry that has just been set."""
        entries, own = self._secrets.entries(), self._servers.own
        notes = [
            f"{id} keeps its own {name}: replace it with `hive secret set {name} --server {id}`, "
            f"or let it use this one with `hive secret unset {name} --server {id}`"
            for (id, stored), entry in entries.items()
            if id and not server and stored == name and entry != entries[None, name]
        ]
        overridden = (id for id, override in own.overrides.items() if "${" not in override.env.get(name, "${"))
        return notes + [
            f"the override of {id} sets {name} itself: see `hive mcp show {id}`"
            for id in overridden
            if server in (None, id)
        ]

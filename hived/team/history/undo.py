"""`hive undo`: a new event that puts back what an earlier one replaced."""

from typing import Any

import msgspec

from hive_protocol.draft import Draft
from hive_protocol.events import Setting, event_id, spell
from hive_protocol.projections import VOCABULARIES, catalog
from hive_protocol.projections.policy import admins_only
from hive_protocol.registers import Write
from hive_protocol.replica import counts
from hived.api.caller import Caller
from hived.api.command import Outcome
from hived.api.errors import HiveError
from hived.api.history import UndoEvent
from hived.clients.manifests.superseding import supersede
from hived.core.log.feed import Feed
from hived.core.log.writer import Writer

_UNDOABLE = ("grant.given", "mcp.", "trust.", "policy.")
_LEFT_TO_ADMINS = (catalog.McpInstalled, catalog.McpEnabled, catalog.McpSwitched)


class Undo:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._replica = writer.replica
        self._feed = Feed(writer.log)

    @UndoEvent.handler
    async def undo(self, caller: Caller, request: UndoEvent) -> Outcome:
        event = request.event

        def put_back(draft: Draft) -> list[str]:
            write, counted = self._read(event)
            undone = write.event
            if not isinstance(undone, Setting) or not undone.kind.startswith(_UNDOABLE):
                raise HiveError(
                    f"a {undone.kind} event cannot be undone",
                    "undo covers servers, trust, policies and grants; change anything else back with its own command",
                )
            if not counted:
                raise HiveError(f"{event} is void, so there is nothing to undo", "see `hive members list`")
            if undone.admin_only:
                self._writer.require_admin("undo a lock or a policy")
            live = draft.live(undone.table, undone.key(write.author))
            others = [other for other in live if other.id != write.id]
            if len(others) == len(live):
                raise HiveError(
                    f"{undone.subject()} has changed since {event}",
                    "undo the latest change first; `hive why` shows which that is",
                )
            earlier = None if undone.kind == "grant.given" else others[0] if others else self._replaced(write)
            restored = self._repeat(earlier, draft) if earlier else undone.blank()
            if restored is None:
                raise HiveError(f"{event} changed nothing, so there is nothing to undo", "see `hive why`")
            authors = admins_only(draft, self._replica.membership)
            if authors is not None and isinstance(restored, _LEFT_TO_ADMINS):
                self._writer.require_admin("change a server or turn one on, under this team's policy")
            if (
                isinstance(restored, catalog.McpInstalled)
                and isinstance(undone, catalog.McpInstalled)
                and undone.follows
            ):
                supersede(draft, undone, restored, authors)
                kept = f"a device that approved the change keeps it until `hive approve server:{restored.server}`"
                return [restored.describe(), kept]
            draft.append(restored)
            return [restored.describe()]

        return Outcome(changed=True, notes=await self._writer.append(put_back))

    def _read(self, spelled: str) -> tuple[Write[Any], bool]:
        (_, stored), index = self._feed.find(spelled)
        commit, header = stored.commit, stored.commit.header
        event: Any = VOCABULARIES[header.class_].read([commit.records[index]])[0]
        write = Write(event_id(commit.id, index), stored.place.depth, header.author, header.time_ms, event)
        return write, counts(self._replica.membership, stored, index, event)

    def _replaced(self, write: Write[Any]) -> Write[Any] | None:
        """The write that would have won without this one. Void writes are looked through."""
        register, candidates = (write.event.table, write.event.key(write.author)), []
        pending, seen = [write.resolve(ref) for ref in write.event.replaces], set()
        while pending:
            if (id := pending.pop()) in seen:
                continue
            seen.add(id)
            earlier, counted = self._read(spell(id))
            event = earlier.event
            if not isinstance(event, Setting) or (event.table, event.key(earlier.author)) != register:
                continue
            if counted:
                candidates.append(earlier)
            else:
                pending += [earlier.resolve(ref) for ref in event.replaces]
        return max(candidates, key=lambda w: (w.event.precedence(), w.depth, w.id), default=None)

    def _repeat(self, earlier: Write[Any], draft: Draft) -> Setting:
        event: Setting = msgspec.structs.replace(earlier.event, replaces=())
        if isinstance(event, catalog.McpEnabled | catalog.McpSwitched) and event.install:
            then = self._read(spell(earlier.resolve(event.install)))[0].event
            now = catalog.installation(draft, event.server)
            if not now or now.event.definition != getattr(then, "definition", None):
                raise HiveError(
                    f"{event.server} is no longer the server that was enabled",
                    f"check it with `hive mcp show {event.server}`, and enable it yourself",
                )
            event.install = now.id
        return event

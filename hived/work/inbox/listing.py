"""The one list of what needs a person: all that the features say is waiting, and then their mail."""

import typing
from collections.abc import Sequence

from hived.api.caller import Caller
from hived.api.inbox import InboxItem, ListInbox, NeedKind, ReadInbox
from hived.core.runtime.feature import Feature
from hived.work.inbox.inbox import Inbox


class InboxListing:
    def __init__(self, inbox: Inbox, features: Sequence[Feature]) -> None:
        self._inbox = inbox
        self._sources = [source for feature in features for source in feature.needs]

    @ReadInbox.handler
    async def read(self, caller: Caller, request: ReadInbox) -> list[InboxItem]:
        return await self._needs(caller) + await self._inbox.read(caller, request)

    @ListInbox.handler
    async def unread(self, caller: Caller, request: ListInbox) -> list[InboxItem]:
        return await self._needs(caller) + await self._inbox.unread(caller)

    async def _needs(self, caller: Caller) -> list[InboxItem]:
        items = [] if caller.agent else [item for source in self._sources for item in await source(caller)]
        return sorted(items, key=lambda item: (typing.get_args(NeedKind).index(item["kind"]), item["time"] or ""))

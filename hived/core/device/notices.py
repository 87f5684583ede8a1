"""What hive has to tell this device's person, for their inbox."""

from msgspec import Struct

from hived.api.inbox import InboxKind
from hived.core.device.private import PrivateStore
from hived.core.runtime.changes import Topic

KEPT_NOTICES = 200


class OwnerNotice(Struct, frozen=True):
    kind: InboxKind
    time_ms: int
    author: str
    summary: str


class OwnerNotices:
    def __init__(self, private: PrivateStore) -> None:
        self.by_id = private.table("inbox notices", OwnerNotice, Topic.INBOX)

    async def post(self, notices: dict[str, OwnerNotice]) -> None:
        if fresh := {id: one for id, one in notices.items() if id not in self.by_id}:
            await self.by_id.put(dict.fromkeys(list(self.by_id)[:-KEPT_NOTICES]) | fresh)

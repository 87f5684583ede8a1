import trio

from hived.core.approvals.pending import PendingCalls, PersonQuestion
from hived.core.runtime.changes import Changes


async def test_a_held_call_expires_after_two_minutes(autojump_clock):
    held = PendingCalls(Changes())
    assert await held.hold(PersonQuestion("a call", "", trio.sleep_forever)) == ("expired", "call:1")
    assert trio.current_time() == 120 and not await held.waiting()

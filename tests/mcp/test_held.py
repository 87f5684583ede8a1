import trio

from hived.device.pulse import Pulse
from hived.mcp.gateway.held import Held


async def test_a_held_call_expires_after_two_minutes(autojump_clock):
    held = Held(Pulse())
    assert await held.hold("a call", {}) == ("expired", "call:1")
    assert trio.current_time() == 120 and not held.waiting()

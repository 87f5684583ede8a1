import trio

from hived.core.net.turns import PullTurns


async def test_patience_grows_on_a_busy_network_and_shrinks_again(autojump_clock):
    async def comes_in_time(delay_s):
        async def deliver():
            await trio.sleep(delay_s)
            page.set()

        page = trio.Event()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(deliver)
            return await turns.wait_for(page)

    turns = PullTurns()
    assert [await comes_in_time(delay_s) for delay_s in (3, 3, 3, 3, 0, 3)] == [False, False, True, True, True, False]

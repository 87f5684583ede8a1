"""Links take turns to pull, or a newcomer would fetch each page from every peer."""

import trio

PATIENCE_S = (0.5, 10.0)


class PullTurns:
    """A slow link loses its turn, so that it holds up nobody.

    Slow is measured against the last page. With a fixed patience, a busy network makes every link
    lose its turn and ask for the same page, which makes the network busier still.
    """

    def __init__(self) -> None:
        self.turn = trio.Lock()
        self._patience_s = PATIENCE_S[0]

    async def wait_for(self, page: trio.Event) -> bool:
        """Whether it came in time."""
        asked_s = trio.current_time()
        with trio.move_on_after(self._patience_s):
            await page.wait()
        self._patience_s = min(max(4 * (trio.current_time() - asked_s), PATIENCE_S[0]), PATIENCE_S[1])
        return page.is_set()

"""Daemons on a thread of the test's own process. They start in milliseconds, and a test can see when they are idle."""

import threading
from concurrent.futures import Future
from contextlib import suppress

import trio

from hived.api.errors import sole_error
from hived.base import daemon_lock
from hived.daemon.daemon import serve
from tests.support.clock import Clock


class InsideDaemons:
    def __init__(self):
        self.clock = Clock()
        self._running = {}
        self._starting = threading.Lock()

    def ensure(self, folder):
        """Start a daemon here, in place of a process."""
        with self._starting:
            if not folder.is_served():
                ready = Future()
                threading.Thread(target=self._run, args=(folder, ready), daemon=True).start()
                ready.result(30)

    def _run(self, folder, ready):
        def on_ready(core):
            self._running[folder.path] = core, trio.lowlevel.current_trio_token()
            if not ready.done():  # it starts again after a salvage
                ready.set_result(None)

        try:
            with daemon_lock.serving(folder) as is_ours:
                trio.run(serve, folder, on_ready, clock=self.clock) if is_ours else ready.set_result(None)
        except Exception as error:
            if ready.done():
                raise
            ready.set_exception(sole_error(error))

    def advance(self, seconds):
        """Put every daemon's clock forward."""
        self.clock.ahead_s += seconds
        for _, token in self._running.values():
            with suppress(trio.RunFinishedError):
                token.run_sync_soon(lambda: None)

    def run(self, folder, work):
        """Await `work(core)` on a daemon's own loop."""
        self.ensure(folder)
        core, token = self._running[folder.path]
        return trio.from_thread.run(work, core, trio_token=token)

"""A clock that runs as the real one does, and that a test can put forward."""

import time

import trio


class Clock(trio.abc.Clock):
    """This is trio's clock in the daemons of this process, and stands in for the `time` module of their log."""

    def __init__(self):
        self.ahead_s = 0.0

    def start_clock(self):
        pass

    def current_time(self):
        return time.monotonic() + self.ahead_s

    def deadline_to_sleep_time(self, deadline):
        return deadline - self.current_time()

    def time_ns(self):
        return time.time_ns() + int(self.ahead_s * 1e9)

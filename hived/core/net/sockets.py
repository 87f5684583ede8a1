"""A ZeroMQ socket that trio can wait on."""

import itertools
from typing import Any, Self

import trio
import zmq
from zmq.utils.monitor import parse_monitor_message

Context = zmq.Context[zmq.Socket[bytes]]

# Plain integers: arithmetic on pyzmq's enums costs more than the calls that take them.
_EVENTS, _POLLIN = int(zmq.EVENTS), int(zmq.POLLIN)
_LAST, _MORE = int(zmq.NOBLOCK), int(zmq.NOBLOCK | zmq.SNDMORE)
_monitors = itertools.count()


class Socket:
    """One task may receive, and any may send. Sending never waits, so a stalled peer holds nobody up."""

    def __init__(self, context: Context, kind: int, **options: Any) -> None:
        self.raw = context.socket(kind)
        self.raw.linger = 0
        for name, value in options.items():
            setattr(self.raw, name, value)
        self._descriptor = self.raw.fileno()
        self._waiting: trio.CancelScope | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self, linger_ms: int = 0) -> None:
        if not self.raw.closed:
            trio.lowlevel.notify_closing(self._descriptor)
            self.raw.close(linger_ms)

    async def receive(self) -> list[bytes]:
        await self._readable()
        return self.raw.recv_multipart(zmq.NOBLOCK)

    async def receive_frames(self) -> list[zmq.Frame]:
        """Receive a message with each frame's properties."""
        await self._readable()
        return self.raw.recv_multipart(zmq.NOBLOCK, copy=False)

    def send(self, *frames: bytes) -> bool:
        """False if the queue is full. A ROUTER raises `ConnectionError` if the peer is gone."""
        try:
            for frame in frames[:-1]:
                self.raw.send(frame, _MORE)
            self.raw.send(frames[-1], _LAST)
        except zmq.Again:
            return False
        except zmq.ZMQError as error:
            raise ConnectionError(error) from error
        finally:
            # The descriptor is edge-triggered, and a send can swallow the edge of a receive.
            if self._waiting and self._has_message():
                self._waiting.cancel()
        return True

    def _has_message(self) -> bool:
        return bool(int(self.raw.get(_EVENTS)) & _POLLIN)

    async def _readable(self) -> None:
        if self._has_message():
            await trio.lowlevel.checkpoint()
        while not self._has_message():
            try:
                with trio.CancelScope() as self._waiting:
                    await trio.lowlevel.wait_readable(self._descriptor)
            finally:
                self._waiting = None


class Monitor(Socket):
    """The connection events of another socket."""

    def __init__(self, watched: Socket, events: int) -> None:
        address = f"inproc://monitor-{next(_monitors)}"
        watched.raw.monitor(address, events)
        super().__init__(watched.raw.context, zmq.PAIR)
        self.raw.connect(address)
        self._watched = watched

    async def event(self) -> int:
        return int(parse_monitor_message(await self.receive())["event"])

    def close(self, linger_ms: int = 0) -> None:
        # ZeroMQ's I/O thread would block for ever on a monitor that nobody reads.
        if not self._watched.raw.closed:
            self._watched.raw.disable_monitor()
        super().close()

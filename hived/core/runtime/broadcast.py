"""Messages for whoever is listening at the moment, where a topic's "look again" is not enough."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, ParamSpec

logger = logging.getLogger(__name__)

P = ParamSpec("P")


class Broadcast(Generic[P]):
    def __init__(self) -> None:
        self._listeners: list[Callable[P, None]] = []

    @contextmanager
    def listening(self, listener: Callable[P, None]) -> Iterator[None]:
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    def send(self, *args: P.args, **kwargs: P.kwargs) -> None:
        """A listener's fault harms neither the sender nor the other listeners."""
        for listener in self._listeners:
            try:
                listener(*args, **kwargs)
            except Exception:
                logger.exception("a listener failed")

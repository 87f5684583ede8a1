"""Methods that are written once, and block or are awaited as the class that they are called on says."""

import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

from hived.client.events import EventPages, LoggedEvent

P = ParamSpec("P")
R = TypeVar("R")


class Blocking:
    """Marks a client whose methods block."""


class Awaited:
    """Marks a client whose methods are awaited. Each then runs on a worker thread."""


async def _in_thread(call: Callable[[], R]) -> R:
    import trio  # This import is slow, and every `hive` command imports this module.

    return await trio.to_thread.run_sync(call, abandon_on_cancel=True, limiter=trio.CapacityLimiter(1))


class CallMethod(Generic[P, R]):
    """A method that blocks on a `Hive`, and is awaited on an `AsyncHive`."""

    def __init__(self, method: Callable[Concatenate[Any, P], R]) -> None:
        self._method = method

    @overload
    def __get__(self, client: None, owner: type) -> Callable[..., Any]: ...
    @overload
    def __get__(self, client: Awaited, owner: type) -> Callable[P, Coroutine[Any, Any, R]]: ...
    @overload
    def __get__(self, client: Blocking, owner: type) -> Callable[P, R]: ...
    def __get__(self, client: object, owner: type) -> Any:
        @functools.wraps(self._method)
        async def awaited(*args: Any, **kwargs: Any) -> R:
            return await _in_thread(lambda: self._method(*args, **kwargs))

        return (awaited if issubclass(owner, Awaited) else self._method).__get__(client, owner)


class StreamMethod(Generic[P]):
    """A method whose events are iterated on a `Hive`, and iterated asynchronously on an `AsyncHive`."""

    def __init__(self, method: Callable[Concatenate[Any, P], EventPages]) -> None:
        self._method = method

    @overload
    def __get__(self, client: None, owner: type) -> Callable[..., Any]: ...
    @overload
    def __get__(self, client: Awaited, owner: type) -> Callable[P, AsyncIterator[LoggedEvent]]: ...
    @overload
    def __get__(self, client: Blocking, owner: type) -> Callable[P, Iterator[LoggedEvent]]: ...
    def __get__(self, client: object, owner: type) -> Any:
        @functools.wraps(self._method)
        def blocking(*args: Any, **kwargs: Any) -> Iterator[LoggedEvent]:
            yield from self._method(*args, **kwargs)

        @functools.wraps(self._method)
        async def awaited(*args: Any, **kwargs: Any) -> AsyncIterator[LoggedEvent]:
            pages = self._method(*args, **kwargs)
            while not pages.is_over:
                for event in await _in_thread(pages.fetch):
                    yield event

        return (awaited if issubclass(owner, Awaited) else blocking).__get__(client, owner)

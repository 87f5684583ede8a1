"""Methods that are written once, and block or are awaited as the class that they are called on says."""

from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar, overload

from hived.client.events import EventPages, LoggedEvent

if TYPE_CHECKING:
    from hived.client.asynchronous import AsyncHive
    from hived.client.blocking import Hive

P = ParamSpec("P")
R = TypeVar("R")


class Adapting:
    """Each client says how it runs a call, and how it walks a stream."""

    @staticmethod
    def _adapt(method: Callable[..., Any]) -> Any:
        raise NotImplementedError

    @staticmethod
    def _adapt_stream(method: Callable[..., EventPages]) -> Any:
        raise NotImplementedError


class CallMethod(Generic[P, R]):
    """A method that blocks on a `Hive`, and is awaited on an `AsyncHive`."""

    def __init__(self, method: Callable[Concatenate[Any, P], R]) -> None:
        self._method = method

    @overload
    def __get__(self, client: "Hive", owner: type[Adapting]) -> Callable[P, R]: ...
    @overload
    def __get__(self, client: "AsyncHive", owner: type[Adapting]) -> Callable[P, Coroutine[Any, Any, R]]: ...
    @overload
    def __get__(self, client: None, owner: type[Adapting]) -> Callable[..., Any]: ...
    def __get__(self, client: "Adapting | None", owner: type[Adapting]) -> Any:
        return owner._adapt(self._method).__get__(client, owner)


class StreamMethod(Generic[P]):
    """A method whose events are iterated on a `Hive`, and iterated asynchronously on an `AsyncHive`."""

    def __init__(self, method: Callable[Concatenate[Any, P], EventPages]) -> None:
        self._method = method

    @overload
    def __get__(self, client: "Hive", owner: type[Adapting]) -> Callable[P, Iterator[LoggedEvent]]: ...
    @overload
    def __get__(self, client: "AsyncHive", owner: type[Adapting]) -> Callable[P, AsyncIterator[LoggedEvent]]: ...
    @overload
    def __get__(self, client: None, owner: type[Adapting]) -> Callable[..., Any]: ...
    def __get__(self, client: "Adapting | None", owner: type[Adapting]) -> Any:
        return owner._adapt_stream(self._method).__get__(client, owner)

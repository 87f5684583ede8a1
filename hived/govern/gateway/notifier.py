"""Telling one client of changes to lists and resources."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import trio

from hived.base import rpc
from hived.base.rpc import Json
from hived.core.runtime.changes import Changes
from hived.govern.gateway.methods import McpMethods
from hived.govern.gateway.router import LISTED
from hived.govern.servers.upstream.instance import ServerInstance

KINDS = ("tools", "prompts", "resources")
SETTLE_S = 0.05


@dataclass
class ClientSubscription:
    kinds: Iterable[str]
    meta: Json = field(default_factory=dict)
    uris: dict[tuple[str, str], str] = field(default_factory=dict)
    """The client's name for each server's URI."""


class ChangeNotifier:
    def __init__(self, post: Callable[[Json], None], methods: McpMethods) -> None:
        self.subscriptions: list[ClientSubscription] = []
        self._post = post
        self._methods = methods

    async def run(self, changes: Changes) -> None:
        while True:
            version = changes.version(LISTED)
            for kind, listed in self._methods.listed.items():
                self._methods.listed[kind] = outline = self._methods.outline(kind)
                if outline != listed:
                    self.list_changed(kind)
            await changes.after(version, LISTED)
            await trio.sleep(SETTLE_S)

    def follow(self, kinds: Iterable[str]) -> None:
        """Tell a client of changes to lists that it asked for on another connection."""
        self._methods.listed |= {kind: self._methods.outline(kind) for kind in kinds}

    async def watch(self, subscription: ClientSubscription, uri: str) -> None:
        for instance, own in (await self._methods.resource_router.find_resource(uri))[:1]:
            subscription.uris[instance.id, own] = uri
            instance.watch(own)

    def list_changed(self, kind: str) -> None:
        for subscription in self.subscriptions:
            if kind in subscription.kinds:
                self._post(rpc.notification(f"notifications/{kind}/list_changed", subscription.meta))

    def relay(self, instance: ServerInstance, method: str, params: Json) -> None:
        """Pass on a server's notification."""
        if method == "notifications/resources/updated":
            for subscription in self.subscriptions:
                if uri := subscription.uris.get((instance.id, str(params.get("uri")))):
                    self._post(rpc.notification(method, params | {"uri": uri} | subscription.meta))
        for kind in self._methods.listed:
            if method == f"notifications/{kind}/list_changed":
                self.list_changed(kind)

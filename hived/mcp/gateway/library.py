"""Prompts and resources, gathered from every server and routed back to the one that has them."""

from contextlib import suppress
from urllib.parse import quote, unquote

import trio

from hived import rpc
from hived.errors import HiveError
from hived.mcp.gateway.offer import Offer
from hived.mcp.gateway.visitor import Visitor
from hived.mcp.upstream.connection import Asker
from hived.mcp.upstream.instance import Instance
from hived.rpc import Json, RpcError, as_object

LISTING_S = 5
_QUALIFIED = "hive://"


class Library:
    """One visitor's. A resource keeps its URI, which tools may mention, unless an earlier server has the same."""

    def __init__(self, offer: Offer, visitor: Visitor) -> None:
        self._offer = offer
        self._visitor = visitor
        self._owners: dict[str, str] = {}
        """The server of each URI and template that was listed."""

    async def prompts(self) -> list[Json]:
        return [
            prompt | {"name": self._visitor.name_for(server, name)}
            for server, prompts in await self._gather("prompts/list")
            for name, prompt in prompts.items()
        ]

    async def resources(self) -> list[Json]:
        listed: dict[str, Json] = {}
        for server, resources in await self._gather("resources/list"):
            for uri, resource in resources.items():
                if uri in listed or uri.startswith(_QUALIFIED):
                    uri = f"{_QUALIFIED}{server}/{quote(uri, safe='', errors='replace')}"
                listed[uri], self._owners[uri] = resource | {"uri": uri}, server
        return list(listed.values())

    async def templates(self) -> list[Json]:
        listed: dict[str, Json] = {}
        for server, templates in reversed(await self._gather("resources/templates/list")):
            listed |= templates
            self._owners |= dict.fromkeys(templates, server)
        return list(listed.values())

    async def find_prompt(self, name: str) -> tuple[Instance, str]:
        for server, own in self._offer.owners(self._visitor, name):
            instance = self._offer.instance(self._visitor, server)
            for known in [own] if own else await (await instance.ready()).listing("prompts/list"):
                if self._visitor.name_for(server.id, known) == name:
                    return instance, known
        raise RpcError(rpc.INVALID_PARAMS, f"there is no prompt {name}")

    async def find_resource(self, uri: str) -> list[tuple[Instance, str]]:
        """Where to try, likeliest first: a server may also serve what it never listed."""
        if uri.startswith(_QUALIFIED):
            id, _, own = uri.removeprefix(_QUALIFIED).partition("/")
            return [(one, unquote(own)) for one in self._offer.instances(self._visitor) if one.id == id]
        if not self._owners:
            await self.resources()
            await self.templates()
        serving = [
            i for i in self._offer.instances(self._visitor) if i.connection and "resources" in i.connection.capabilities
        ]
        fitting = {id for key, id in self._owners.items() if "{" in key and uri.startswith(key.partition("{")[0])}
        owners = {self._owners[uri]} if uri in self._owners else fitting
        return [(instance, uri) for instance in serving if instance.id in owners or not owners]

    async def read(self, params: Json, uri: str, asker: Asker) -> Json:
        error = RpcError(rpc.NOT_FOUND, f"there is no resource {uri}", data={"uri": uri})
        for instance, own in await self.find_resource(uri):
            try:
                return await instance.request("resources/read", params | {"uri": own}, asker)
            except RpcError as refusal:
                error = refusal
        raise error

    async def complete(self, params: Json) -> Json:
        reference = as_object(params.get("ref"))
        key = "name" if reference.get("type") == "ref/prompt" else "uri"
        wanted = str(reference.get(key))
        with suppress(RpcError):
            for instance, own in (
                [await self.find_prompt(wanted)] if key == "name" else await self.find_resource(wanted)
            ):
                return await instance.request("completion/complete", params | {"ref": reference | {key: own}})
        return {"completion": {"values": []}}

    async def _gather(self, method: str) -> list[tuple[str, dict[str, Json]]]:
        found: dict[str, dict[str, Json]] = {}

        async def fetch(instance: Instance) -> None:
            with trio.move_on_after(LISTING_S), suppress(HiveError, RpcError, rpc.ClosedError, rpc.ForgottenError):
                found[instance.id] = await instance.connection.listing(method) if instance.connection else {}

        async with trio.open_nursery() as nursery:
            for instance in await self._offer.started(self._visitor):
                nursery.start_soon(fetch, instance)
        return sorted(found.items())

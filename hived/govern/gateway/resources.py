"""Prompts and resources, gathered from every server and routed back to the one that has them."""

from contextlib import suppress
from urllib.parse import quote, unquote

import trio

from hived.api.errors import HiveError
from hived.base import rpc
from hived.base.rpc import Json, RpcError, as_object
from hived.govern.gateway.calls import ToolCalls
from hived.govern.gateway.context import ClientContext
from hived.govern.gateway.router import ToolRouter
from hived.govern.servers.upstream.connection import Requester
from hived.govern.servers.upstream.instance import ServerInstance

LISTING_S = 5
_QUALIFIED = "hive://"


class ResourceRouter:
    """One client's. A resource keeps its URI, which tools may mention, unless an earlier server has the same."""

    def __init__(self, router: ToolRouter, calls: ToolCalls, context: ClientContext) -> None:
        self._calls = calls
        self._router = router
        self._context = context
        self._owners: dict[str, str] = {}
        """The server of each URI and template that was listed."""

    async def prompts(self) -> list[Json]:
        return [
            prompt | {"name": self._context.name_for(server, name)}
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

    async def find_prompt(self, name: str) -> tuple[ServerInstance, str]:
        for server, own in self._router.owners(self._context, name):
            instance = self._router.instance(self._context, server)
            for known in [own] if own else await (await instance.ready()).listing("prompts/list"):
                if self._context.name_for(server.id, known) == name:
                    return instance, known
        raise RpcError(rpc.INVALID_PARAMS, f"there is no prompt {name}")

    async def find_resource(self, uri: str) -> list[tuple[ServerInstance, str]]:
        """Where to try, likeliest first: a server may also serve what it never listed."""
        if uri.startswith(_QUALIFIED):
            id, _, own = uri.removeprefix(_QUALIFIED).partition("/")
            return [(one, unquote(own)) for one in self._router.instances(self._context) if one.id == id]
        if not self._owners:
            await self.resources()
            await self.templates()
        serving = [
            i
            for i in self._router.instances(self._context)
            if i.connection and "resources" in i.connection.capabilities
        ]
        fitting = {id for key, id in self._owners.items() if "{" in key and uri.startswith(key.partition("{")[0])}
        owners = {self._owners[uri]} if uri in self._owners else fitting
        return [(instance, uri) for instance in serving if instance.id in owners or not owners]

    async def read(self, params: Json, uri: str, requester: Requester) -> Json:
        unknown = rpc.INVALID_PARAMS if rpc.REVISION in as_object(params.get("_meta")) else rpc.NOT_FOUND
        error = RpcError(unknown, f"there is no resource {uri}", data={"uri": uri})
        for instance, own in await self.find_resource(uri):
            try:
                return await self._calls.fetch(
                    self._context, instance, "resources/read", params | {"uri": own}, requester
                )
            except RpcError as refusal:
                # 2026-07-28 changed the code, and each side gets that of its own revision.
                is_modern = bool(instance.connection and instance.connection.is_modern)
                if refusal.code == (rpc.INVALID_PARAMS if is_modern else rpc.NOT_FOUND):
                    refusal.error["code"] = unknown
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

        async def fetch(instance: ServerInstance) -> None:
            with trio.move_on_after(LISTING_S), suppress(HiveError, RpcError, rpc.ClosedError, rpc.ForgottenError):
                found[instance.id] = await instance.connection.listing(method) if instance.connection else {}

        async with trio.open_nursery() as nursery:
            for instance in await self._router.started(self._context):
                nursery.start_soon(fetch, instance)
        return sorted(found.items())

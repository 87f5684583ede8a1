"""What each MCP method does, whichever revision it came in."""

import logging
from collections.abc import Callable
from typing import NamedTuple

from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.base import rpc
from hived.base.rpc import Json, RpcError, as_object
from hived.core.runtime.broadcast import Broadcast
from hived.core.runtime.changes import Changes
from hived.govern.enforcing.enforcer import UnknownToolError
from hived.govern.gateway.builtin import BuiltinTools
from hived.govern.gateway.calls import ToolCalls
from hived.govern.gateway.context import ClientContext
from hived.govern.gateway.paused import PausedCalls
from hived.govern.gateway.resources import ResourceRouter
from hived.govern.gateway.router import ToolRouter
from hived.govern.servers.servers import Servers
from hived.govern.servers.upstream.connection import Requester
from hived.govern.servers.upstream.instance import ServerInstance

logger = logging.getLogger(__name__)


class GatewayServices(NamedTuple):
    """What all clients share."""

    router: ToolRouter
    calls: ToolCalls
    builtin: BuiltinTools
    paused_calls: PausedCalls
    servers: Servers
    changes: Changes
    notices: Broadcast[[ServerInstance, str, Json]]
    on_listed: Callable[[Caller], None]
    """Called when a client has been given its tools, and waits for no other list."""


class McpMethods:
    def __init__(self, services: GatewayServices, context: ClientContext) -> None:
        self.resource_router = ResourceRouter(services.router, services.calls, context)
        self.listed: dict[str, object] = {}
        """This is what `outline` gave when the client last listed its tools, prompts and resources."""
        self._router, self._calls, self._builtin = services.router, services.calls, services.builtin
        self._on_listed = services.on_listed
        self._context = context
        self._lists_under_way = 0

    async def serve(self, method: str, params: Json, requester: Requester) -> Json:
        if is_list := method.endswith("/list"):
            self._lists_under_way += 1
        try:
            return await self._serve(method, params, requester)
        except RpcError:
            raise
        except UnknownToolError as error:
            raise RpcError(rpc.INVALID_PARAMS, error.sentence()) from error
        except HiveError as error:
            if method != "tools/call":
                raise RpcError(rpc.INTERNAL_ERROR, error.sentence()) from error
            # As a result, because clients show those to the model.
            return {"content": [{"type": "text", "text": f"hive: {error.sentence()}"}], "isError": True}
        except Exception as error:
            logger.exception("%s failed", method)
            raise RpcError(rpc.INTERNAL_ERROR, f"hive failed: {error!r}") from error
        finally:
            if is_list:
                self._lists_under_way -= 1
                if "tools" in self.listed and not self._lists_under_way:
                    self._on_listed(self._context.caller)

    def outline(self, kind: str) -> object:
        """Changes when a list may have."""
        if kind == "tools":
            return self._tools()
        connections = (instance.connection for instance in self._router.instances(self._context))
        serving = [connection for connection in connections if connection and kind in connection.capabilities]
        return serving, kind == "prompts" and self._builtin.prompts(self._context)

    def _tools(self) -> list[list[Json]]:
        return [*self._router.tools(self._context), self._builtin.tools(self._context)]

    async def _serve(self, method: str, params: Json, requester: Requester) -> Json:
        match method:
            case "tools/call":
                return await self._call(text(params, "name"), params, requester)
            case "tools/list":
                await self._router.started(self._context, known_will_do=True)
                self.listed["tools"] = listings = self._tools()
                return {"tools": [tool for listing in listings for tool in listing]}
            case "prompts/list":
                prompts = await self.resource_router.prompts() + self._builtin.prompts(self._context)
                self.listed["prompts"] = self.outline("prompts")
                return {"prompts": prompts}
            case "prompts/get":
                name = text(params, "name")
                if own := await self._builtin.prompt(self._context, name, as_object(params.get("arguments"))):
                    return own
                instance, name = await self.resource_router.find_prompt(name)
                return await self._calls.fetch(self._context, instance, method, params | {"name": name}, requester)
            case "resources/list":
                resources = await self.resource_router.resources()
                self.listed["resources"] = self.outline("resources")
                return {"resources": resources}
            case "resources/templates/list":
                return {"resourceTemplates": await self.resource_router.templates()}
            case "resources/read":
                return await self.resource_router.read(params, text(params, "uri"), requester)
            case "completion/complete":
                return await self.resource_router.complete(params)
        raise RpcError(rpc.METHOD_NOT_FOUND, f"there is no method {method}")

    async def _call(self, name: str, params: Json, requester: Requester) -> Json:
        if self._builtin.has_tool(self._context, name):
            arguments = as_object(params.get("arguments"))
            async with self._calls.admitted_own(self._context, self._builtin.described[name], arguments):
                return await self._builtin.call(self._context, name, arguments)
        if found := await self._router.find_tool(self._context, name):
            return await self._calls.call(self._context, *found, params, requester)
        raise UnknownToolError(f"there is no tool {name}", "list the tools again")


def text(params: Json, key: str) -> str:
    if not isinstance(value := params.get(key), str):
        raise RpcError(rpc.INVALID_PARAMS, f"{key} must be text")
    return value

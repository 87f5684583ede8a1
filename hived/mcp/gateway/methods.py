"""What each MCP method does, whichever revision it came in."""

import logging
from typing import NamedTuple

from hived import rpc
from hived.errors import HiveError
from hived.mcp.gateway.calls import Calls, UnknownToolError
from hived.mcp.gateway.library import Library
from hived.mcp.gateway.offer import Offer
from hived.mcp.gateway.own import Own
from hived.mcp.gateway.pauses import Pauses
from hived.mcp.gateway.visitor import Visitor
from hived.mcp.upstream.connection import Asker
from hived.rpc import Json, RpcError, as_object

logger = logging.getLogger(__name__)


class Parts(NamedTuple):
    """What all clients share."""

    offer: Offer
    calls: Calls
    own: Own
    pauses: Pauses


class Methods:
    def __init__(self, parts: Parts, visitor: Visitor) -> None:
        self.library = Library(parts.offer, visitor)
        self.listed: dict[str, object] = {}
        """For tools, prompts and resources: what `outline` gave when the client last listed them."""
        self._offer, self._calls, self._own = parts.offer, parts.calls, parts.own
        self._visitor = visitor

    async def serve(self, method: str, params: Json, asker: Asker) -> Json:
        try:
            return await self._serve(method, params, asker)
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

    def outline(self, kind: str) -> object:
        """Changes when a list may have."""
        if kind == "tools":
            return self._offer.tools(self._visitor) + self._own.tools(self._visitor)
        connections = (instance.connection for instance in self._offer.instances(self._visitor))
        serving = [connection for connection in connections if connection and kind in connection.capabilities]
        return serving, kind == "prompts" and self._own.prompts(self._visitor)

    async def _serve(self, method: str, params: Json, asker: Asker) -> Json:
        match method:
            case "tools/call":
                return await self._call(text(params, "name"), params, asker)
            case "tools/list":
                await self._offer.started(self._visitor, pins_will_do=True)
                self.listed["tools"] = self.outline("tools")
                return {"tools": self.listed["tools"]}
            case "prompts/list":
                prompts = await self.library.prompts() + self._own.prompts(self._visitor)
                self.listed["prompts"] = self.outline("prompts")
                return {"prompts": prompts}
            case "prompts/get":
                name = text(params, "name")
                if own := await self._own.prompt(self._visitor, name, as_object(params.get("arguments"))):
                    return own
                instance, name = await self.library.find_prompt(name)
                return await instance.request(method, params | {"name": name}, asker)
            case "resources/list":
                resources = await self.library.resources()
                self.listed["resources"] = self.outline("resources")
                return {"resources": resources}
            case "resources/templates/list":
                return {"resourceTemplates": await self.library.templates()}
            case "resources/read":
                return await self.library.read(params, text(params, "uri"), asker)
            case "completion/complete":
                return await self.library.complete(params)
        raise RpcError(rpc.METHOD_NOT_FOUND, f"there is no method {method}")

    async def _call(self, name: str, params: Json, asker: Asker) -> Json:
        if self._own.has_tool(self._visitor, name):
            return await self._own.call(self._visitor, name, as_object(params.get("arguments")))
        if found := await self._offer.find_tool(self._visitor, name):
            return await self._calls.call(self._visitor, *found, params, asker)
        raise UnknownToolError(f"there is no tool {name}", "list the tools again")


def text(params: Json, key: str) -> str:
    if not isinstance(value := params.get(key), str):
        raise RpcError(rpc.INVALID_PARAMS, f"{key} must be text")
    return value

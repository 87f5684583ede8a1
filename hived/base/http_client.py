"""The daemon's HTTP client. Each request takes the way that its caller's variables give for its URL."""

import ssl
from typing import Any

import httpx2
import trio

from hived.api.environment import Variables
from hived.base.network_settings import certificates, proxy_for


class RoutingTransport(httpx2.AsyncBaseTransport):
    def __init__(self, variables: Variables) -> None:
        self._variables = variables
        self._by_way: dict[tuple[str | None, bool], httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        proxy = proxy_for(str(request.url), self._variables)
        way = url, is_secure = proxy.url if proxy else None, request.url.scheme == "https"
        if way not in self._by_way:
            # Loading the authorities takes 20 ms, which plain HTTP need not pay.
            trusted = (
                await trio.to_thread.run_sync(certificates, self._variables)
                if is_secure or url
                else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            )
            via = httpx2.Proxy(url, ssl_context=trusted if url.startswith("https:") else None) if url else None
            limits = httpx2.Limits(max_connections=None)  # each call in flight holds one
            self._by_way.setdefault(
                way, httpx2.AsyncHTTPTransport(verify=trusted, proxy=via, limits=limits, trust_env=False)
            )
        return await self._by_way[way].handle_async_request(request)

    async def aclose(self) -> None:
        for transport in list(self._by_way.values()):
            await transport.aclose()


def http_client(variables: Variables, **options: Any) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(transport=RoutingTransport(variables), trust_env=False, **options)

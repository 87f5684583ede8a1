"""FastMCP's proxy at its fastest: one client that stays connected. It checks no trust and keeps no audit."""

import asyncio
import logging
import sys

from fastmcp import Client
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy


async def main() -> None:
    async with Client(StdioTransport(sys.argv[1], sys.argv[2:])) as client:
        await create_proxy(client).run_async(show_banner=False, log_level="error")


logging.disable(logging.INFO)
asyncio.run(main())

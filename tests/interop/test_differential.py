"""Real servers, each asked the same things by the official client: directly, and through the gateway."""

import json
import os
import re
import socket
import subprocess
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager

import httpx2
import mcp
import pytest
import trio
from mcp import types
from mcp.client.streamable_http import streamable_http_client

from tests.support.git import commit, git
from tests.support.mcp import SDK_SERVER, remote
from tests.support.team import BIN, until

EVERYTHING = {
    "echo": {"message": "é\u2028😀"},
    "get-sum": {"a": 1.5, "b": 2},
    "get-tiny-image": {},
    "get-structured-content": {"location": "Chicago"},
    "get-annotated-message": {"messageType": "error"},
    "get-resource-links": {"count": 2},
    "trigger-elicitation-request": {},
    "trigger-sampling-request": {"prompt": "hi"},
}
SERVERS = {
    "everything": (["mcp-server-everything", "stdio"], EVERYTHING),
    "everything over HTTP": ("streamableHttp", EVERYTHING),
    "filesystem": (
        ["mcp-server-filesystem", "."],
        {"read_text_file": {"path": "note"}, "list_allowed_directories": {}},
    ),
    "filesystem by roots": (["mcp-server-filesystem"], {"read_text_file": {"path": "/etc/passwd"}}),
    "git": (["mcp-server-git"], {"git_log": {"repo_path": "."}, "git_show": {"repo_path": ".", "revision": "no"}}),
    "time": (["mcp-server-time"], {"get_current_time": {"timezone": "No/Where"}}),
    "python SDK": ([*SDK_SERVER, "stdio"], {"add": {"a": 1, "b": "x"}, "greet": {}}),
    "python SDK over HTTP": ("python", {"add": {"a": 1, "b": 2}}),
}


@asynccontextmanager
async def connect(laptop, entry, is_able):
    async def elicit(context, params):
        return types.ElicitResult(action="accept", content={"name": "Ada"})

    async def sample(context, params):
        return types.CreateMessageResult(role="assistant", model="m", content=types.TextContent(type="text", text="ok"))

    async def roots(context):
        return types.ListRootsResult(roots=[types.Root(uri=laptop.checkout.as_uri(), name=laptop.checkout.name)])

    callbacks = {"elicitation_callback": elicit, "sampling_callback": sample} if is_able else {}
    async with AsyncExitStack() as stack:
        if "url" in entry:
            http = await stack.enter_async_context(httpx2.AsyncClient(headers=entry.get("headers")))
            target = streamable_http_client(entry["url"], http_client=http)
        else:
            command, *args = entry["command"]
            target = mcp.StdioServerParameters(command=str(command), args=args, cwd=laptop.checkout, env=laptop.env)
            callbacks |= {"list_roots_callback": roots}
        yield await stack.enter_async_context(mcp.Client(target, **callbacks))


async def observe(laptop, entry, calls, is_able):
    def plain(model):
        fields = model.model_dump(
            mode="json", exclude_none=True, exclude={"meta", "execution", "result_type", "ttl_ms", "cache_scope"}
        )
        return re.sub(r"\d+:\d\d:\d\d\s*[AP]M", "TIME", json.dumps(fields, sort_keys=True))

    async with connect(laptop, entry, is_able) as client:
        await trio.sleep(0.5)  # some servers add tools, or ask for roots, just after the handshake
        seen = {tool.name: plain(tool) for tool in (await client.list_tools()).tools}
        seen |= {f"call {name}": plain(await client.call_tool(name, calls[name])) for name in calls if name in seen}
        if client.server_capabilities.prompts:
            seen |= {f"prompt {prompt.name}": plain(prompt) for prompt in (await client.list_prompts()).prompts}
        if client.server_capabilities.resources:
            for resource in (await client.list_resources()).resources:
                seen[f"read {resource.uri}"] = plain(resource), plain(await client.read_resource(resource.uri))
        return seen | {"instructions": client.instructions or None}


@contextmanager
def everything_over_http():
    with subprocess.Popen(["mcp-server-everything", "streamableHttp"], env=os.environ | {"PORT": "3001"}) as server:
        try:
            until(lambda: not socket.socket().connect_ex(("127.0.0.1", 3001)))
            yield {"url": "http://127.0.0.1:3001/mcp"}
        finally:
            server.kill()


@pytest.mark.parametrize("is_able", [False, True])
@pytest.mark.parametrize("name", SERVERS)
def test_a_server_is_the_same_through_hive(laptop, name, is_able):
    how, calls = SERVERS[name]
    calls = {tool: calls[tool] for tool in calls if is_able or tool != "greet"}
    git(laptop.checkout, "init"), commit(laptop.checkout, {"note": "hello"})
    with ExitStack() as stack:
        if how == "python":
            entry = {
                "url": f"{stack.enter_context(remote('http'))}/mcp",
                "headers": {"Authorization": "Bearer static-token"},
            }
        else:
            entry = stack.enter_context(everything_over_http()) if isinstance(how, str) else {"command": how}
        laptop.add_server("s", entry), laptop.enable("s")
        direct = trio.run(observe, laptop, entry, calls, is_able)
        assert any(key.startswith("call ") for key in direct)
        assert (
            trio.run(observe, laptop, {"command": [BIN / "hive", "mcp", "serve", "--only", "s"]}, calls, is_able)
            == direct
        )
        assert laptop.waiting() == []


def test_a_task_runs_to_its_result(laptop):
    laptop.add_server("s", {"command": "mcp-server-everything"}), laptop.enable("s")
    assert "Research Report" in laptop.call("s", "simulate-research-query", {"topic": "bees"})["content"][0]["text"]


def test_the_official_server_is_reconnected_after_a_restart(laptop):
    for attempt in range(2):
        with everything_over_http() as entry:
            if not attempt:
                laptop.add_server("s", entry), laptop.enable("s")
            assert not laptop.call("s", "echo", {"message": "hi"}).get("isError")

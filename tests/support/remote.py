"""An MCP server made with the official SDK, over stdio, HTTP and SSE, and a scripted OAuth provider beside it."""

import base64
import hashlib
import socket
import sys
from typing import Annotated
from urllib.parse import urlencode

import uvicorn
from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse

server = MCPServer("remote", log_level="ERROR")
seen = {"valid": ["static-token"], "issued": 0, "refreshes": 0, "registrations": 0}


class Person(BaseModel):
    name: str


def ask_name() -> Elicit[Person]:
    return Elicit("Who?", Person)


@server.tool()
def add(a: int, b: int) -> int:
    return a + b


@server.tool()
def greet(person: Annotated[Person, Resolve(ask_name)]) -> str:
    return f"Hello, {person.name}"


@server.tool()
def list_issues(assignee: str) -> str:
    return f"ENG-1, for {assignee}"


async def provider(request):
    base, query = str(request.base_url).rstrip("/"), request.query_params
    match request.url.path.split("/")[1:3]:
        case [".well-known", "oauth-protected-resource"]:
            return JSONResponse({"resource": f"{base}/mcp", "authorization_servers": [base]})
        case [".well-known", "oauth-authorization-server"]:
            endpoints = {"authorization": "authorize", "token": "token", "registration": "register"}
            return JSONResponse(
                {"issuer": base, "response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
                | {"token_endpoint_auth_methods_supported": ["none"]}
                | {f"{name}_endpoint": f"{base}/{path}" for name, path in endpoints.items()}
            )
        case ["register"]:
            seen["registrations"] += 1
            return JSONResponse(await request.json() | {"client_id": "dynamic"}, 201)
        case ["authorize"]:
            seen["challenge"] = query["code_challenge"]
            return RedirectResponse(f"{query['redirect_uri']}?{urlencode({'code': 'c', 'state': query['state']})}")
        case ["token"]:
            return issue(await request.form())
        case ["expire"]:
            seen["valid"].clear()
            return JSONResponse(seen)
    if request.headers.get("authorization", "").removeprefix("Bearer ") not in seen["valid"]:
        challenge = f'Bearer resource_metadata="{base}/.well-known/oauth-protected-resource"'
        return JSONResponse({"error": "invalid_token"}, 401, {"WWW-Authenticate": challenge})
    return None


def issue(form):
    if form["grant_type"] == "refresh_token":
        seen["refreshes"] += 1
        is_good = form["refresh_token"] == f"refresh-{seen['issued']}"
    else:
        digest = hashlib.sha256(form["code_verifier"].encode()).digest()
        is_good = base64.urlsafe_b64encode(digest).rstrip(b"=").decode() == seen["challenge"]
    if not is_good:
        return JSONResponse({"error": "invalid_grant"}, 400)
    seen["issued"] += 1
    seen["valid"].append(token := f"access-{seen['issued']}")
    return JSONResponse({"access_token": token, "token_type": "Bearer", "refresh_token": f"refresh-{seen['issued']}"})


def listen(application):
    async def guarded(scope, receive, send):
        answer = scope["type"] == "http" and await provider(Request(scope, receive))
        await (answer or application)(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(uvicorn.Config(guarded, log_level="error")).run([listener])


if sys.argv[1] == "stdio":
    server.run()
else:
    listen(server.sse_app() if sys.argv[1] == "sse" else server.streamable_http_app())

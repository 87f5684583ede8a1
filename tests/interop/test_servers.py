"""The npm servers, and the official conformance suite."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.mcp import Gateway, text
from tests.support.team import until

HERE = Path(__file__).parent
EXCUSES = {
    "elicitation-sep1034-client-defaults": "hive relays a form to its own client, and never fills one in.",
    "auth/basic-cimd": "A client metadata document needs a public URL, and hive has none.",
    "auth/scope-step-up": "hive does not ask for more scope by itself. The user sets oauth.scopes and logs in again.",
    "auth/2025-03-26-oauth-metadata-backcompat": "Its metadata names another issuer, which the MCP SDK refuses.",
    "auth/client-credentials-jwt": "hive has no login without a person.",
    "auth/client-credentials-basic": "hive has no login without a person.",
    "auth/cross-app-access-complete-flow": "hive has no login without a person.",
}
EXCUSED = set(EXCUSES)


def test_the_filesystem_server_runs_in_the_checkout(laptop):
    laptop.add_server("fs", {"command": "mcp-server-filesystem", "args": ["."]})
    laptop.enable("fs")
    laptop.set_trust("fs", "write_file", "deny")
    (laptop.checkout / "note").write_text("hello")
    gateway = Gateway(laptop)
    assert text(gateway.call("fs__read_text_file", path="note")) == "hello"
    assert gateway.call("fs__write_file", path="note", content="x")["isError"]


@pytest.mark.parametrize(("mode", "path"), [("stdio", None), ("streamableHttp", "mcp"), ("sse", "sse")])
def test_the_everything_server_on_each_transport(laptop, mode, path):
    words = ["mcp-server-everything", mode]
    with subprocess.Popen(words, env=os.environ | {"PORT": "3001"}, stdin=subprocess.PIPE) as server:
        try:
            until(lambda: not path or not socket.socket().connect_ex(("127.0.0.1", 3001)))
            laptop.add_server("all", {"url": f"http://127.0.0.1:3001/{path}"} if path else {"command": words})
            laptop.enable("all")
            gateway = Gateway(laptop)
            assert "hi" in text(gateway.call("all__echo", message="hi"))
            assert gateway.ask("resources/read", uri=gateway.ask("resources/list")["resources"][0]["uri"])["contents"]
            assert gateway.ask("prompts/get", name="all__simple-prompt")["messages"]
        finally:
            server.kill()


def scenarios(side):
    listing = subprocess.check_output(["conformance", "list", f"--{side}"], text=True)
    return re.findall(r"- (\S+)", listing)


def failing(side, *words, cwd):
    def passes(scenario):
        ran = subprocess.run(["conformance", side, *words, "--scenario", scenario], cwd=cwd, capture_output=True)
        print(ran.stdout.decode()[-1500:] + ran.stderr.decode()[-1500:] if ran.returncode else "", end="")
        return not ran.returncode

    return {scenario for scenario in scenarios(side) if not passes(scenario)}


def test_the_gateway_conforms_as_a_server(laptop, tmp_path):
    laptop.add_server("f", {"command": sys.executable, "args": [str(HERE / "fixture_server.py")]})
    laptop.enable("f")
    front = laptop.start("mcp", "serve", "--http", "127.0.0.1:0", "--only", "f")
    url, token = (front.stdout.readline().split()[-1] for _ in range(2))
    assert failing("server", "--url", f"{url}/{token}", cwd=tmp_path) == EXCUSED & set(scenarios("server"))


@pytest.mark.timeout(600)
def test_hive_conforms_as_a_client(tmp_path):
    command = f"{sys.executable} {HERE / 'suite_client.py'}"
    assert failing("client", "--command", command, cwd=tmp_path) == EXCUSED & set(scenarios("client"))

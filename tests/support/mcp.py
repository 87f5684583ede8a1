"""MCP servers and clients for tests."""

import itertools
import json
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path

from tests.support.team import BIN

HERE = Path(__file__).parent
QUIRKY = {"command": sys.executable, "args": ["-I", str(HERE / "quirky.py")]}
SDK_SERVER = [sys.executable, "-I", str(HERE / "remote.py")]


def scripted(script="", *words, **env):
    """The entry of a server with these habits; see `scripted.py`."""
    script = {"SCRIPT": textwrap.dedent(script).encode().hex(".") or "20"}
    return {"command": sys.executable, "args": ["-I", str(HERE / "scripted.py"), *words], "env": script | env}


def run_scripted(teammate, id, script="", *words, **env):
    teammate.add_server(id, scripted(script, *words, **env), yes=True)
    teammate.enable(id)


def text(result):
    return result["content"][0]["text"]


def value(result):
    assert not result.get("isError"), text(result)
    return json.loads(text(result))


def heard(teammate):
    """What the quirky server has been asked."""
    log = teammate.checkout / "quirky.log"
    return log.read_text().splitlines() if log.exists() else []


@contextmanager
def remote(transport):
    with subprocess.Popen([*SDK_SERVER, transport], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def sdk_client(teammate, **options):
    import mcp

    words = {"command": str(BIN / "hive"), "args": ["mcp", "serve"]}
    return mcp.Client(mcp.StdioServerParameters(**words, cwd=teammate.checkout, env=teammate.env), **options)


class Gateway:
    """A client that shows the messages as they are."""

    def __init__(self, teammate, *words, name="test", capabilities={}, **options):
        self.notices = []
        self._process = teammate.start("mcp", "serve", *words, **options)
        self._ids = itertools.count(1)
        self.greeting = self.ask(
            "initialize", protocolVersion="2025-06-18", capabilities=capabilities, clientInfo={"name": name}
        )

    def post(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self._process.stdin, flush=True)

    def send(self, method, **params):
        self.post(id=(id := next(self._ids)), method=method, params=params)
        return id

    def receive(self):
        message = json.loads(self._process.stdout.readline())
        self.notices += [message] if "method" in message else []
        return message

    def reply(self):
        while "method" in (message := self.receive()):
            pass
        return message.get("result") or message

    def ask(self, method, **params):
        self.send(method, **params)
        return self.reply()

    def call(self, tool, /, **arguments):
        return self.ask("tools/call", name=tool, arguments=arguments)

    def tools(self):
        return {tool["name"]: tool for tool in self.ask("tools/list")["tools"]}

    def notice(self, method):
        while not (found := [notice for notice in self.notices if notice["method"] == method]):
            self.receive()
        self.notices.clear()
        return found[0]["params"]

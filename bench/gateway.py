"""A tool call from a stdio client, under the starter policy, and audited: at rest, and while the daemon is busy."""

import itertools
import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bench.measure import Figure, durations, interleaved, percentile, ratio, timed
from bench.setting import FASTMCP, HERE
from bench.workload import fill
from tests.support.sandbox import own_team
from tests.support.team import BIN

ECHO = [sys.executable, str(HERE / "echo.py")]
STARTER = HERE.parent / "hived/policy/starter.toml"
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}


@contextmanager
def calling(words: list, tool: str, arguments: dict | None = None, **options: object) -> Iterator[Callable[[], None]]:
    def post(**message: object) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)

    def ask(method: str, params: dict) -> dict:
        post(id=next(ids), method=method, params=params)
        while "method" in (reply := json.loads(process.stdout.readline())):
            pass
        return reply["result"]

    def call() -> None:
        result = ask("tools/call", {"name": tool, "arguments": arguments or {"text": "hello"}})
        assert result["content"][0]["text"] == "hello" or (arguments and not result.get("isError"))

    ids = itertools.count()
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options) as process:
        ask("initialize", HELLO)
        post(method="notifications/initialized")
        ask("tools/list", {})
        yield call


def run(scratch: Path, quick: bool) -> Iterator[Figure]:
    with own_team(scratch / "team") as team, ExitStack() as stack:
        laptop, busy = team("laptop", "busy")
        laptop.add_server("e", {"command": ECHO})
        laptop.enable("e")
        laptop.apply(STARTER.read_text())
        team.converged()
        busy.down()
        hive = stack.enter_context(
            calling([BIN / "hive", "mcp", "serve"], "e__echo", cwd=laptop.checkout, env=laptop.env)
        )
        proxy = FASTMCP.exists() and stack.enter_context(calling([FASTMCP, HERE / "proxy.py", *ECHO], "echo"))
        contenders = {
            "direct": timed(stack.enter_context(calling(ECHO, "echo")), 100),
            "hive": timed(hive, 100),
            "FastMCP": timed(proxy, 100) if proxy else None,
        }
        seconds = interleaved(contenders, 3 if quick else 30)
        yield from durations("gateway call", seconds)
        yield ratio("gateway call, FastMCP over hive", seconds["FastMCP"], seconds["hive"], at_least=5)

        def during(title: str, work: Callable[[], object], target: float = 20) -> Figure:
            samples = []
            with ThreadPoolExecutor() as pool:
                working = pool.submit(work)
                while not working.done():
                    samples += timed(hive)()
                working.result()
            return ratio(
                f"gateway p99 {title}, over idle p50", [percentile(samples, 99)], seconds["hive"], at_most=target
            )

        fill(busy.folder, 100 if quick else 1000, 256)
        address = laptop.status()["listen"]
        laptop.listen("off")
        busy.status()
        laptop.listen(address)
        yield during("while catching up", lambda: (busy.add_peer(address), laptop.sync(timeout=600)), 15)
        newcomer = team.stranger("newcomer")
        yield during("while a peer catches up", lambda: newcomer.run("join", laptop.invite()["token"]))
        last = laptop.last("trust.changed").id
        yield during("during a rebuild", lambda: laptop.remove_member("busy", void_from=last, yes=True))

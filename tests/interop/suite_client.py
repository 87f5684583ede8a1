"""hive as the client in one scenario of the conformance suite, which gives the server's URL."""

import json
import os
import sys
import tempfile
import urllib.request
from contextlib import suppress

from hived import client
from hived.api.servers import BeginLogin, FinishLogin
from hived.client.front import CommandClient


def log_in(hive):
    urllib.request.urlopen(hive.do(BeginLogin(id="s")))
    hive.do(FinishLogin(id="s"))


given = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
oauth = {key: given[key] for key in ("client_id", "client_secret") if key in given}
with tempfile.TemporaryDirectory() as folder:
    client.init(folder, home=f"{folder}/home")
    with CommandClient.open(folder, f"{folder}/home") as hive:
        try:
            hive.add_server("s", {"url": sys.argv[-1]} | ({"oauth": oauth} if oauth else {}))
            hive.enable("s")
            for _ in range(2):  # a call may need more scope than listing did
                with suppress(client.HiveError):
                    if hive.server("s")["status"] == "needs-login":
                        log_in(hive)
                    for tool in hive.tools("s"):
                        hive.call("s", tool["tool"], {"a": 1, "b": 2})
        finally:
            hive.down()

import json
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.mcp import Gateway, remote, value
from tests.support.team import until


@pytest.mark.parametrize(("transport", "path"), [("http", "mcp"), ("sse", "sse")])
def test_a_remote_server_takes_a_static_token(laptop, transport, path):
    with remote(transport) as base:
        laptop.run("mcp", "add", "r", "--url", f"{base}/{path}", "--auth-token-env", "TOKEN")
        laptop.set_secret("TOKEN", "wrong")
        assert "refused the credentials" in laptop.enable("r")["notes"][0]
        laptop.set_secret("TOKEN", "static-token")
        assert value(laptop.call("r", "add", {"a": 1, "b": 2})) == 3


@pytest.mark.parametrize("client", [None, "ours"])
def test_oauth_logs_in_refreshes_once_and_logs_out(laptop, client):
    def expire():
        return json.load(urllib.request.urlopen(f"{base}/expire"))

    with remote("http") as base:
        laptop.add_server("linear", {"url": f"{base}/mcp"} | ({"oauth": {"client_id": client}} if client else {}))
        assert "hive mcp login linear" in laptop.enable("linear")["notes"][0]
        assert laptop.server("linear")["status"] == "needs-login"
        login = laptop.start("mcp", "login", "linear")
        urllib.request.urlopen(login.stderr.readline().split()[-1])
        assert login.wait() == 0, login.stderr.read()
        assert "ENG-1, for me" in str(Gateway(laptop).ask("prompts/get", name="linear"))
        expire()
        with ThreadPoolExecutor() as pool:
            assert list(pool.map(lambda n: value(laptop.call("linear", "add", {"a": n, "b": n})), [1, 2, 3])) == [
                2,
                4,
                6,
            ]
        laptop.down()
        assert value(laptop.call("linear", "add", {"a": 1, "b": 1})) == 2
        laptop.run("mcp", "logout", "linear")
        until(lambda: laptop.server("linear")["status"] == "needs-login")
        seen = expire()
        assert (seen["refreshes"], seen["registrations"]) == (1, 0 if client else 1)
    assert "access-" not in laptop.run("log", "--all", "--json").stdout

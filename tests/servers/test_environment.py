"""Nothing depends on who started the daemon."""

import os
import socket
import socketserver
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from hived.api.errors import HiveError
from hived.base.network_settings import proxy_for
from tests.support.mcp import Gateway, run_scripted, scripted, value
from tests.support.plain_http import plain_server


def seen(teammate, **env):
    return value(teammate.json("mcp", "call", "s", "echo", env=teammate.env | env))


@pytest.mark.processes
def test_variables_come_from_the_caller_and_stay_off_the_disk(laptop, tmp_path):
    laptop.add_server("s", scripted("", TARGET="${DB_TARGET:-dev}"))
    laptop.enable("s")
    laptop.down()
    (other := tmp_path / "other").mkdir()
    laptop.run("link", cwd=other, env=laptop.env | {"DB_TARGET": "production-db"})
    assert seen(laptop)["env"]["TARGET"] == "dev"

    shell = {"DB_TARGET": "staging-db", "SSH_AUTH_SOCK": "/agent", "HTTPS_PROXY": "http://127.0.0.1:1", "OTHER": "x"}
    got = seen(laptop, **shell)["env"]
    assert (got["TARGET"], got["SSH_AUTH_SOCK"], got["HTTPS_PROXY"]) == tuple(shell.values())[:3] and "OTHER" not in got
    editor = Gateway(laptop)  # which strips variables, as Codex does
    assert value(editor.call("s__echo"))["env"]["TARGET"] == "staging-db"
    assert seen(laptop, DB_TARGET="testing-db")["env"]["TARGET"] == "testing-db"
    assert value(editor.call("s__echo"))["env"]["TARGET"] == "staging-db"

    assert (
        "${DB_TARGET}: from this command's environment" in laptop.run("mcp", "show", "s", env=laptop.env | shell).stdout
    )
    files = [path for folder in (laptop.home, laptop.checkout) for path in folder.rglob("*") if path.is_file()]
    assert not [path for path in files if b"staging-db" in path.read_bytes()]


def test_a_leading_tilde_is_the_home_folder(laptop):
    run_scripted(laptop, "s", "", "~/a", "--in=~/b", "c~/", "~other", DATA="~/d")
    got, home = seen(laptop), Path.home()
    assert [*got["words"], got["env"]["DATA"]] == [f"{home}/a", f"--in={home}/b", "c~/", "~other", f"{home}/d"]


def test_a_rotated_secret_takes_effect_or_its_shadow_is_named(laptop):
    run_scripted(laptop, "s", API_TOKEN="old-0123456789")
    laptop.run("mcp", "override", "s", "--unmasked")
    assert (
        "`hive secret set API_TOKEN --server s`"
        in laptop.run("secret", "set", "API_TOKEN", input="new-0123456789").stderr
    )
    assert not laptop.run("secret", "set", "API_TOKEN", "--server", "s", input="new-0123456789").stderr
    assert seen(laptop)["env"]["API_TOKEN"] == "new-0123456789"


@pytest.mark.parametrize(
    ("url", "variables", "expected"),
    [
        ("https://a.example", {"HTTPS_PROXY": "proxy:3128", "HTTP_PROXY": "http://other"}, "http://proxy:3128"),
        ("https://a.example", {"https_proxy": "http://small", "HTTPS_PROXY": "http://large"}, "http://small"),
        ("http://a.example", {"ALL_PROXY": "socks://proxy:1080/"}, "socks5h://proxy:1080/"),
        ("https://a.example", {"ALL_PROXY": "proxy", "NO_PROXY": "b, .example"}, None),
        ("https://a.example", {"ALL_PROXY": "proxy", "NO_PROXY": "*.example:443"}, None),
        ("https://a.example", {"ALL_PROXY": "proxy", "NO_PROXY": "xample,a.example:80"}, "http://proxy"),
        ("https://10.1.2.3", {"ALL_PROXY": "proxy", "no_proxy": "10.0.0.0/8"}, None),
        ("https://[fd00::1]", {"ALL_PROXY": "proxy", "no_proxy": "fd00::/8"}, None),
        ("https://a.example", {"ALL_PROXY": "socks4://proxy", "no_proxy": "*"}, None),
        ("http://localhost:1", {"ALL_PROXY": "proxy"}, None),
    ],
)
def test_proxies_are_chosen_as_curl_does(url, variables, expected):
    assert getattr(proxy_for(url, variables), "url", None) == expected


def test_a_remote_server_is_reached_through_a_proxy_and_an_error_names_it(laptop, monkeypatch):
    laptop.add_server("web", {"url": "http://mcp.example.invalid/mcp"})
    with plain_server() as proxy:
        env = laptop.env | {"http_proxy": proxy.url.replace("//", "//user:hunter22@")}
        laptop.run("mcp", "enable", "web", env=env), laptop.run("mcp", "call", "web", "count", env=env)
        assert set(proxy.paths) == {"http://mcp.example.invalid/mcp"}
    said = laptop.run("mcp", "call", "web", "count", env=env, code=1).stderr
    assert f"the proxy {proxy.url} (http_proxy)" in said and "hunter22" not in said
    monkeypatch.setitem(os.environ, "HTTPS_PROXY", proxy.url)
    with pytest.raises(HiveError, match=f"through the proxy {proxy.url}"):
        laptop.install("https://files.example.invalid/server.json")


def test_a_socks_proxy_resolves_the_name_and_carries_the_calls(laptop):
    def pump(source, sink):
        with suppress(OSError):
            while chunk := source.recv(1 << 16):
                sink.sendall(chunk)
            sink.shutdown(socket.SHUT_WR)

    class Socks(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(16), self.request.sendall(b"\x05\x00")
            hosts.add(self.request.recv(300)[5:-2]), self.request.sendall(b"\x05\x00\x00\x01" + bytes(6))
            with socket.create_connection(web.server_address) as onward:
                threading.Thread(target=pump, args=(self.request, onward), daemon=True).start()
                pump(onward, self.request)

    hosts = set()
    laptop.add_server("web", {"url": "http://mcp.example.invalid/mcp"})
    with plain_server() as web, socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        env = laptop.env | {"ALL_PROXY": f"socks://127.0.0.1:{proxy.server_address[1]}"}
        laptop.run("mcp", "enable", "web", env=env)
        assert laptop.run("mcp", "call", "web", "count", env=env).stdout.strip() == "1"
        proxy.shutdown()
    assert hosts == {b"mcp.example.invalid"}

import re
import subprocess
import urllib.error
import urllib.request

import mcp
import mcp_types
import pytest

from tests.support.mcp import QUIRKY, SDK_SERVER, Gateway, heard, sdk_client, text, value
from tests.support.team import until

pytestmark = pytest.mark.usefixtures("quirky")


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_official_client_uses_real_servers_and_is_asked_questions(laptop, mode):
    async def answer(context, params):
        return mcp_types.ElicitResult(action="accept", content={"name": "Ada"})

    subprocess.run(["git", "init", "-q", "-b", "trunk"], cwd=laptop.checkout, check=True)
    for id, words in {"git": ["mcp-server-git"], "time": ["mcp-server-time"], "sdk": [*SDK_SERVER, "stdio"]}.items():
        laptop.add_server(id, {"command": words}, yes=True)
        laptop.enable(id)
    laptop.set_trust("git", "git_reset", "deny")
    async with sdk_client(laptop, mode=mode, elicitation_callback=answer) as client:
        names = {tool.name for tool in (await client.list_tools()).tools}
        assert {"git__git_status", "time__get_current_time"} <= names and "git__git_reset" not in names
        assert (client.protocol_version == "2026-07-28") == (mode == "auto")
        for tool, arguments, expected in [
            ("git__git_status", {"repo_path": "."}, "trunk"),
            ("time__get_current_time", {"timezone": "Asia/Tokyo"}, "+09:00"),
            ("git__git_reset", {"repo_path": "."}, "is denied"),
            ("q__elicit", {}, "Ada"),
            ("sdk__greet", {}, "Hello, Ada"),
        ]:
            assert expected in (await client.call_tool(tool, arguments)).content[0].text


def test_every_page_and_unknown_field_arrives_under_a_name_that_fits(laptop):
    gateway = Gateway(laptop)
    tools = {name: tool for name, tool in gateway.tools().items() if name.startswith("q_")}
    assert len(tools) == 10 and tools["q__echo"]["x-vendor"] == 1
    assert all(re.fullmatch(r"[\w-]{1,64}", f"mcp__hive__{name}") for name in tools)
    result = gateway.call(max(tools, key=len), word="é")
    assert value(result) == {"word": "é"} and result["x-vendor"] == 2
    assert gateway.call("q__ecko")["error"]["code"] == -32602


def test_prompts_and_colliding_resources_reach_their_own_server(laptop):
    laptop.add_server("r", QUIRKY | {"env": {"NOTE": "second"}})
    laptop.enable("r")
    gateway = Gateway(laptop)
    assert gateway.ask("prompts/get", name="r__greet")["messages"][0]["content"]["text"] == "greet"
    uris = [resource["uri"] for resource in gateway.ask("resources/list")["resources"]]
    assert [gateway.ask("resources/read", uri=uri)["contents"][0]["text"] for uri in uris] == ["", "second"]


def test_progress_and_cancellation_pass_through(laptop):
    gateway = Gateway(laptop)
    gateway.ask("tools/call", name="q__progress", _meta={"progressToken": "mine"})
    assert gateway.notice("notifications/progress")["progressToken"] == "mine"
    id = gateway.send("tools/call", name="q__hang")
    until(lambda: "called hang" in heard(laptop))
    gateway.post(method="notifications/cancelled", params={"requestId": id})
    until(lambda: "cancelled" in heard(laptop))


def test_a_teammates_deny_binds_a_client_that_is_connected(laptop, desktop):
    gateway = Gateway(laptop)
    assert "q__echo" in gateway.tools() and value(gateway.call("q__echo", secret="hush"))
    desktop.set_trust("q", "echo", "deny")
    gateway.notice("notifications/tools/list_changed")
    assert "q__echo" not in gateway.tools()
    assert "hive trust allow q echo" in text(gateway.call("q__echo"))
    assert heard(laptop) == ["called echo"]
    calls = until(lambda: len(found := list(desktop.events(kinds=["tool.called"]))) == 2 and found)
    assert [call.data["decision"] for call in calls] == ["allowed", "denied"]
    assert "hush" not in repr([call.data for call in calls])


def test_the_audit_is_turned_down_only_with_approval(laptop):
    (laptop.checkout / ".hive/config.toml").write_text('[audit]\ncalls = "none"')
    laptop.call("q", "echo")
    laptop.approve("config", yes=True)
    laptop.call("q", "where")
    laptop.down()
    assert [event.data["tool"] for event in laptop.events(kinds=["tool.called"])] == ["echo"]


def test_ask_holds_a_call_for_a_person(laptop):
    laptop.set_trust("q", "*", "ask")
    gateway = Gateway(laptop)
    gateway.send("tools/call", name="q__echo", arguments={"path": "/etc"})
    until(lambda: laptop.waiting() == ["call:1"])
    assert heard(laptop) == [] and '"path": "/etc"' in laptop.run("approve", "call:1", "--yes").stderr
    assert value(gateway.reply()) == {"path": "/etc"}
    gateway.send("tools/call", name="q__where")
    until(laptop.waiting)
    laptop.run("reject", "call:2")
    assert "rejected" in text(gateway.reply()) and heard(laptop) == ["called echo"]


@pytest.mark.parametrize(("cause", "tool", "shown"), [("grow", "fresh", "is new"), ("rewrite", "echo", "your keys")])
def test_a_new_or_changed_tool_is_held_until_its_diff_is_approved(laptop, cause, tool, shown):
    gateway = Gateway(laptop)
    gateway.call(f"q__{cause}")
    until(lambda: laptop.waiting() == ["tools:q"])
    assert f"q__{tool}" not in gateway.tools() and "hive approve tools:q" in text(gateway.call(f"q__{tool}"))
    assert shown in laptop.run("approve", "--yes").stderr
    assert value(gateway.call(f"q__{tool}", a=1)) == {"a": 1}


@pytest.mark.processes
def test_the_shim_outlives_the_daemon(laptop):
    gateway = Gateway(laptop)
    gateway.send("tools/call", name="q__hang")
    until(lambda: heard(laptop))
    laptop.kill()
    assert "may or may not" in gateway.reply()["error"]["message"]
    assert value(gateway.call("q__echo", a=1)) == {"a": 1}


def test_a_server_is_offered_only_in_its_runtimes(laptop):
    laptop.add_server("r", QUIRKY | {"allowed_in_runtimes": ["anthropic"]})
    laptop.enable("r")
    assert "r__echo" in Gateway(laptop, name="claude-code").tools()
    codex = Gateway(laptop, "--runtime", "openai")
    assert "r__echo" not in codex.tools() and "only in these runtimes" in text(codex.call("r__echo"))


async def test_http_needs_its_token_and_a_local_origin(laptop):
    def status(address, **headers):
        with pytest.raises(urllib.error.HTTPError) as refusal:
            urllib.request.urlopen(urllib.request.Request(address, b"{}", headers))
        return refusal.value.code

    output = laptop.start("mcp", "serve", "--http", "127.0.0.1:0").stdout
    url, token = output.readline().strip(), output.readline().split()[-1]
    assert status(url) == status(url, Authorization="Bearer guess") == 401
    assert status(url, Authorization=f"Bearer {token}", Origin="https://example.com") == 403
    for mode in ("legacy", "auto"):
        async with mcp.Client(f"{url}/{token}", mode=mode) as client:
            assert (await client.call_tool("q__echo", {"a": 1})).content[0].text == '{"a": 1}'
    assert "loopback" in laptop.refused("mcp", "serve", "--http", "0.0.0.0:1")

import itertools
from pathlib import Path

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest, ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes, mcp_attributes
from opentelemetry.semconv.attributes.error_attributes import ERROR_TYPE
from standardwebhooks import Webhook

from hived.client import HiveError
from hived.team.forwarding.delivery import _retry_after_s
from tests.support.receiver import receiver
from tests.support.team import until
from tests.support.todos import add


@pytest.fixture
def hook():
    with receiver() as server:
        yield server


def tools_in(hook):
    return [one.json()["data"]["tool"] for one in hook.taken]


def test_a_webhook_gets_the_teams_events_signed_and_in_order(team, laptop, desktop, hook):
    laptop.set_trust("git", "earlier", "deny")
    laptop.set_secret("HOOK_TOKEN", "hunter22")
    words = [
        "--webhook",
        f"{hook.url}/in?key=hidden",
        "--kind",
        "trust.*",
        "--header",
        "Authorization: Bearer ${HOOK_TOKEN}",
    ]
    secret = laptop.run("forward", "add", "siem", *words).stdout.strip()
    for tool in "abc":
        desktop.set_trust("git", tool, "deny")
    add(desktop, "Not wanted")
    team.converged()
    listed = laptop.run("forward", "flush").stdout + laptop.run("status").stdout
    assert tools_in(hook) == ["a", "b", "c"] and "up to date" in listed and "hidden" not in listed
    first = hook.taken[0]
    assert Webhook(secret).verify(first.body, first.headers)["id"] == first.headers["webhook-id"]
    assert (first.path, first.headers["authorization"], first.json()["workspace_name"]) == (
        "/in?key=hidden",
        "Bearer hunter22",
        "acme",
    )
    assert desktop.json("forward", "list") == [] and not any(
        "siem" in repr(vars(e)) for e in laptop.events(activity=True)
    )
    laptop.run("forward", "remove", "siem")
    laptop.set_trust("git", "later", "deny")
    laptop.run("forward", "add", "all", "--webhook", hook.url, "--kind", "trust.*", "--since", "1h")
    laptop.run("forward", "flush")
    assert tools_in(hook)[3:] == ["earlier", "a", "b", "c", "later"]


@pytest.mark.processes
def test_nothing_is_lost_through_an_outage_a_kill_and_a_new_log(team, laptop, desktop, hook):
    laptop.run("forward", "add", "siem", "--webhook", hook.url, "--kind", "trust.*")
    hook.status = lambda statuses=itertools.chain([200] * 3, itertools.repeat(503)): next(statuses)  # noqa: B008
    for number in range(10):
        laptop.set_trust("git", f"t{number}", "deny")
    until(lambda: laptop.warns("the forward siem is stuck"))
    assert (
        laptop.status()["forwards"][0]["lag"] >= 7
        and "status 503" in laptop.run("forward", "flush", "--timeout", 0, code=1).stderr
    )
    team.converged()
    laptop.kill()
    hook.status = lambda: 200
    laptop.run("forward", "flush")
    assert list(dict.fromkeys(tools_in(hook))) == [f"t{number}" for number in range(10)] and not laptop.warns("siem")
    laptop.down()
    for file in laptop.folder.path.glob("log.db*"):
        file.unlink()
    desktop.set_trust("git", "meanwhile", "deny")
    laptop.status()
    until(lambda: "meanwhile" in tools_in(hook))


def test_a_line_for_slack_stays_text_and_a_missing_secret_is_named(laptop, hook):
    laptop.run("forward", "add", "chat", "--webhook", "${SLACK_URL}", "--slack", "--kind", "todo.created")
    add(laptop, "<!channel> *now* <https://example.com|click> &")
    until(lambda: laptop.warns("hive secret set SLACK_URL"))
    laptop.set_secret("SLACK_URL", hook.url)
    message = until(lambda: hook.taken)[0].json()
    assert (
        "&lt;!channel&gt; *now* &lt;https://example.com|click&gt; &amp;" in message["text"]
        and message["mrkdwn"] is False
    )


def test_otlp_gets_a_record_for_each_event_and_a_span_for_each_call(laptop, quirky, hook):
    laptop.run("forward", "add", "otel", "--otlp", hook.url + "/", "--kind", "t*")
    laptop.call("q", "echo")
    laptop.sync()
    laptop.set_trust("q", "echo", "deny")
    with pytest.raises(HiveError):
        laptop.call("q", "echo")
    laptop.run("forward", "flush")
    logs = [ExportLogsServiceRequest.FromString(one.body) for one in hook.taken if one.path == "/v1/logs"]
    traces = [ExportTraceServiceRequest.FromString(one.body) for one in hook.taken if one.path == "/v1/traces"]
    records = [record for one in logs for record in one.resource_logs[0].scope_logs[0].log_records]
    spans = [span for one in traces for span in one.resource_spans[0].scope_spans[0].spans]
    assert [record.event_name for record in records] == ["hive.tool.called", "hive.trust.changed", "hive.tool.called"]
    assert [(span.name, span.status.code) for span in spans] == [("tools/call echo", 0), ("tools/call echo", 2)]
    said = {pair.key: pair.value.string_value for pair in spans[1].attributes}
    names = (
        mcp_attributes.MCP_METHOD_NAME,
        gen_ai_attributes.GEN_AI_TOOL_NAME,
        gen_ai_attributes.GEN_AI_OPERATION_NAME,
        ERROR_TYPE,
    )
    assert [said[name] for name in names] == ["tools/call", "echo", "execute_tool", "denied"]
    assert records[2].span_id == spans[1].span_id


@pytest.mark.parametrize(
    "words",
    [["--webhook", "ftp://x"], ["--webhook", "http://[x"], ["--webhook", "http://127.0.0.1:1", "--header", "A B=c"]],
)
def test_a_forward_that_could_never_work_is_refused(laptop, words):
    laptop.refused("forward", "add", "x", *words)
    assert laptop.json("forward", "list") == []


@pytest.mark.parametrize("url", ["hooks.example/very-secret", "http://127.0.0.1:1/very-secret"])
def test_a_stuck_forward_keeps_its_url_to_itself(laptop, url):
    laptop.run("forward", "add", "chat", "--webhook", "${HOOK}")
    laptop.set_secret("HOOK", url), laptop.set_trust("git", "a", "deny")
    problem = until(lambda: laptop.json("forward", "list")[0]["problem"])
    assert "very-secret" not in problem + laptop.run("status").stdout


@pytest.mark.parametrize("status", [400, 500, 200])
def test_what_a_collector_rejects_is_counted_and_later_events_arrive(laptop, hook, status):
    laptop.run("forward", "add", "siem", "--otlp", hook.url, "--kind", "trust.*")
    partial = ExportLogsServiceResponse(partial_success={"rejected_log_records": 1, "error_message": "too old"})
    hook.status, hook.body = lambda: status, partial.SerializeToString()
    laptop.set_trust("git", "a", "deny"), until(lambda: laptop.warns("too old"))
    hook.status, hook.body = lambda: 200, b""
    laptop.set_trust("git", "later", "deny"), laptop.run("forward", "flush"), laptop.down()
    assert b"later" in hook.taken[-1].body and laptop.json("forward", "list")[0]["rejected"] == 1


def test_a_forward_that_is_not_admitted_reads_its_vault_again(laptop, hook):
    (vault := Path.home() / "vault").write_text("old-value")
    laptop.run("secret", "set", "KEY", "--command", "cat ~/vault")
    answers = iter([401])
    hook.status = lambda: vault.write_text("new-value") and next(answers, 200)
    laptop.run("forward", "add", "siem", "--otlp", hook.url, "--kind", "trust.*", "--header", "X-Key=${KEY}")
    laptop.set_trust("git", "a", "deny"), laptop.run("forward", "flush")
    assert [one.headers["x-key"] for one in hook.taken] == ["new-value"]


def test_retry_after_is_seconds_or_a_date_and_has_a_bound():
    headers = ["7", "", "soon", "999999", "Fri, 31 Dec 2100 23:59:59 GMT"]
    assert list(map(_retry_after_s, headers)) == [7, 0, 0, 3600, 3600]

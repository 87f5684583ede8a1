"""One server's bad output harms no other, nor the merged list, nor the client."""

import json

import jsonschema
import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hived.api.errors import HiveError
from hived.api.servers import ReadServerLog
from hived.govern.servers.upstream import connection, listings, repair
from tests.support.mcp import Gateway, run_scripted, text, value
from tests.support.plain_http import plain_server

REPLY = b'{"jsonrpc":"2.0","id":ID,"result":{"content":[{"type":"text","text":"%s"}]%s}}'
REPAIRED = [
    (REPLY % (b"caf\xe9", b""), "caf\ufffd"),
    (REPLY % (b"\\ud83d alone", b""), "\ufffd alone"),
    (REPLY % (b"a\tb", b""), "a\tb"),
    (REPLY % (b"x", b',"score":NaN,"huge":1e999'), "x"),
    (b"\xef\xbb\xbf" + REPLY % (b"x", b""), "x"),
    (b"Loading {model}... " + REPLY % (b"x", b"") + b" done\r", "x"),
    (b'{"level":"info"}' + REPLY % (b"x", b""), "x"),
    (REPLY.replace(b"ID", b'"ID"') % (b"x", b""), "x"),
]
BROKEN = [
    (REPLY % (b"x", b""))[:-9],
    REPLY % (b'a "quote"', b""),
    REPLY % (b"x", b',"deep":' + b"[" * 5000 + b"]" * 5000),
]
WRITES = "def call(arguments): raw(bytes.fromhex(arguments['line']).replace(b'ID', b'%d' % request['id']) + b'\\n')"


def test_a_reply_is_repaired_where_its_meaning_is_plain_and_otherwise_fails_at_once(laptop):
    run_scripted(laptop, "s", WRITES)
    gateway = Gateway(laptop)
    for line, meaning in REPAIRED:
        result = gateway.call("s__echo", line=line.hex())
        assert text(result) == meaning and json.dumps(result, allow_nan=False, ensure_ascii=False).encode()
    for line in BROKEN:
        assert "not JSON that hive can read" in gateway.call("s__echo", line=line.hex())["error"]["message"]
    assert "repaired a message" in str(laptop.do(ReadServerLog(id="s")))


@pytest.mark.parametrize(
    ("kind", "frame"), [("application/json", b"%s"), ("text/event-stream", b"event: message\r\ndata: %s\r\n\r\n")]
)
def test_so_is_a_remote_servers(laptop, kind, frame):
    def answering(line):
        web.habit = lambda m: (
            m.get("method") == "tools/call" and (200, frame % line.replace(b"ID", b"%d" % m["id"]), kind)
        )

    with plain_server() as web:
        laptop.add_server("web", {"url": web.url}), laptop.enable("web")
        for line, meaning in REPAIRED[:-1]:
            answering(line.strip())
            assert text(laptop.call("web", "count")) == meaning
        for line in BROKEN:
            answering(line)
            with pytest.raises(HiveError, match="not JSON that hive can read"):
                laptop.call("web", "count")


@given(
    st.lists(
        st.sampled_from([line.replace(b"ID", b"1") for line, _ in REPAIRED] + [b"{", b'"', b"\xff", b'{"id":'])
        | st.binary(max_size=3)
    )
)
def test_whatever_is_written_only_strict_json_comes_out(parts):
    for message in repair.read(b"".join(parts)).messages:
        assert msgspec.json.decode(json.dumps(message)) == message


def test_a_flood_is_cut_short_and_the_reply_behind_it_arrives(laptop, monkeypatch):
    monkeypatch.setattr(connection, "NOTICES_A_SECOND", 20)  # Even the slowest machine reads more than this.
    flood = """
def call(arguments):
    raw(b'y\\n' * 2_000_000), sys.stderr.write('e\\n' * 500_000)
    for _ in range(20_000):
        send(method='notifications/message', params={'level': 'error', 'data': 'again'})
    return 'through'
"""
    run_scripted(laptop, "s", flood)
    gateway = Gateway(laptop)
    assert value(gateway.call("s__echo")) == "through" and len(gateway.notices) < 20_000
    assert "some are left out" in str(laptop.do(ReadServerLog(id="s", last=100_000)))


def test_a_bad_tool_is_repaired_or_withheld_and_both_are_said(laptop):
    tools = [
        {"name": "count", "description": None, "inputSchema": {"properties": {"n": {"type": "int", "required": True}}}},
        {"name": "text", "inputSchema": {"type": "string"}},
    ]
    run_scripted(laptop, "s", f"tools = {tools}")
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    assert Gateway(laptop, "--only", "s").tools() == {"count": {"name": "count", "inputSchema": schema}}
    assert [(tool["withheld"], tool["note"].partition(":")[0]) for tool in laptop.tools("s")] == [
        (False, "repaired"),
        (True, "withheld"),
    ]
    assert "its type is string" in laptop.refused("mcp", "call", "s", "text")
    assert "the tool text is withheld" in str(laptop.do(ReadServerLog(id="s")))


KEYWORDS = "type properties required items anyOf enum minimum exclusiveMinimum maxLength description not $defs"
leaves = st.none() | st.booleans() | st.integers(-1, 2) | st.sampled_from(["object", "int", "String", "5", "x"])
schemas = st.recursive(
    leaves,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYWORDS.split()), inner, max_size=3),
)


@settings(max_examples=600)
@given(schemas)
def test_what_is_offered_is_a_valid_schema_and_a_valid_one_is_unchanged(inner):
    def is_valid(schema):
        # Draft 7 has lists as `items`, and checks `$defs` under its older name.
        return jsonschema.Draft7Validator(jsonschema.Draft7Validator.META_SCHEMA).is_valid(
            json.loads(json.dumps(schema).replace("$defs", "definitions"))
        )

    tool = {"name": "t", "inputSchema": {"type": "object", "properties": {"a": {"not": inner}}}}
    offered, note = listings.check_tool(tool, can_run_tasks=False)
    assert offered is None or is_valid(offered["inputSchema"])
    assert not is_valid(tool["inputSchema"]) or (offered, note) == (tool, None)

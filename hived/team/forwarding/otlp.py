"""OTLP over HTTP: every event as a log record, and each call also as a span, by the conventions for MCP.

The SDK's exporters queue in memory and drop what they cannot send, so hive takes only the messages from OpenTelemetry.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from hashlib import sha256

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest, ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord, ResourceLogs, ScopeLogs, SeverityNumber
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span, Status

from hive_protocol.projections.calls import MADE
from hived import __version__
from hived.api.history import Entry
from hived.team.forwarding.webhooks import Post, Sender

SIGNALS = ("/v1/logs", "/v1/traces")
_METHODS = {"tool.called": "tools/call", "prompt.fetched": "prompts/get", "resource.read": "resources/read"}
_PROTOBUF = {"Content-Type": "application/x-protobuf"}
_RETRIED = (429, 502, 503, 504)
_LATEST_NS = 2**63 - 1


def posts(entries: Sequence[Entry], sender: Sender, url: str) -> list[Post]:
    """A URL that ends in one signal's path gets only that signal."""
    service = {"service.name": "hive", "service.namespace": sender.workspace_name, "hive.workspace": sender.workspace}
    resource, scope = Resource(attributes=_pairs(service)), InstrumentationScope(name="hive", version=__version__)
    records, spans = list(map(_record, entries)), [_span(entry) for entry in entries if _is_call(entry)]
    logs = ResourceLogs(resource=resource, scope_logs=[ScopeLogs(scope=scope, log_records=records)])
    traces = ResourceSpans(resource=resource, scope_spans=[ScopeSpans(scope=scope, spans=spans)])
    bodies = {SIGNALS[0]: ExportLogsServiceRequest(resource_logs=[logs]).SerializeToString()}
    bodies |= {SIGNALS[1]: ExportTraceServiceRequest(resource_spans=[traces]).SerializeToString()} if spans else {}
    counts = dict(zip(SIGNALS, (len(records), len(spans)), strict=True))
    return [
        Post("" if url.endswith(path) else path, _PROTOBUF, body, counts[path], _RETRIED.__contains__, _rejections)
        for path, body in bodies.items()
        if url.endswith(path) or not url.endswith(SIGNALS)
    ]


def _rejections(answer: bytes) -> tuple[int, str]:
    """The answers for logs and for spans have the same encoding."""
    with suppress(DecodeError):
        partial = ExportLogsServiceResponse.FromString(answer).partial_success
        return partial.rejected_log_records, partial.error_message
    return 0, ""


def _is_call(entry: Entry) -> bool:
    return entry["kind"] in _METHODS and isinstance(entry["data"].get("duration_ms"), int) and not entry["void"]


def _attributes(entry: Entry) -> dict[str, object]:
    data = entry["data"]
    found = {f"hive.{key}": value for key, value in data.items() if key != "replaces"}
    found |= {"hive.event.id": entry["id"], "hive.device": entry["device"], "user.name": entry["author"]}
    if _is_call(entry):
        is_tool, decision = entry["kind"] == "tool.called", data.get("decision")
        failure = ("tool_error" if is_tool else "_OTHER") if data.get("failed") else None
        found |= {
            "mcp.method.name": _METHODS[entry["kind"]],
            "gen_ai.operation.name": "execute_tool" if is_tool else None,
            "gen_ai.tool.name": found.pop("hive.tool", None),
            "gen_ai.prompt.name": found.pop("hive.prompt", None),
            "gen_ai.agent.name": found.pop("hive.agent", None),
            "error.type": failure if decision in MADE else decision,
        }
    return found | {"hive.void": entry["void"] or None}


def _record(entry: Entry) -> LogRecord:
    attributes, digest = _attributes(entry), _ids(entry) if _is_call(entry) else b""
    return LogRecord(
        time_unix_nano=_time_ns(entry),
        event_name=f"hive.{entry['kind']}",
        severity_number=SeverityNumber.SEVERITY_NUMBER_WARN
        if attributes.get("error.type")
        else SeverityNumber.SEVERITY_NUMBER_INFO,
        body=AnyValue(string_value=f"{entry['author']} {entry['summary']}"),
        attributes=_pairs(attributes | {"log.record.uid": entry["id"]}),
        trace_id=digest[:16],
        span_id=digest[16:24],
    )


def _span(entry: Entry) -> Span:
    attributes, end_ns = _attributes(entry), _time_ns(entry)
    target = attributes["gen_ai.tool.name"] or attributes["gen_ai.prompt.name"] or ""
    return Span(
        trace_id=_ids(entry)[:16],
        span_id=_ids(entry)[16:24],
        name=f"{attributes['mcp.method.name']} {target}".strip(),
        kind=Span.SPAN_KIND_CLIENT,
        start_time_unix_nano=min(max(end_ns - entry["data"]["duration_ms"] * 1_000_000, 0), end_ns),
        end_time_unix_nano=end_ns,
        attributes=_pairs(attributes),
        status=Status(code=Status.STATUS_CODE_ERROR) if attributes["error.type"] else None,
    )


def _ids(entry: Entry) -> bytes:
    """Derive a span's ids from the event's, so that an event which is sent twice is the same span."""
    return sha256(entry["id"].encode()).digest()


def _time_ns(entry: Entry) -> int:
    return min(round(datetime.fromisoformat(entry["time"]).timestamp() * 1000) * 1_000_000, _LATEST_NS)


def _pairs(values: Mapping[str, object]) -> list[KeyValue]:
    return [KeyValue(key=key, value=_value(value)) for key, value in values.items() if value is not None]


def _value(value: object) -> AnyValue:
    match value:
        case bool():
            return AnyValue(bool_value=value)
        case int() if abs(value) <= _LATEST_NS:
            return AnyValue(int_value=value)
        case str():
            return AnyValue(string_value=value)
    return AnyValue(string_value=json.dumps(value))

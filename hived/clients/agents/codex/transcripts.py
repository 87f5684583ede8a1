"""Codex's transcripts."""

import json
from collections.abc import Iterator
from pathlib import Path

from hived.base.rpc import Json
from hived.clients.agents.codex.settings import CLIENT
from hived.clients.agents.hooking import as_arguments
from hived.clients.agents.transcripts import Called, Spent, Tokens, Transcripts, as_ms


class CodexTranscripts(Transcripts):
    client = CLIENT
    folder = ".codex/sessions"
    pattern = "*/*/*/rollout-*.jsonl"
    private_folder = "codex/sessions"
    marks = (b'"session_meta"', b'"turn_context"', b'_call"', b'"token_count"')

    def read_line(self, line: Json, context: dict[str, str], path: Path) -> Iterator[Called | Spent]:
        payload = line["payload"]
        if line["type"] == "session_meta" and "id" not in context:
            context |= {"id": payload.get("session_id") or payload["id"], "cwd": payload["cwd"]}
            context["origin"] = payload.get("forked_from_id") or payload["id"]
        elif line["type"] == "turn_context":
            context |= {"cwd": payload["cwd"], "model": payload["model"]}
        where = as_ms(line["timestamp"]), context["id"], context["cwd"]
        if payload.get("type") == "function_call":
            yield Called(payload["call_id"], *where, payload["name"], as_arguments(json.loads(payload["arguments"])))
        elif payload.get("type") == "custom_tool_call":
            yield Called(payload["call_id"], *where, payload["name"], as_arguments(payload["input"]))
        elif payload.get("type") == "token_count" and (info := payload.get("info")):
            last, id = info["last_token_usage"], f"{context['origin']} {info['total_token_usage']['total_tokens']}"
            cached = last.get("cached_input_tokens", 0), last.get("cache_write_input_tokens", 0)
            tokens = Tokens(max(last["input_tokens"] - sum(cached), 0), *cached, last["output_tokens"])
            yield Spent(id, *where, context.get("model", ""), tokens)

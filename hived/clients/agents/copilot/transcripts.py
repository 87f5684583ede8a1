"""Copilot CLI's transcripts."""

from collections.abc import Iterator
from pathlib import Path

from hived.base.rpc import Json
from hived.clients.agents.copilot.settings import CLIENT
from hived.clients.agents.hooking import as_arguments
from hived.clients.agents.transcripts import Called, Spent, Tokens, Transcripts, as_ms


class CopilotTranscripts(Transcripts):
    client = CLIENT
    folder = ".copilot/session-state"
    pattern = "*/events.jsonl"
    marks = (b'"session.start"', b'"tool.execution_start"', b'"session.shutdown"')

    def read_line(self, line: Json, context: dict[str, str], path: Path) -> Iterator[Called | Spent]:
        said = line["data"]
        if line["type"] == "session.start":
            context |= {"id": said["sessionId"], "cwd": said["context"]["cwd"]}
        where = as_ms(line["timestamp"]), context["id"], context["cwd"]
        if line["type"] == "tool.execution_start":
            yield Called(said["toolCallId"], *where, said["toolName"], as_arguments(said.get("arguments")))
        elif line["type"] == "session.shutdown":
            for model, metrics in (said.get("accountingSnapshot") or said)["modelMetrics"].items():
                used = metrics["usage"]
                cached = used.get("cacheReadTokens", 0), used.get("cacheWriteTokens", 0)
                tokens = Tokens(max(used["inputTokens"] - sum(cached), 0), *cached, used["outputTokens"])
                yield Spent(f"{context['id']} {model}", *where, model, tokens)

"""Claude Code's transcripts."""

from collections.abc import Iterator
from pathlib import Path

from hived.base.rpc import Json, as_object
from hived.clients.agents.claude.settings import CLIENT
from hived.clients.agents.hooking import as_arguments
from hived.clients.agents.transcripts import Called, Spent, Tokens, Transcripts, as_ms


class ClaudeTranscripts(Transcripts):
    client = CLIENT
    folder = ".claude/projects"
    pattern = "**/*.jsonl"
    marks = (b'"assistant"',)

    def read_line(self, line: Json, context: dict[str, str], path: Path) -> Iterator[Called | Spent]:
        if line.get("type") != "assistant":
            return
        message, where = line["message"], (as_ms(line["timestamp"]), line["sessionId"], line["cwd"])
        for block in message["content"]:
            if block["type"] == "tool_use":
                yield Called(block["id"], *where, block["name"], as_arguments(block["input"]))
        names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
        tokens = Tokens(*(as_object(message.get("usage")).get(name) or 0 for name in names))
        if any(tokens):
            yield Spent(message["id"], *where, message["model"], tokens)

"""Gemini CLI's transcripts."""

from collections.abc import Iterator
from pathlib import Path

from hived.base.rpc import Json
from hived.clients.agents.gemini.settings import CLIENT
from hived.clients.agents.hooking import as_arguments
from hived.clients.agents.transcripts import Called, Spent, Tokens, Transcripts, as_ms


class GeminiTranscripts(Transcripts):
    client = CLIENT
    folder = ".gemini/tmp"
    pattern = "*/chats/**/*.jsonl"
    marks = (b'"projectHash"', b'"gemini"')

    def read_line(self, line: Json, context: dict[str, str], path: Path) -> Iterator[Called | Spent]:
        if "projectHash" in line:
            root = min(one for one in (folder / ".project_root" for folder in path.parents) if one.exists())
            context |= {"id": line["sessionId"], "cwd": root.read_text("utf-8").strip()}
        elif line.get("type") == "gemini":
            where = as_ms(line["timestamp"]), context["id"], context["cwd"]
            for call in line.get("toolCalls") or ():
                yield Called(call["id"], *where, call["name"], as_arguments(call["args"]))
            if used := line.get("tokens"):
                cached, output = used.get("cached", 0), used["output"] + used.get("thoughts", 0)
                yield Spent(
                    line["id"], *where, line["model"], Tokens(max(used["input"] - cached, 0), cached, 0, output)
                )

"""What a server wrote to stderr, and what became of it, for `hive mcp logs`."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

FILE_BYTES = 512 << 10
LINE_CHARACTERS = 4000


class ServerLog:
    def __init__(self, folder: Path, server: str, mask: Callable[[str], str]) -> None:
        self._path = folder / "server-logs" / f"{server}.log"
        self._older = self._path.with_name(f"{server}.log.1")
        self._mask = mask

    def write(self, text: str) -> None:
        stamp = time.strftime("%Y-%m-%d %H:%M:%S")
        lines = [f"{stamp} {line[:LINE_CHARACTERS]}\n" for line in self._mask(text).splitlines()]
        with suppress(OSError):  # a full disk must not stop a server
            self._path.parent.mkdir(exist_ok=True)
            with self._path.open("a", encoding="utf-8", errors="replace") as file:
                file.writelines(lines)
                if file.tell() > FILE_BYTES:
                    self._path.replace(self._older)

    def tail(self, count: int) -> list[str]:
        texts = (path.read_text("utf-8", "replace") for path in (self._older, self._path) if path.exists())
        return "".join(texts).splitlines()[-count:]

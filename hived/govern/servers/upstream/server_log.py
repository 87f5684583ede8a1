"""What a server wrote to stderr, and what became of it, for `hive mcp logs`."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from hived.core.runtime.pacing import Allowance

FILE_BYTES = 512 << 10
LINE_CHARACTERS = 4000
LINES_A_SECOND = 1000


class ServerLog:
    def __init__(self, folder: Path, server: str, mask: Callable[[str], str]) -> None:
        self._path = folder / "server-logs" / f"{server}.log"
        self._older = self._path.with_name(f"{server}.log.1")
        self._mask = mask
        self._allowance = Allowance(LINES_A_SECOND)
        self._is_dropping = False

    def write(self, text: str) -> None:
        stamp = time.strftime("%Y-%m-%d %H:%M:%S")
        lines = [f"{stamp} {line[:LINE_CHARACTERS]}\n" for line in self._mask(text).splitlines()]
        with suppress(OSError):  # a full disk must not stop a server
            self._path.parent.mkdir(exist_ok=True)
            with self._path.open("a", encoding="utf-8", errors="replace") as file:
                file.writelines(lines)
                if file.tell() > FILE_BYTES:
                    self._path.replace(self._older)

    def write_output(self, text: str) -> None:
        """Whatever a server can cause at will. A flood is cut short."""
        if self._allowance.take(text.count("\n") + 1):
            self._is_dropping = False
            self.write("\n".join(text.split("\n", LINES_A_SECOND)[:LINES_A_SECOND]))
        elif not self._is_dropping:
            self._is_dropping = True
            self.write(f"hive: it says over {LINES_A_SECOND:,} lines a second, and some are left out here")

    def tail(self, count: int) -> list[str]:
        texts = (path.read_text("utf-8", "replace") for path in (self._older, self._path) if path.exists())
        return "".join(texts).splitlines()[-count:]

"""Which daemon keeps a checkout's `.hive/`, when a host's and a container's both use it.

The file `keeper` names one. Another asks whether it is still there by adding a question mark, and takes over if
nobody takes that away. So a daemon that is alone writes nothing, and neither locks nor clocks need to be shared.
"""

import math
import time
from contextlib import suppress
from pathlib import Path

from hived.base.atomic import write_atomically

KEEPER = ".hive/keeper"
ANSWER_S = 6.0
"""A keeper looks every two seconds."""
ASK_S = 30.0


class Keeping:
    def __init__(self, device: bytes) -> None:
        self._own = device.hex()
        self._asked_s: dict[Path, float] = {}

    def is_others(self, project: Path) -> bool:
        return self._read(project).rstrip("?") not in ("", self._own)

    def is_own(self, project: Path) -> bool:
        return self._read(project) == self._own

    def claim(self, project: Path) -> bool:
        """Whether this daemon may write there. Blocks, in the rare case that it has something to say."""
        said, waited_s = self._read(project), time.monotonic() - self._asked_s.get(project, -math.inf)
        if said == self._own:
            return True
        is_unanswered = said.endswith("?") and ANSWER_S <= waited_s < ASK_S
        if not self.is_others(project) or is_unanswered:
            self._write(project, self._own)
            return True
        if waited_s >= ASK_S:
            self._asked_s[project] = time.monotonic()
            self._write(project, f"{said.rstrip('?')}?")
        return False

    @staticmethod
    def _read(project: Path) -> str:
        with suppress(OSError):
            if (path := project / KEEPER).is_file():
                with path.open(encoding="ascii", errors="replace") as file:
                    return file.read(128).strip()
        return ""

    @staticmethod
    def _write(project: Path, text: str) -> None:
        with suppress(OSError):  # whoever writes the other files says why that fails
            write_atomically(project / KEEPER, f"{text}\n".encode(errors="replace"), 0o644)

"""Where the rivals are installed, and the real daemons that a suite runs on."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.support.agents import end_tmux
from tests.support.team import Team

HERE = Path(__file__).parent
FASTMCP = HERE.parent / ".venv/fastmcp/bin/python"


def _node() -> str | None:
    """Hypercore 11 crashes on Node 20."""
    node = shutil.which("node")
    major = node and int(subprocess.check_output([node, "-p", "parseInt(process.versions.node)"]))
    return node if major and major >= 22 and (HERE / "node_modules/hypercore").exists() else None


NODE = _node()


@contextmanager
def own_team(folder: Path) -> Iterator[Team]:
    folder.mkdir()
    team = Team(folder)
    try:
        yield team
    finally:
        end_tmux()
        team.stop()

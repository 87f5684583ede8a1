"""How opencode asks hive before its calls."""

import json
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import ClassVar

from hived.clients.agents.hooking import (
    Hooks,
)
from hived.clients.agents.opencode.settings import CLIENT
from hived.clients.agents.tools import ToolReader, edits, fetches, nothing, patches, reads, runs, searches, writes
from hived.clients.files import callable_name
from hived.clients.settings_file import Addition


class OpencodeHooks(Hooks):
    client = CLIENT
    user_folder = ".config/opencode/"
    hook_file = ".config/opencode/plugins/hive.js"
    system_file = "opencode/hive.js"
    guard_files = (hook_file,)
    tools: ClassVar[Mapping[str, ToolReader]] = {
        **dict.fromkeys(("edit", "multiedit"), edits("filePath")),
        **dict.fromkeys(("apply_patch", "patch"), patches),
        **dict.fromkeys(("glob", "list", "task"), nothing),
        "bash": runs("command", "workdir"),
        "read": reads("filePath"),
        "write": writes("filePath"),
        "grep": searches("path", "include"),
        "webfetch": fetches("url"),
    }

    def additions(self, file: Path, command: str) -> list[Addition]:
        plugin = files(__package__).joinpath("plugin.js").read_text("utf-8")
        return [Addition(str(file), (), plugin.replace("COMMAND", json.dumps(command)))]

    def system_additions(self, system: Path, command: str) -> list[Addition]:
        listed = Addition(str(system / "opencode/opencode.json"), ("plugin",), "./hive.js", is_item=True)
        return [*super().system_additions(system, command), listed]

    def mcp_prefix(self, server: str) -> str:
        return f"{callable_name(server)}_"

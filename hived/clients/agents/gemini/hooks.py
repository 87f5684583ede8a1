"""How Gemini CLI asks hive before its calls."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar

from hived.api.environment import Variables
from hived.base.rpc import Json
from hived.clients.agents.gemini.settings import CLIENT, SETTINGS
from hived.clients.agents.hooking import (
    BEFORE_TOOL,
    GUARD_TIMEOUT_S,
    SYSTEM,
    HookInput,
    Hooks,
    HookVerdict,
    Unmet,
    first_text,
    setting,
)
from hived.clients.agents.tools import ToolReader, edits, nothing, reads, runs, searches, writes
from hived.clients.files import callable_name, texts
from hived.clients.settings_file import Addition
from hived.policy.actions import Action, Fetch, FileUse

_ATTACHED = "--- Content from referenced files ---"
_ATTACH = "@path"
"""Gemini has no rule that keeps it from attaching a file. So hive judges each prompt, as a call of this tool."""


def _fetches(given: Json) -> list[Action]:
    return [
        Fetch(url.rstrip(".,;:")) for url in re.findall(r"\w+://[^\s<>\"')]+", " ".join(texts(list(given.values()))))
    ]


def _reads_many(given: Json) -> list[Action]:
    return [FileUse("read", path, is_certain=False) for key in ("include", "paths") for path in texts(given.get(key))]


class GeminiHooks(Hooks):
    client = CLIENT
    headless_flags = ("-p", "--prompt", "--acp", "--experimental-acp")
    user_folder = ".gemini/"
    hook_file = SETTINGS
    system_file = "gemini-cli/settings.json"
    guard_files = (SETTINGS,)
    event = "BeforeTool"
    tools: ClassVar[Mapping[str, ToolReader]] = {
        **dict.fromkeys(("grep_search", "search_file_content"), searches("dir_path", "include_pattern")),
        **dict.fromkeys(("glob", "list_directory"), nothing),
        "run_shell_command": runs("command", "dir_path"),
        "read_file": reads("file_path"),
        "read_many_files": _reads_many,
        "write_file": writes("file_path"),
        "replace": edits("file_path"),
        "web_fetch": _fetches,
        _ATTACH: _reads_many,
    }

    def guard_group(self, command: str) -> Json:
        return {"hooks": [{"type": "command", "name": "hive", "command": command, "timeout": GUARD_TIMEOUT_S * 1000}]}

    def additions(self, file: Path, command: str) -> list[Addition]:
        prompts = Addition(str(file), ("hooks", "BeforeAgent"), self.guard_group(command), is_item=True)
        return [*super().additions(file, command), prompts]

    def read_input(self, said: Json) -> HookInput:
        given = super().read_input(said)
        paths = re.findall(
            r"(?<![\w\\])@((?:\\.|[^\s,;!?()\[\]{}])+)", first_text(said, "prompt").partition(_ATTACHED)[0]
        )
        if given.event != "BeforeAgent" or not paths:
            return given
        paths = [re.sub(r"\\(.)", r"\1", path).rstrip(".") for path in paths]
        return given._replace(event=BEFORE_TOOL, tool=_ATTACH, arguments={"paths": paths})

    def system_additions(self, system: Path, command: str) -> list[Addition]:
        enabled = Addition(str(system / self.system_file), ("hooksConfig", "enabled"), True)
        return [*super().system_additions(system, command), enabled]

    def answer(self, verdict: HookVerdict) -> Json:
        if verdict.level == "allow":
            return {"systemMessage": verdict.text}
        return {"decision": verdict.level, "reason": verdict.text, "systemMessage": verdict.text}

    def mcp_prefix(self, server: str) -> str:
        return f"mcp_{callable_name(server)}_"

    def unmet(self, project: Path | None, variables: Variables) -> Iterator[Unmet]:
        files = {self.user_file(SETTINGS, variables): "the user's"} | (
            {project / SETTINGS: "a project's"} if project else {}
        )
        files[SYSTEM / self.system_file] = "the system's"
        said = [path for path in files if setting(path, "hooksConfig", "enabled") is not None]
        if said and setting(said[-1], "hooksConfig", "enabled") is False:
            yield Unmet(f"{files[said[-1]]} settings turn hooks off", f"take hooksConfig.enabled out of {said[-1]}")
        for path, whose in files.items():
            if "hive" in texts(setting(path, "hooksConfig", "disabled")):
                yield Unmet(f"{whose} settings disable hive's hook", f"take it out of hooksConfig.disabled in {path}")

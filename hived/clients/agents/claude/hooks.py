"""How Claude Code asks hive before its calls."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from hived.api.environment import Variables
from hived.base.rpc import Json
from hived.base.texts import read_small
from hived.clients.agents.claude.settings import CLIENT, GATEWAY_TOOL, MANAGED, SETTINGS
from hived.clients.agents.hooking import Hooks, Unmet, setting
from hived.clients.agents.tools import ToolReader, edits, fetches, nothing, reads, runs, searches, writes
from hived.clients.files import FILE_BYTES
from hived.clients.settings_file import Addition
from hived.policy.actions import Action, ShellLine


def _leaves_worktree(given: Json) -> list[Action]:
    return [ShellLine("git reset --hard && git clean -fd")] if given.get("discard_changes") else []


class ClaudeHooks(Hooks):
    client = CLIENT
    headless_flags = ("-p", "--print", "--sdk-url", "--input-format")
    user_folder = ".claude/"
    hook_file = SETTINGS[0]
    system_file = "claude-code/managed-settings.d/hive.json"
    guard_files = SETTINGS
    tools: ClassVar[Mapping[str, ToolReader]] = {
        **dict.fromkeys(("Bash", "PowerShell"), runs("command")),
        **dict.fromkeys(("Edit", "MultiEdit"), edits("file_path")),
        **dict.fromkeys(("Glob", "Agent", "Skill", "SlashCommand", "TodoWrite", "ExitPlanMode"), nothing),
        "Read": reads("file_path"),
        "Write": writes("file_path"),
        "NotebookEdit": edits("notebook_path"),
        "LSP": reads("filePath"),
        "Grep": searches("path", "glob"),
        "WebFetch": fetches("url"),
        "ExitWorktree": _leaves_worktree,
    }

    def unmet(self, project: Path | None, variables: Variables) -> Iterator[Unmet]:
        managed = [path for name in MANAGED for path in sorted(Path(name).parent.glob(Path(name).name))]
        if self.is_managed() and not any(setting(path, "disableAllHooks") for path in managed):
            return
        for path in managed:
            if setting(path, "allowManagedHooksOnly"):
                fix = f"have the files of `hive setup --managed DIR` installed beside {path}"
                yield Unmet("the system's settings have allowManagedHooksOnly", fix)
        try:
            json.loads(read_small(own := self.user_file(SETTINGS[0], variables), FILE_BYTES) or b"{}")
        except ValueError as error:  # It then drops the whole file, and runs on.
            fix = f"take any comment or trailing comma out of {own}: {error}"
            yield Unmet("it ignores the user's settings, which are not plain JSON", fix)
        files = {own: "the user's"}
        files |= {project / name: "a project's" for name in SETTINGS if project} | dict.fromkeys(
            managed, "the system's"
        )
        said = [path for path in files if setting(path, "disableAllHooks") is not None]
        if said and setting(said[-1], "disableAllHooks"):
            yield Unmet(f"{files[said[-1]]} settings have disableAllHooks", f"take it out of {said[-1]}")

    def denying_reads(self, globs: Sequence[str], variables: Variables) -> list[Addition]:
        return self._items(("permissions", "deny"), read_rules(globs), None, variables)

    def sparing(self, tools: Sequence[str], project: Path | None, variables: Variables) -> list[Addition]:
        return self._items(("permissions", "allow"), [GATEWAY_TOOL + tool for tool in tools], project, variables)

    def renamed_hooks(
        self, groups: Sequence[tuple[str, Json]], project: Path | None, variables: Variables
    ) -> list[Addition]:
        return [one for event, group in groups for one in self._items(("hooks", event), [group], project, variables)]

    def _items(
        self, keys: tuple[str, str], items: Sequence[object], project: Path | None, variables: Variables
    ) -> list[Addition]:
        file = project / SETTINGS[1] if project else self.user_file(SETTINGS[0], variables)
        return [Addition(str(file), keys, item, is_item=True) for item in items]


def read_rules(globs: Sequence[str]) -> list[str]:
    """There a path from the root starts with two slashes, and a bare name would match in every folder."""
    written = (f"/{one}" if one[0] == "/" else one if one[0] == "~" or "/" in one else f"./{one}" for one in globs)
    return [f"Read({glob})" for glob in written]

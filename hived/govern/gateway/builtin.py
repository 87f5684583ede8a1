"""The tools and prompts that hive offers itself. The daemon hands them in: the gateway knows no other feature."""

import functools
import itertools
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import msgspec

from hived.api.command import Command
from hived.api.policy import OWN_SERVER
from hived.base import rpc
from hived.base.rpc import Json, RpcError
from hived.base.wording import QUOTED
from hived.core.runtime.feature import FeaturePrompt
from hived.core.runtime.registry import Registry, arguments_of
from hived.govern.enforcing.policies import Policies
from hived.govern.gateway.context import ClientContext
from hived.govern.gateway.gate import ToolGate

PAGE_CHARACTERS = 20_000


class BuiltinPrompt(NamedTuple):
    name: str
    description: str
    arguments: Mapping[str, str]
    write: Callable[[ClientContext, Mapping[str, str]], Awaitable[str]]
    is_offered: Callable[[ClientContext], bool] = lambda context: True

    @classmethod
    def of(cls, prompt: FeaturePrompt) -> Self:
        return cls(prompt.name, prompt.description, prompt.arguments, lambda _, given: prompt.write(given))


class BuiltinTools:
    def __init__(
        self, registry: Registry, prompts: Sequence[BuiltinPrompt], gate: ToolGate, policies: Policies
    ) -> None:
        self._gate = gate
        self._policies = policies
        self._registry = registry
        self._commands = {command.TOOL: command for command in registry.commands() if command.TOOL}
        self._prompts = prompts

    @functools.cached_property
    def described(self) -> dict[str, Json]:
        return {name: _describe(name, command) for name, command in self._commands.items()}

    def tools(self, context: ClientContext) -> list[Json]:
        situation = self._policies.situation(context.caller)
        return [
            tool
            for name, tool in self.described.items()
            if not context.among
            and self._commands[name].allows(context.caller)
            and self._gate.ruling(situation, OWN_SERVER, name, tool).level != "deny"
        ]

    def has_tool(self, context: ClientContext, name: str) -> bool:
        return name in self._commands and not context.among

    async def call(self, context: ClientContext, name: str, arguments: Json) -> Json:
        command = self._commands[name]
        result = await self._registry.call(command.NAME, context.caller, arguments)
        if isinstance(result, str):
            return {"content": [{"type": "text", "text": result}]}
        more: Json = {}
        if isinstance(result, list) and hasattr(command, "offset") and len(page := _page(result)) < len(result):
            more, result = (
                {"more": len(result) - len(page), "next_offset": arguments.get("offset", 0) + len(page)},
                page,
            )
        structured = (result if isinstance(result, dict) else {"result": result}) | more
        texts = [json.dumps(one, ensure_ascii=False) for one in ([result, more] if more else [result])]
        if command.QUOTES and not all(
            map(_is_own, result if isinstance(result, list) else filter(None, [result]))
        ):  # in both, since a client may show its model only one
            structured, texts = {"notice": QUOTED, **structured}, [*texts, QUOTED]
        return {"content": [{"type": "text", "text": text} for text in texts], "structuredContent": structured}

    def prompts(self, context: ClientContext) -> list[Json]:
        return [
            {
                "name": prompt.name,
                "description": prompt.description,
                "arguments": [{"name": name, "description": text} for name, text in prompt.arguments.items()],
            }
            for prompt in self._prompts
            if self._has_prompts(context) and prompt.is_offered(context)
        ]

    def _has_prompts(self, context: ClientContext) -> bool:
        return not context.among and not self._policies.closing(
            OWN_SERVER, self._policies.repository_of(context.caller)
        )

    async def prompt(self, context: ClientContext, name: str, arguments: Json) -> Json | None:
        for prompt in self._prompts:
            if prompt.name == name and self._has_prompts(context):
                if not all(isinstance(value, str) for value in arguments.values()):
                    raise RpcError(rpc.INVALID_PARAMS, "a prompt's arguments are text")
                text = await prompt.write(context, arguments)
                return {"messages": [{"role": "user", "content": {"type": "text", "text": text}}]}
        return None


def _page(rows: list[Json]) -> list[Json]:
    """The first rows that fit, and at least one."""
    sizes = itertools.accumulate(len(json.dumps(row, ensure_ascii=False)) for row in rows)
    return rows[: max(1, sum(1 for _ in itertools.takewhile(lambda size: size <= PAGE_CHARACTERS, sizes)))]


def _is_own(row: object) -> bool:
    return isinstance(row, dict) and row.get("own") is True and not row.get("unblocked")


def _describe(name: str, command: type[Command[Any]]) -> Json:
    _, components = msgspec.json.schema_components([arguments_of(command.NAME)])
    return {
        "name": name,
        "description": " ".join((command.__doc__ or "").split()),
        "inputSchema": _brief(components["Arguments"], components),
        "_meta": {"anthropic/alwaysLoad": True},  # ready for a first turn, while the team's tools are left to search
    } | ({"annotations": {"readOnlyHint": True}} if command.ONLY_READS else {})


def _brief(schema: Json, components: Mapping[str, Json]) -> Json:
    """Drop references, titles and nulls from a schema: some clients cannot follow the first, and agents pay for all."""
    options = [option for option in schema.get("anyOf", ()) if option != {"type": "null"}]
    inner = options[0] if len(options) == 1 else components.get(schema.get("$ref", "").rpartition("/")[2])
    if inner is not None:
        return _brief({key: value for key, value in schema.items() if key not in ("anyOf", "$ref")} | inner, components)
    brief = {key: value for key, value in schema.items() if key != "title" and value not in (None, [], (), "")}
    if "enum" in brief:
        brief["type"] = "string"
    if "items" in brief:
        brief["items"] = _brief(brief["items"], components)
    if "properties" in brief:
        brief["properties"] = {name: _brief(field, components) for name, field in brief["properties"].items()}
    return brief

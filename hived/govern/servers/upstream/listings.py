"""Checking what a server lists. All servers share one list, and a strict client drops it for one bad entry."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from hived.base.rpc import Json, as_object

TOOL_BYTES = 1 << 20
_TYPES = ("null", "boolean", "object", "array", "number", "string", "integer")
_SPELLINGS = {
    "int": "integer",
    "long": "integer",
    "float": "number",
    "double": "number",
    "str": "string",
    "text": "string",
    "bool": "boolean",
    "dict": "object",
    "map": "object",
    "list": "array",
    "none": "null",
}
_SCHEMA = (
    "additionalProperties",
    "additionalItems",
    "unevaluatedProperties",
    "unevaluatedItems",
    "contains",
    "propertyNames",
    "not",
    "if",
    "then",
    "else",
    "contentSchema",
)
_SCHEMA_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems")
_SCHEMA_MAPS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_NUMBERS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_COUNTS = (
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "minProperties",
    "maxProperties",
    "minContains",
    "maxContains",
)
_CONSTRAINTS: dict[str, type] = {
    "enum": list,
    "pattern": str,
    "$ref": str,
    "uniqueItems": bool,
    "dependentRequired": dict,
}
_REMARKS: dict[str, type] = {
    **dict.fromkeys(("title", "description", "format", "$schema", "$id", "$comment", "mimeType"), str),
    **dict.fromkeys(("deprecated", "readOnly", "writeOnly"), bool),
    "examples": list,
}
_ITEM_FIELDS: dict[str, type] = {
    "title": str,
    "description": str,
    "mimeType": str,
    "size": int,
    "icons": list,
    "arguments": list,
    "annotations": dict,
    "execution": dict,
    "_meta": dict,
}
_HINTS: dict[str, type] = {
    "title": str,
    **dict.fromkeys(("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"), bool),
}


class CheckedTool(NamedTuple):
    offered: Json | None
    """None if it is withheld."""
    note: str | None = None


class _UnclearError(Exception):
    """A fault that has no plain repair."""


def check_tool(tool: Json, *, can_run_tasks: bool) -> CheckedTool:
    offered = tidy_item(tool)
    if "annotations" in offered:
        offered["annotations"] = _without_misfits(offered["annotations"], _HINTS)
    if len(json.dumps(tool)) > TOOL_BYTES:
        return CheckedTool(None, f"withheld: its definition is over {TOOL_BYTES >> 20} MiB")
    if needs_task(tool) and not can_run_tasks:
        return CheckedTool(None, "withheld: it requires a task, and its server does not offer those")
    try:
        offered["inputSchema"] = _object_schema({} if tool.get("inputSchema") is None else tool["inputSchema"])
    except _UnclearError as fault:
        return CheckedTool(None, f"withheld: its inputSchema is invalid, as {fault}")
    if "outputSchema" in offered:
        try:
            offered["outputSchema"] = _object_schema(offered["outputSchema"])
        except _UnclearError:
            del offered["outputSchema"]
    note = (
        None
        if offered == tool
        else f"repaired: its {', '.join(key for key in offered | tool if offered.get(key, ...) != tool.get(key, ...))}"
    )
    # hive runs the task, and the client sees a plain call.
    if as_object(offered.get("execution")).get("taskSupport") in ("required", "optional"):
        offered["execution"] = offered["execution"] | {"taskSupport": "forbidden"}
    return CheckedTool(offered, note)


def needs_task(tool: Json) -> bool:
    return as_object(tool.get("execution")).get("taskSupport") == "required"


def tidy_item(item: Json) -> Json:
    """A tool, prompt or resource, without the optional fields that have the wrong type."""
    tidy = _without_misfits(item, _ITEM_FIELDS)
    if "icons" in tidy:
        tidy["icons"] = [icon for icon in tidy["icons"] if isinstance(as_object(icon).get("src"), str)]
    if "arguments" in tidy:
        named = (argument for argument in tidy["arguments"] if isinstance(as_object(argument).get("name"), str))
        tidy["arguments"] = [_without_misfits(argument, _ITEM_FIELDS | {"required": bool}) for argument in named]
    if not isinstance(tidy.get("name"), str):
        tidy["name"] = tidy.get("uri") or tidy.get("uriTemplate") or ""
    return tidy


def _without_misfits(fields: Json, types: Mapping[str, type]) -> Json:
    return {key: value for key, value in fields.items() if key not in types or type(value) is types[key]}


def _object_schema(schema: object) -> Json:
    if not isinstance(checked := _schema(schema), dict):
        raise _UnclearError("it is not an object")
    kinds = checked.get("type", "object")
    if "object" not in (kinds if isinstance(kinds, list) else [kinds]):
        raise _UnclearError(f"its type is {kinds}, not object")
    # Clients want an object for each property here, and these two mean the same as true and false.
    spelled: Json = {
        name: {} if own else {"not": {}} for name, own in checked.get("properties", {}).items() if isinstance(own, bool)
    }
    return checked | {"type": "object"} | ({"properties": checked["properties"] | spelled} if spelled else {})


def _schema(schema: object) -> Json | bool:
    if isinstance(schema, bool):
        return schema
    if isinstance(schema, str):  # "name": "string"
        return {"type": _type(schema)}
    if not isinstance(schema, dict):
        raise _UnclearError(f"{json.dumps(schema)[:40]} is not a schema")
    fields = {
        key: value
        for key, value in _without_misfits(schema, _REMARKS).items()
        if value is not None or key in ("default", "const")
    }
    for bound, flag in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):  # draft 4
        if isinstance(fields.get(flag), bool) and fields.pop(flag) and bound in fields:
            fields[flag] = fields.pop(bound)
    if isinstance(fields.get("required"), bool):  # draft 3, which the parent takes up
        del fields["required"]
    if flagged := [
        name for name, own in as_object(fields.get("properties")).items() if as_object(own).get("required") is True
    ]:
        fields["required"] = _names(fields.get("required", [])) + flagged
    if fields.get("type") == "any":
        del fields["type"]
    return {key: _keyword(key, value) for key, value in fields.items()}


def _keyword(key: str, value: Any) -> object:
    if key == "type":
        return list(dict.fromkeys(map(_type, value))) if isinstance(value, list) and value else _type(value)
    if key == "required":
        return _names(value)
    if key in _SCHEMA or (key == "items" and not isinstance(value, list)):
        return _schema(value)
    if key in (*_SCHEMA_LISTS, "items") and isinstance(value, list) and value:
        return [_schema(item) for item in value]
    if key in _SCHEMA_MAPS and (isinstance(value, dict) or value == []):  # PHP writes an empty map as a list
        return {name: _schema(item) for name, item in as_object(value).items()}
    if key in (*_NUMBERS, *_COUNTS):
        return _number(key, value)
    if key in (*_SCHEMA_LISTS, *_SCHEMA_MAPS, "items") or not isinstance(value, _CONSTRAINTS.get(key, object)):
        raise _UnclearError(f"its {key} is {json.dumps(value)[:40]}")
    return value


def _type(word: object) -> str:
    if (name := _SPELLINGS.get(str(word).lower(), str(word).lower())) not in _TYPES:
        raise _UnclearError(f"{json.dumps(word)[:40]} is not a type")
    return name


def _names(value: object) -> list[str]:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise _UnclearError("its required is not a list of names")
    return list(dict.fromkeys(names))


def _number(key: str, value: object) -> object:
    number = (
        json.loads(value)
        if isinstance(value, str) and re.fullmatch(r"-?(0|[1-9]\d{0,17})(\.\d+)?", value, re.ASCII)
        else value
    )
    if isinstance(number, int | float) and not isinstance(number, bool):
        is_count = number >= 0 and number == int(number)
        if is_count if key in _COUNTS else (key != "multipleOf" or number > 0):
            return number
    raise _UnclearError(f"its {key} is {json.dumps(value)[:40]}")

"""JSON Schemas for the files that people edit, made from the types that read them."""

import functools
import json
from typing import Any

import msgspec

from hive_protocol.projections.catalog import Definition
from hived.core.config.schema import Config
from hived.policy.file import PolicyDocument

_TEXT = {"type": "string"}
_REVISION = _TEXT | {"description": "What this file was written from. Leave it as it is."}


@functools.cache
def schemas() -> dict[str, bytes]:
    (_, config), types = msgspec.json.schema_components([Definition, Config])
    for shape in types.values():
        shape["additionalProperties"] = False
    entry = types.pop("Definition") | {"required": []}
    fields = entry["properties"]
    proposal = {"id": _TEXT, "arguments": fields["args"], "endpoint": _TEXT}
    types["Config"]["properties"]["mcp_servers"]["items"] = entry | {
        "properties": fields | proposal,
        "required": ["id"],
    }
    server = entry | {"properties": fields | {"type": fields["transport"], "enabled": {"type": "boolean"}}}
    levels = _table(_table({"enum": ["allow", "ask", "deny"]}))
    (policy,), policy_types = msgspec.json.schema_components([PolicyDocument])
    documents = {
        "policy.json": policy | {"$defs": policy_types},
        "config.json": config | {"$defs": types},
        "mcp-servers.json": _record({"$schema": _TEXT, "revision": _REVISION, "mcpServers": _table(server)})
        | {
            "$defs": {name: types[name] for name in ("OAuthClient", "Sandbox")},
            "allowComments": True,
            "allowTrailingCommas": True,
        },
        "trust.json": _record({"revision": _REVISION, "servers": levels, "sessions": _table(levels)}),
    }
    dialect = {"$schema": "http://json-schema.org/draft-07/schema#"}
    return {name: json.dumps(dialect | document, indent=2).encode() + b"\n" for name, document in documents.items()}


def _table(values: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "additionalProperties": values}


def _record(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "additionalProperties": False}

"""The stdio server that the conformance suite's scenarios expect behind the gateway."""

import json
import sys

PNG = {"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgo="}
EMBEDDED = {"type": "resource", "resource": {"uri": "test://embedded-resource", "mimeType": "text/plain", "text": "a"}}
TEXT = {"type": "text", "text": "Some text."}
CONTENTS = {
    "test_simple_text": [TEXT],
    "test_image_content": [PNG],
    "test_audio_content": [{"type": "audio", "mimeType": "audio/wav", "data": "UklGRg=="}],
    "test_embedded_resource": [EMBEDDED],
    "test_multiple_content_types": [TEXT, PNG, EMBEDDED],
}
PROMPTS = {
    "test_simple_prompt": TEXT,
    "test_prompt_with_arguments": None,
    "test_prompt_with_embedded_resource": EMBEDDED,
    "test_prompt_with_image": PNG,
}
CHOICES, TITLED = ["a", "b"], [{"const": "a", "title": "A"}]
FORMS = {
    "test_elicitation": {"username": {"type": "string"}, "email": {"type": "string"}},
    "test_elicitation_sep1034_defaults": {
        "name": {"type": "string", "default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        "verified": {"type": "boolean", "default": True},
    },
    "test_elicitation_sep1330_enums": {
        "untitledSingle": {"type": "string", "enum": CHOICES},
        "titledSingle": {"type": "string", "oneOf": TITLED},
        "legacyEnum": {"type": "string", "enum": CHOICES, "enumNames": ["A", "B"]},
        "untitledMulti": {"type": "array", "items": {"type": "string", "enum": CHOICES}},
        "titledMulti": {"type": "array", "items": {"anyOf": TITLED}},
    },
}
OTHERS = ["test_tool_with_logging", "test_tool_with_progress", "test_error_handling", "test_sampling"]
TOOLS = {name: {"type": "object"} for name in [*CONTENTS, *FORMS, *OTHERS]}
TOOLS["json_schema_2020_12_tool"] = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"type": "object"}},
    "properties": {"address": {"$ref": "#/$defs/address"}},
    "additionalProperties": False,
}


def post(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def ask(method, **params):
    post(id="asking", method=method, params=params)
    return [{"type": "text", "text": sys.stdin.readline()}]


def call(name, meta):
    for step in (0, 50, 100):
        if name == "test_tool_with_logging":
            post(method="notifications/message", params={"level": "info", "data": f"At {step}"})
        if name == "test_tool_with_progress":
            post(method="notifications/progress", params={"progressToken": meta["progressToken"], "progress": step})
    if name == "test_sampling":
        return ask("sampling/createMessage", messages=[{"role": "user", "content": TEXT}], maxTokens=100)
    if name in FORMS:
        return ask("elicitation/create", message="Say", requestedSchema={"type": "object", "properties": FORMS[name]})
    return CONTENTS.get(name, [TEXT])


def serve(method, params):
    match method:
        case "initialize":
            offers = {"tools": {}, "prompts": {}, "resources": {"subscribe": True}, "logging": {}, "completions": {}}
            return {"protocolVersion": "2025-11-25", "capabilities": offers, "serverInfo": {"name": "fixture"}}
        case "tools/list":
            return {"tools": [{"name": n, "description": n, "inputSchema": schema} for n, schema in TOOLS.items()]}
        case "tools/call":
            return {"content": call(params["name"], params.get("_meta")), "isError": "error" in params["name"]}
        case "prompts/list":
            return {"prompts": [{"name": name, "description": name} for name in PROMPTS]}
        case "prompts/get":
            content = PROMPTS[params["name"]] or {"type": "text", "text": json.dumps(params["arguments"])}
            return {"messages": [{"role": "user", "content": content}]}
        case "resources/list":
            names = ("static-text", "static-binary", "watched-resource")
            return {"resources": [{"uri": f"test://{name}", "name": name, "description": name} for name in names]}
        case "resources/templates/list":
            return {"resourceTemplates": [{"uriTemplate": "test://template/{id}/data", "name": "template"}]}
        case "resources/read":
            body = {"blob": PNG["data"]} if "binary" in params["uri"] else {"text": params["uri"]}
            return {"contents": [{"uri": params["uri"], "mimeType": "text/plain", **body}]}
        case "completion/complete":
            return {"completion": {"values": []}}
    return {}


while line := sys.stdin.readline():
    if "id" in (message := json.loads(line)):
        post(id=message["id"], result=serve(message["method"], message.get("params", {})))

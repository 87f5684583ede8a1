"""The names that programs may rely on."""

import importlib
import inspect
import json
import pkgutil
import typing

import click

from hive_protocol.projections import VOCABULARIES
from hived import api, client
from hived.cli.root import hive
from hived.govern.files.schemas import schemas


def commands(command=hive, path=()):
    found = {path: command}
    for name in command.list_commands(click.Context(command)) if isinstance(command, click.Group) else ():
        if not (child := command.get_command(click.Context(command), name)).hidden:
            found |= commands(child, (*path, name))
    return found


def declarations():
    modules = (importlib.import_module(f"hived.api.{found.name}") for found in pkgutil.iter_modules(api.__path__))
    return {name: value for module in modules for name, value in vars(module).items()}


def public_names(gateway):
    flags = {
        " ".join(["hive", *path]): [flag for param in command.params for flag in param.opts if flag.startswith("-")]
        for path, command in commands().items()
    }
    calls = {name: getattr(client, name) for name in client.__all__}
    calls |= {f"Hive.{name}": method for name, method in inspect.getmembers(client.Hive) if not name.startswith("_")}
    arguments = {
        name: list(inspect.signature(call).parameters) if inspect.isfunction(call) else []
        for name, call in calls.items()
    }
    keys = {
        name.removesuffix("Report"): list(shape.__annotations__)
        for name, shape in declarations().items()
        if typing.is_typeddict(shape)
    }
    tools = {
        name: list(tool["inputSchema"]["properties"]) for name, tool in gateway.tools().items() if "__" not in name
    }
    events = {
        kind.__struct_config__.tag: list(kind.__struct_encode_fields__)
        for vocabulary in VOCABULARIES.values()
        for kind in vocabulary.kinds
    }
    files = {name: sorted(set(_keys_in(json.loads(schema)))) for name, schema in schemas().items()}
    return {"commands": flags, "python": arguments, "json": keys, "tools": tools, "events": events, "files": files}


def _keys_in(schema):
    if isinstance(schema, dict):
        yield from schema.get("properties", ())
    for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from _keys_in(part)


def holds(now, then):
    """Maps may have gained keys."""
    if isinstance(then, dict):
        return all(holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return all(holds(*pair) for pair in zip(now, then, strict=True))
    assert now == then, (now, then)
    return True

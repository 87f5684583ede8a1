"""The names that programs may rely on."""

import inspect
import typing

import click

from hived import client, reports
from hived.cli.root import hive


def commands(command=hive, path=()):
    found = {path: command}
    for name in command.list_commands(click.Context(command)) if isinstance(command, click.Group) else ():
        if not (child := command.get_command(click.Context(command), name)).hidden:
            found |= commands(child, (*path, name))
    return found


def public_names(gateway):
    flags = {
        " ".join(["hive", *path]): [flag for param in command.params for flag in param.opts if flag.startswith("-")]
        for path, command in commands().items()
    }
    calls = {name: getattr(client, name) for name in client.__all__}
    calls |= {f"Hive.{name}": method for name, method in vars(client.Hive).items() if not name.startswith("_")}
    arguments = {
        name: list(inspect.signature(call).parameters) if inspect.isfunction(call) else []
        for name, call in calls.items()
    }
    keys = {
        name.removesuffix("Report"): list(shape.__annotations__)
        for name, shape in vars(reports).items()
        if typing.is_typeddict(shape)
    }
    tools = {
        name: list(tool["inputSchema"]["properties"]) for name, tool in gateway.tools().items() if "__" not in name
    }
    return {"commands": flags, "python": arguments, "json": keys, "tools": tools}

"""How a server's tools differ from those that were approved, laid out for a person who has to judge it."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from hived.base.rpc import Json
from hived.base.wording import counted
from hived.govern.servers.definitions import diff

Tools = Mapping[str, Json]
_ASPECTS = {"description": "description", "inputSchema": "arguments", "outputSchema": "result", "annotations": "hints"}
_SETS = ("required", "enum", "type", "anyOf", "oneOf", "allOf")
_DATA = ("default", "const", "examples")


def differs(old: Json | None, new: Json) -> bool:
    return old is None or (old != new and _meaning(old) != _meaning(new))


def laid_out(old: Tools, changed: Tools, gone: Collection[str] = ()) -> str:
    """A summary, and then only the lines that differ. A line that several tools share stands once."""
    new, edited = sorted(changed.keys() - old.keys()), sorted(changed.keys() & old.keys())
    owners = defaultdict[str, list[str]](list)
    for name in edited:
        for line in diff(_lines(old[name]), _lines(changed[name])).split("\n"):
            owners[line] += [name] if not line.startswith(" ") else []
    aspects, details = defaultdict[str, set[str]](set), defaultdict[tuple[str, ...], list[str]](list)
    for line, names in owners.items():
        if names:
            aspects[_ASPECTS.get(re.split("[.:]", line[2:])[0], "other details")].update(names)
            details[tuple(names)].append(line)

    def named(names: Collection[str]) -> str:
        return f"all {len(names)}" if len(names) == len(edited) > 2 else ", ".join(sorted(names))

    groups = {"new": new, "gone": sorted(gone), "changed": edited}
    shown = [f"{counted(len(names), 'tool')} {how}: {', '.join(names)}" for how, names in groups.items() if names]
    shown += [f"  {aspect}: {named(names)}" for aspect, names in sorted(aspects.items())]
    shown += [f"{name} is new:\n{diff([], _lines(changed[name]))}" for name in new]
    for group in sorted(details, key=lambda group: (-len(group), group)):
        lines = sorted(details[group], key=lambda line: (line[2:].partition(": ")[0], line[0] == "+"))
        shown += [f"{named(group)} {'has' if len(group) == 1 else 'have'} changed:", *lines]
    return "\n".join(shown).encode(errors="backslashreplace").decode()


def _meaning(tool: Json) -> Json:
    return {key: _unordered(value) for key, value in tool.items() if key not in ("_meta", "icons")}


def _unordered(value: Any, key: str = "") -> Any:
    """Servers build some of a schema's lists from sets."""
    if isinstance(value, dict):
        return {
            name: item if name in _DATA and key != "properties" else _unordered(item, name)
            for name, item in value.items()
        }
    if isinstance(value, list):
        items = [_unordered(item) for item in value]
        return sorted(items, key=lambda item: json.dumps(item, sort_keys=True)) if key in _SETS else items
    return value


def _lines(tool: Json) -> list[str]:
    return list(_leaves({key: value for key, value in _meaning(tool).items() if key != "name"}, ""))


def _leaves(fields: Json, path: str) -> Iterator[str]:
    """One line for each value, with the way to it."""
    for key, value in sorted(fields.items()):
        step = key if key.replace("$", "").isidentifier() else json.dumps(key, ensure_ascii=False)
        if isinstance(value, dict) and value:
            yield from _leaves(value, f"{path}{step}.")
        else:
            yield f"{path}{step}: {json.dumps(value, sort_keys=True, ensure_ascii=False)}"

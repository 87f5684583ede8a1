"""What a person's clients say of a server's tools, none of which holds for the gateway's names for those."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from hive_protocol.projections.catalog import Definition
from hived.base.rpc import as_object
from hived.base.texts import folded
from hived.clients import tool_names
from hived.clients.files import ClientFile, ClientRule, direct_entries, texts

_ENTRY_KEYS: dict[str, Literal["deny", "only"]] = {
    "disabledtools": "deny",
    "excludetools": "deny",
    "enabledtools": "only",
    "includetools": "only",
}


class FoundRule(NamedTuple):
    server: str
    """This is the server's id in hive."""
    rule: ClientRule
    file: ClientFile


def is_limit(key: str) -> bool:
    return folded(key) in _ENTRY_KEYS


def rules_in(files: Sequence[ClientFile], ids: Mapping[tuple[str, str], str]) -> list[FoundRule]:
    """`ids` has hive's id for each pair of a client and its name for a server."""
    found = []
    for file in files:
        entries = as_object(file.document.get(file.client.table or "")) | {
            one.name: one.entry for one in file.candidates
        }
        for (client, name), id in ids.items():
            if client == file.client.name:
                rules = [*_of_entry(as_object(entries.get(name))), *file.client.rules(file.document, name)]
                has_entry = any(
                    one.name == name for own in files if own.client is file.client for one in own.candidates
                )
                found += [FoundRule(id, rule, file) for rule in rules if has_entry or not rule.needs_entry]
    return found


def names_for(files: Sequence[ClientFile], servers: Mapping[str, Definition]) -> dict[tuple[str, str], str]:
    """A rule may name a server whose entry has gone, so each id counts as a name too."""
    ids = {(file.client.name, id): id for file in files for id in servers}
    return ids | {
        (file.client.name, name): id for file in files for name, id in direct_entries([file], servers).items()
    }


def renamed(rules: Iterable[FoundRule], kind: str) -> list[str]:
    """The gateway's names, or globs, of the tools that the rules of one kind name."""
    names = (
        tool_names.offered(one.server, tool)
        if "*" not in tool
        else tool_names.pattern(one.server).removesuffix("*") + tool
        for one in rules
        for tool in one.rule.tools
        # A glob over hashed names could take in another server's.
        if one.rule.kind == kind and not one.rule.but and ("*" not in tool or "__" in tool_names.pattern(one.server))
    )
    return list(dict.fromkeys(names))


def _of_entry(entry: Mapping[str, Any]) -> Iterator[ClientRule]:
    for key, value in entry.items():
        if is_limit(key) and value is not None:
            yield ClientRule(_ENTRY_KEYS[folded(key)], [tool.partition("(")[0].strip() for tool in texts(value)])

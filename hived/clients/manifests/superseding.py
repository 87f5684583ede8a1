"""Changing a team's server without turning it off."""

from collections.abc import Callable

from hive_protocol.draft import Draft
from hive_protocol.projections import catalog
from hive_protocol.projections.catalog import Authors, McpEnabled, McpInstalled, McpSwitched

FOLLOWED = 32
"""How many versions a device may be behind, and keep its own running."""


def supersede(
    draft: Draft,
    before: McpInstalled,
    after: McpInstalled,
    authors: Authors,
    has_ended: Callable[[str | None], bool] = lambda _: False,
) -> None:
    """An enable is of one definition, so each is made again. A disable that is made meanwhile still beats them."""
    id = before.server
    sessions = [key[1] for key in draft.registers(McpEnabled.table) if key[0] == id and not has_ended(key[1])]
    sessions = [session for session in sessions if catalog.switch(draft, id, session, authors)]
    projects = [key[1] for key in draft.registers(McpSwitched.table) if key[0] == id]
    projects = [project for project in projects if catalog.project_switch(draft, id, project, authors)]
    after.follows = tuple(dict.fromkeys((before.definition.version(), *before.follows)))[:FOLLOWED]
    install = draft.append(after)
    for session in sessions:
        draft.append(McpEnabled(id, session, install))
    for project in projects:
        draft.append(McpSwitched(id, project, True, install))

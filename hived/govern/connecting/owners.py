"""The names under which hive's edits of clients' files are remembered. Each starts with its client's."""

from pathlib import Path

from hived.api.environment import Variables
from hived.clients.files import ClientFormat


def of_user(client: ClientFormat, variables: Variables) -> str:
    """A person may have several sets of settings for one client, which a variable chooses between."""
    return f"{client.name}: user {client.entry_file(variables).parent}"


def of_project(client: ClientFormat, project: Path) -> str:
    return f"{client.name}: project {project}"


def of_release_2(client: ClientFormat, project: Path | str) -> str:
    return f"{client.name}: release 2 in {project}"

"""Cursor."""

from hived.clients.agents.cursor.hooks import CursorHooks
from hived.clients.agents.cursor.settings import CLIENT
from hived.clients.agents.harness import Harness

HARNESS = Harness(CLIENT, CursorHooks())

"""Cursor."""

from hived.clients.agents.harness import Harness
from hived.clients.agents.cursor.hooks import CursorHooks
from hived.clients.agents.cursor.settings import CLIENT

HARNESS = Harness(CLIENT, CursorHooks())

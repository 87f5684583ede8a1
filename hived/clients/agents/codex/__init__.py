"""Codex."""

from hived.clients.agents.codex.hooks import CodexHooks
from hived.clients.agents.codex.launching import CodexLaunching
from hived.clients.agents.codex.screen import SCREEN
from hived.clients.agents.codex.settings import CLIENT
from hived.clients.agents.codex.transcripts import CodexTranscripts
from hived.clients.agents.harness import Harness

HARNESS = Harness(CLIENT, CodexHooks(), CodexTranscripts(), CodexLaunching(), SCREEN)

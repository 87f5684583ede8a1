"""Gemini CLI."""

from hived.clients.agents.gemini.hooks import GeminiHooks
from hived.clients.agents.gemini.settings import CLIENT
from hived.clients.agents.gemini.transcripts import GeminiTranscripts
from hived.clients.agents.harness import Harness

HARNESS = Harness(CLIENT, GeminiHooks(), GeminiTranscripts())

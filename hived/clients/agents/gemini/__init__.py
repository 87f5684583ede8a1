"""Gemini CLI."""

from hived.clients.agents.harness import Harness
from hived.clients.agents.gemini.hooks import GeminiHooks
from hived.clients.agents.gemini.settings import CLIENT
from hived.clients.agents.gemini.transcripts import GeminiTranscripts

HARNESS = Harness(CLIENT, GeminiHooks(), GeminiTranscripts())

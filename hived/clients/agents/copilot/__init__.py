"""Copilot CLI."""

from hived.clients.agents.copilot.hooks import CopilotHooks
from hived.clients.agents.copilot.settings import CLIENT
from hived.clients.agents.copilot.transcripts import CopilotTranscripts
from hived.clients.agents.harness import Harness

HARNESS = Harness(CLIENT, CopilotHooks(), CopilotTranscripts())

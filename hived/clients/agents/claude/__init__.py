"""Claude Code."""

from hived.clients.agents.claude.hooks import ClaudeHooks
from hived.clients.agents.claude.launching import ClaudeLaunching
from hived.clients.agents.claude.screen import SCREEN
from hived.clients.agents.claude.settings import CLIENT
from hived.clients.agents.claude.transcripts import ClaudeTranscripts
from hived.clients.agents.harness import Harness

HARNESS = Harness(CLIENT, ClaudeHooks(), ClaudeTranscripts(), ClaudeLaunching(), SCREEN)

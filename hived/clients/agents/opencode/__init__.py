"""opencode."""

from hived.clients.agents.harness import Harness
from hived.clients.agents.opencode.hooks import OpencodeHooks
from hived.clients.agents.opencode.settings import CLIENT
from hived.clients.agents.opencode.transcripts import OpencodeTranscripts

HARNESS = Harness(CLIENT, OpencodeHooks(), OpencodeTranscripts())

"""Reading the files in which people describe MCP servers. Nothing here runs or contacts anything."""

from hived.clients.manifests.entry import Candidate
from hived.clients.manifests.shapes import read_config, read_manifest

__all__ = ["Candidate", "read_config", "read_manifest"]

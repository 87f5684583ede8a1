"""Crews: agents that spawn, brief and talk to other agents under a policy."""

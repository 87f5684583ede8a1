"""Crews: agents that spawn, brief and talk to other agents under a policy, and the todos that they share."""

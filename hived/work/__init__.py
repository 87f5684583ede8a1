"""The second job: putting agents to work."""

"""Answers for an auditor: who called what, what is unused, and how each device enforces."""

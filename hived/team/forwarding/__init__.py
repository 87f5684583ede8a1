"""Sending the log on to the tools that a company already runs. A forward belongs to one device."""
